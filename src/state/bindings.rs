//! Which changes to Roles and bindings concern us, and where.

use std::collections::BTreeMap;

use crate::spec::{
    manifests::RbacObject,
    names::Target,
    rules::{Identity, RoleRef},
};

/// Only the bindings that name us are kept.
#[derive(Default)]
pub struct Bindings(BTreeMap<(Target, String), RoleRef>);

impl Bindings {
    /// Before a list of `kind` replaces what we knew of it.
    pub fn forget(&mut self, kind: &str) {
        self.0.retain(|(target, _), _| {
            kind != if *target == Target::Cluster { "ClusterRoleBinding" } else { "RoleBinding" }
        });
    }

    /// Takes in one changed object, and returns the places whose permissions it may have changed.
    pub fn see(&mut self, kind: &str, object: RbacObject, deleted: bool, identity: &Identity) -> Vec<Target> {
        let target = object.namespace().map_or(Target::Cluster, Target::In);
        if !kind.ends_with("Binding") {
            let changed = RoleRef { kind: kind.into(), name: object.metadata.name };
            let uses = self
                .0
                .iter()
                .filter(|((at, _), role)| **role == changed && (target == Target::Cluster || target == *at));
            return uses.map(|((at, _), _)| at.clone()).collect();
        }
        let is_ours = !deleted && object.binds(identity);
        let key = (target.clone(), object.metadata.name);
        let was_ours = if is_ours { self.0.insert(key, object.role_ref) } else { self.0.remove(&key) }.is_some();
        (is_ours || was_ours).then_some(target).into_iter().collect()
    }
}
