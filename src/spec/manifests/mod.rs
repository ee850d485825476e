//! Requirements from the Roles and bindings in `--rbac` manifests.

mod olm;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    names::{Namespace, ResourceName, Target, Verb, WatchedNamespaces},
    profile::{Origin, Requirement},
    rules::{Identity, PolicyRule, RoleRef, Subject, joined},
};
use crate::{
    input::{Source, nullable},
    text::{escaped, truncated_list},
};

const KINDS: [&str; 4] = ["Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"];

/// A Role, ClusterRole, RoleBinding or ClusterRoleBinding.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RbacObject {
    /// Which of the four it is.
    pub kind: String,
    /// Its name and namespace.
    pub metadata: RbacMetadata,
    #[serde(deserialize_with = "nullable")]
    rules: Vec<PolicyRule>,
    #[serde(deserialize_with = "nullable")]
    subjects: Vec<Subject>,
    /// The role that a binding refers to; empty for a role.
    pub role_ref: RoleRef,
}

/// The part of an [`RbacObject`]'s `metadata` that is read.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RbacMetadata {
    /// The object's name.
    #[serde(deserialize_with = "nullable")]
    pub name: String,
    namespace: Option<String>,
}

impl RbacObject {
    /// Whether this is a binding with `identity` among its subjects.
    pub fn binds(&self, identity: &Identity) -> bool {
        self.subjects.iter().any(|subject| identity.is(subject, self.metadata.namespace.as_deref()))
    }

    /// The object's namespace, if it has a valid one.
    pub fn namespace(&self) -> Option<Namespace> {
        self.metadata.namespace.as_ref()?.parse().ok()
    }

    /// Where the object applies. A namespaced object that names no namespace applies in each of `default_namespaces`.
    fn targets(&self, default_namespaces: &BTreeSet<Namespace>) -> Vec<Target> {
        match self.namespace() {
            Some(namespace) => vec![Target::In(namespace)],
            None if self.kind.starts_with("Cluster") => vec![Target::Cluster],
            None => default_namespaces.iter().cloned().map(Target::In).collect(),
        }
    }

    /// Parses and validates an object of `kind`. A namespace on a cluster-scoped object is ignored.
    fn parse(value: Value, kind: String) -> Result<Self> {
        let mut object = Self { kind, ..serde_json::from_value(value)? };
        ensure!(!object.metadata.name.is_empty(), "it has no metadata.name");
        object.metadata.namespace.take_if(|name| name.is_empty() || object.kind.starts_with("Cluster"));
        if let Some(namespace) = &object.metadata.namespace {
            namespace.parse::<Namespace>().map_err(|error| anyhow!(error))?;
        }
        for rule in &object.rules {
            let names_something = !rule.urls.is_empty() || !rule.api_groups.is_empty() && !rule.resources.is_empty();
            ensure!(names_something && !rule.verbs.is_empty(), "a rule needs verbs, apiGroups and resources");
        }
        Ok(object)
    }
}

/// The roles and bindings in all `--rbac` files.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    roles: Vec<RbacObject>,
    bindings: Vec<RbacObject>,
}

/// What the manifests grant to one identity.
#[derive(Default)]
pub struct Granted {
    /// One requirement for each distinct rule.
    pub requirements: Vec<Requirement>,
    /// The watched namespaces that the grants imply: all, if any rule is granted cluster-wide.
    pub scope: Option<WatchedNamespaces>,
    /// Roles that are bound, but whose rules the manifests do not hold.
    pub undefined_roles: BTreeSet<String>,
}

impl Manifests {
    /// Whether there is no role and no binding.
    pub fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.bindings.is_empty()
    }

    /// Adds the roles and bindings in `source`, and says whether it has any.
    pub fn add(&mut self, source: &Source) -> Result<bool> {
        let found = source.read_objects(|object| {
            let value: Value = object.parse()?;
            let kind = value["kind"].as_str().unwrap_or(object.listed_as).to_owned();
            let in_rbac_group =
                value["apiVersion"].as_str().is_none_or(|v| v.starts_with("rbac.authorization.k8s.io/"));
            let label = joined(&kind, " ", value["metadata"]["name"].as_str().unwrap_or_default());
            if kind == olm::KIND {
                olm::rbac_objects(&value).context(label)
            } else if in_rbac_group && KINDS.contains(&kind.as_str()) {
                Ok(vec![RbacObject::parse(value, kind).context(label)?])
            } else {
                Ok(Vec::new())
            }
        })?;
        let has_any = found.iter().any(|objects| !objects.is_empty());
        for object in found.into_iter().flatten() {
            if object.kind.ends_with("Binding") {
                self.bindings.push(object);
            } else {
                self.roles.push(object);
            }
        }
        Ok(has_any)
    }

    /// Turns the rules that are granted to `identity` into requirements, and fails if there are none.
    ///
    /// It first pairs each role with the targets where it applies: those of the bindings that name `identity` or, if
    /// the files have no bindings at all, the role's own. It then groups by rule, so that a rule that is granted in
    /// many namespaces becomes one requirement.
    ///
    /// A Role or RoleBinding that names no namespace is taken to be in each of `default_namespaces`.
    pub fn granted_to(&self, identity: &Identity, default_namespaces: &BTreeSet<Namespace>) -> Result<Granted> {
        let roles: BTreeMap<_, _> = self
            .roles
            .iter()
            .map(|role| ((role.kind.as_str(), role.metadata.name.as_str(), role.namespace()), role))
            .collect();
        let mut granted = Granted::default();
        let mut bound_roles: Vec<(&RbacObject, Target)> = Vec::new();
        if self.bindings.is_empty() {
            for role in &self.roles {
                bound_roles.extend(role.targets(default_namespaces).into_iter().map(|target| (role, target)));
            }
        }
        for binding in self.bindings.iter().filter(|binding| binding.binds(identity)) {
            let RoleRef { kind, name } = &binding.role_ref;
            let find = |namespace| roles.get(&(kind.as_str(), name.as_str(), namespace));
            for target in binding.targets(default_namespaces) {
                match find(target.namespace().cloned()).or_else(|| find(None)).filter(|role| !role.rules.is_empty()) {
                    Some(role) => bound_roles.push((role, target)),
                    None => {
                        granted.undefined_roles.insert(escaped(format!("{kind} {name}")));
                    }
                }
            }
        }
        // For each rule, and whether it is granted cluster-wide: the namespaces that it is granted in.
        let mut by_rule = BTreeMap::<(&PolicyRule, bool), BTreeSet<Namespace>>::new();
        for (role, target) in bound_roles {
            for rule in &role.rules {
                by_rule.entry((rule, target == Target::Cluster)).or_default().extend(target.namespace().cloned());
            }
        }
        ensure!(!by_rule.is_empty(), escaped(self.explain_no_rules(identity, &granted.undefined_roles)));

        let any_cluster_wide = by_rule.keys().any(|(_, cluster_wide)| *cluster_wide);
        let named = by_rule.values().flatten().cloned().collect();
        granted.scope = Some(if any_cluster_wide { WatchedNamespaces::All } else { WatchedNamespaces::Named(named) });
        for ((rule, cluster_wide), namespaces) in by_rule {
            let origin = Origin::Granted { cluster_wide };
            granted.requirements.push(Requirement { namespaces, origin, ..requirement_of(rule) });
        }
        Ok(granted)
    }

    /// The error message for manifests that grant `identity` nothing.
    fn explain_no_rules(&self, identity: &Identity, undefined_roles: &BTreeSet<String>) -> String {
        let accounts =
            self.bindings.iter().flat_map(|binding| &binding.subjects).map(|subject| match &subject.namespace {
                Some(namespace) => format!("system:serviceaccount:{namespace}:{}", subject.name),
                None => subject.name.clone(),
            });
        let cause = if self.bindings.is_empty() {
            "their roles have no rules".to_owned()
        } else if undefined_roles.is_empty() {
            format!(
                "no binding names it. They name {}; ask as one of them with --as",
                truncated_list(accounts.collect::<BTreeSet<_>>(), 4)
            )
        } else {
            format!("they do not hold the rules of {}", truncated_list(undefined_roles, 4))
        };
        format!("the --rbac manifests give {} nothing to check: {cause}", identity.user)
    }
}

/// The requirement to hold everything that `rule` grants.
fn requirement_of(rule: &PolicyRule) -> Requirement {
    let resource = |group: &String, resource: &String| {
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        ResourceName { name: name.into(), group: Some(group.clone()), subresource: subresource.into() }
    };
    let resources = rule.api_groups.iter().flat_map(|group| rule.resources.iter().map(|name| resource(group, name)));
    let urls = rule.urls.iter().map(|url| ResourceName {
        name: if url == "*" { "/*".into() } else { url.clone() },
        group: Some(String::new()),
        subresource: String::new(),
    });
    Requirement {
        verbs: rule.verbs.iter().cloned().map(Verb).collect(),
        resources: resources.chain(urls).collect(),
        names: rule.resource_names.clone(),
        ..Requirement::default()
    }
}
