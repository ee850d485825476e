//! Generates the Roles and bindings that grant a set of permissions, ready for `kubectl apply`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    names::Target,
    rules::{Identity, Permission, PolicyRule, verb_rank},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// A Role, ClusterRole or binding to print. The fields are in the order that people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GeneratedObject {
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

/// What the generated objects are for, which decides their names.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The complete set, from `gen-rbac`. Its name is fixed, so applying it again replaces it.
    Whole,
    /// The same for a job. It has a name of its own, so that it cannot replace the Role of an operator whose account a
    /// job names.
    Job,
    /// Only what is missing, from `--fix`. Its name has a hash of its rules, so a later fix does not overwrite it.
    Addition,
}

/// Builds the objects that give `identity` the permissions in `grants`.
///
/// Each namespace gets a Role and a RoleBinding, and the cluster a ClusterRole and a ClusterRoleBinding. A permission
/// that is granted cluster-wide is left out of the Roles, and a Role with no rule left is skipped.
pub fn manifests(
    grants: &BTreeMap<Target, BTreeSet<&Permission>>,
    identity: &Identity,
    purpose: Purpose,
) -> Vec<GeneratedObject> {
    let (subject, name_prefix) = match identity.account() {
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
        let granted_cluster_wide = if *target == Target::Cluster { None } else { grants.get(&Target::Cluster) };
        let is_redundant = |permission: &Permission| granted_cluster_wide.is_some_and(|all| all.contains(permission));
        let rules = policy_rules(permissions.iter().copied().filter(|permission| !is_redundant(permission)));
        if rules.is_empty() {
            continue;
        }
        let name = match purpose {
            Purpose::Whole => format!("{name_prefix}-least-privilege"),
            Purpose::Job => format!("{name_prefix}-job"),
            Purpose::Addition => format!("{name_prefix}-fix-{:08x}", short_hash(&json!(rules).to_string())),
        };
        let (role, metadata) = match target.namespace() {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let manifest = |kind, rules, role_ref, subjects| GeneratedObject {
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

/// Packs permissions into rules. It collects the verbs of each resource, then merges the resources that have the same
/// group, object name and verbs.
fn policy_rules<'a>(permissions: impl Iterator<Item = &'a Permission>) -> Vec<PolicyRule> {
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
        let resource_names = if name.is_empty() { Vec::new() } else { vec![name.clone()] };
        rules.push(if is_url {
            PolicyRule { urls: resources, verbs, ..PolicyRule::default() }
        } else {
            PolicyRule { api_groups: vec![group.clone()], resources, resource_names, verbs, ..PolicyRule::default() }
        });
    }
    rules
}

/// A 32-bit hash for a Role's name. It may change with the Rust version, which at worst creates a second Role.
fn short_hash(text: &str) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text) >> 32
}
