//! What the optional watches on Roles and bindings have shown.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    index::Index,
    spec::{names::Target, rules::RoleRef},
};

/// A Role, a ClusterRole or a binding: where it is, and its name.
pub type RbacKey = (Target, String);

pub enum RbacUpdate {
    Open,
    Closed,
    Listing,
    Listed,
    /// A binding has changed. The role is `None` if the binding is gone or does not name us.
    Binding(RbacKey, Option<RoleRef>),
}

#[derive(Default)]
pub struct RbacWatches {
    /// The RBAC kinds whose changes we are seeing as they happen.
    pub open: BTreeSet<&'static str>,
    /// For each kind of binding, the bindings that name us, with their roles.
    bindings: BTreeMap<&'static str, Index<RbacKey, RoleRef>>,
}

impl RbacWatches {
    pub(super) fn record(&mut self, kind: &'static str, update: RbacUpdate) {
        let bindings = self.bindings.entry(kind).or_default();
        match update {
            RbacUpdate::Open => {
                self.open.insert(kind);
            }
            RbacUpdate::Closed => {
                self.open.remove(kind);
            }
            RbacUpdate::Listing => bindings.begin_list(),
            RbacUpdate::Listed => {
                bindings.end_list();
            }
            RbacUpdate::Binding(key, Some(role)) => bindings.insert(key, role),
            RbacUpdate::Binding(key, None) => {
                bindings.remove(&key);
            }
        }
    }

    /// Whether this binding named us when it was last seen.
    pub fn is_our_binding(&self, kind: &str, key: &RbacKey) -> bool {
        self.bindings.get(kind).is_some_and(|bindings| bindings.get(key).is_some())
    }

    /// Where we are bound to `role`, which is defined at `defined_at`.
    pub fn targets_bound_to(&self, role: &RoleRef, defined_at: &Target) -> Vec<Target> {
        let mut targets = Vec::new();
        for ((target, _), bound_role) in self.bindings.values().flat_map(Index::iter) {
            if bound_role == role && (*defined_at == Target::Cluster || defined_at == target) {
                targets.push(target.clone());
            }
        }
        targets
    }
}
