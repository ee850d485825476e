//! Permissions as Roles and bindings, ready for `kubectl apply`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    names::Target,
    rules::{Identity, Permission, PolicyRule, verb_rank},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Fields are in the order that people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: String,
    kind: String,
    metadata: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<PolicyRule>,
    #[serde(skip_serializing_if = "Value::is_null")]
    role_ref: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    subjects: Value,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// The whole set, which replaces itself when applied again.
    Whole,
    /// An addition, named after its content so that a later one does not overwrite it.
    Addition,
}

pub fn manifests(
    grants: &BTreeMap<Target, BTreeSet<&Permission>>,
    identity: &Identity,
    purpose: Purpose,
) -> Vec<Manifest> {
    let (subject, holder) = match identity.account() {
        Some((namespace, name)) => {
            (json!({"kind": "ServiceAccount", "name": name, "namespace": namespace}), format!("{namespace}-{name}"))
        }
        None => (
            json!({"apiGroup": GROUP, "kind": "User", "name": identity.user}),
            identity.user.replace(|c: char| !c.is_ascii_alphanumeric(), "-").to_lowercase(),
        ),
    };
    let mut manifests = Vec::new();
    for (target, permissions) in grants {
        let cluster_wide = grants.get(&Target::Cluster).filter(|_| *target != Target::Cluster);
        let rules =
            rules(permissions.iter().copied().filter(|wanted| cluster_wide.is_none_or(|all| !all.contains(wanted))));
        if rules.is_empty() {
            continue;
        }
        let name = match purpose {
            Purpose::Whole => format!("{holder}-least-privilege"),
            Purpose::Addition => format!("{holder}-fix-{:08x}", fingerprint(&json!(rules).to_string())),
        };
        let (role, metadata) = match target.namespace() {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let manifest = |kind, rules, role_ref, subjects| Manifest {
            api_version: format!("{GROUP}/v1"),
            kind,
            metadata: metadata.clone(),
            rules,
            role_ref,
            subjects,
        };
        let role_ref = json!({"apiGroup": GROUP, "kind": role, "name": name});
        manifests.push(manifest(role.into(), rules, Value::Null, Value::Null));
        manifests.push(manifest(format!("{role}Binding"), Vec::new(), role_ref, json!([subject])));
    }
    manifests
}

/// Resources of one group with the same verbs share a rule.
fn rules<'a>(permissions: impl Iterator<Item = &'a Permission>) -> Vec<PolicyRule> {
    let mut verbs = BTreeMap::<_, BTreeSet<_>>::new();
    for permission in permissions {
        let key = (permission.is_url(), &permission.group, &permission.name, permission.rule_resource());
        verbs.entry(key).or_default().insert(verb_rank(&permission.verb));
    }
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for ((is_url, group, name, resource), verbs) in verbs {
        resources.entry((is_url, group, name, verbs)).or_default().push(resource);
    }
    let mut rules = Vec::new();
    for ((is_url, group, name, verbs), resources) in resources {
        let verbs = verbs.into_iter().map(|(_, verb)| verb.to_owned()).collect();
        let resource_names = (!name.is_empty()).then(|| name.clone()).into_iter().collect();
        rules.push(if is_url {
            PolicyRule { urls: resources, verbs, ..PolicyRule::default() }
        } else {
            PolicyRule { api_groups: vec![group.clone()], resources, resource_names, verbs, ..PolicyRule::default() }
        });
    }
    rules
}

/// A change of hash with the toolchain costs no more than a second Role.
fn fingerprint(text: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text) >> 32
}
