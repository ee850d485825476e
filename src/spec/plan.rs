//! Expands requirements into the concrete permissions to check, for each namespace and for the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Result, ensure};

use super::{
    api_resources::{ApiResource, ApiResources},
    names::{Namespace, REQUEST_VERBS, ResourceName, Target, Version, WatchedNamespaces},
    profile::{LEASE_NAME, Level, Origin, Requirement, RequirementScope, WatchSpec},
    rules::Permission,
    settings::Settings,
};

/// Everything to check, with names, wildcards and namespaces resolved.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The checks for each target. The cluster is always a key. Targets with the same checks share one `CheckSet`.
    pub targets: BTreeMap<Target, Arc<CheckSet>>,
    /// The namespaces that the operator watches.
    pub scope: WatchedNamespaces,
    /// The namespace that the operator runs in.
    pub operator_namespace: Namespace,
    /// The namespace of its Lease.
    pub lease_namespace: Namespace,
    /// Namespaces that the operator serves, and which must therefore exist.
    pub tenants: BTreeSet<Namespace>,
    /// Roles that `--rbac` manifests bind but do not define, so their rules are not checked.
    pub undefined_roles: BTreeSet<String>,
}

impl Plan {
    /// The scope in words: `2 namespaces`, or `all namespaces`.
    pub fn describe_scope(&self) -> String {
        if self.scope == WatchedNamespaces::All {
            "all namespaces".into()
        } else {
            crate::text::counted(self.tenants.len(), "namespace")
        }
    }
}

/// The permissions to check at one target.
#[derive(Debug, Default)]
pub struct CheckSet {
    /// The distinct permissions, sorted. Each is checked once, however many requirements need it.
    pub checks: Vec<Permission>,
    /// Why each is needed, in the profile's order, with the permission's index in `checks`.
    pub needs: Vec<(usize, Arc<RequiredPermission>)>,
}

/// One permission, with the requirement that asks for it.
#[derive(Clone, Debug)]
pub struct RequiredPermission {
    /// The permission to check.
    pub permission: Permission,
    /// The requirement that it was expanded from.
    pub source: Arc<Requirement>,
    /// The resource, or `None` if discovery does not list it.
    pub kind: Option<Arc<ApiResource>>,
    /// If `kind` is `None`: an APIService that is down, and might otherwise serve the resource.
    pub down_api: Option<String>,
    /// The source's level, lowered where only some versions need it.
    pub level: Level,
    /// Whether every operator version that may be running needs it.
    pub in_all_versions: bool,
}

impl RequiredPermission {
    /// Whether the cluster serves the resource. A non-resource URL always counts as served.
    pub fn is_served(&self) -> bool {
        self.kind.is_some() || self.permission.is_url()
    }

    /// Whether the resource is needed but not served, as with a missing CRD. A manifest's rule does not count, because
    /// manifests may grant resources that no cluster serves.
    pub fn is_resource_missing(&self) -> bool {
        !self.is_served() && !self.is_from_manifest()
    }

    /// The watch's settings, if the permission is needed for a watch.
    pub fn watch_spec(&self) -> Option<&WatchSpec> {
        if let Origin::Watch(spec) = &self.source.origin { Some(spec) } else { None }
    }

    /// Whether it comes from a rule in `--rbac` manifests.
    pub fn is_from_manifest(&self) -> bool {
        matches!(self.source.origin, Origin::Granted { .. })
    }

    /// Whether a fix may grant it at `target`. What a manifest binds in a namespace is never granted cluster-wide.
    pub fn may_be_granted_at(&self, target: &Target) -> bool {
        *target != Target::Cluster || self.source.origin != Origin::Granted { cluster_wide: false }
    }

    /// Whether `other` is its alternative in other operator versions: the same resource and `either` label.
    pub fn is_replaced_by(&self, other: &Self) -> bool {
        !self.in_all_versions
            && self.source.either.is_some()
            && self.source.either == other.source.either
            && self.permission.resource == other.permission.resource
            && !Arc::ptr_eq(&self.source, &other.source)
    }
}

/// The inputs for making a [`Plan`].
pub(super) struct Planner<'a> {
    /// What the cluster serves.
    pub api_resources: &'a ApiResources,
    /// The operator's effective settings.
    pub settings: &'a Settings,
    /// The operator versions that may be running; empty if the profile has no versions.
    pub versions: BTreeSet<Version>,
    /// The namespaces that the operator watches.
    pub scope: WatchedNamespaces,
    /// The namespace that the operator runs in.
    pub operator_namespace: Namespace,
}

impl Planner<'_> {
    /// Makes the plan, and fails if there is nothing to check.
    ///
    /// Requirements that no candidate version has are dropped. Each of the rest is expanded into single permissions,
    /// and each permission is assigned to the targets where it must be checked. Targets that end up with the same list
    /// then share one [`CheckSet`], so that many namespaces cost little memory.
    pub fn plan(self, entries: impl Iterator<Item = Requirement>) -> Result<Plan> {
        let may_apply = |e: &Requirement| self.versions.is_empty() || self.versions.iter().any(|v| e.applies_to(*v));
        let entries: Vec<_> = entries.filter(may_apply).map(Arc::new).collect();
        let mut tenants: BTreeSet<_> = self.scope.targets().iter().filter_map(Target::namespace).cloned().collect();
        let mut needs = Vec::new();
        let mut needs_by_target = BTreeMap::from([(Target::Cluster, Vec::new())]);
        for entry in &entries {
            let in_scope = self.targets_in_scope(entry);
            if matches!(entry.origin, Origin::Granted { .. }) {
                tenants.extend(entry.namespaces.iter().cloned());
            }
            for need in self.expand(entry, &entries) {
                for target in targets_of(&need, &in_scope) {
                    needs_by_target.entry(target).or_default().push(needs.len());
                }
                needs.push(Arc::new(need));
            }
        }
        ensure!(needs.iter().any(|need| need.level > Level::Extra), "the requirements hold nothing to check");

        let mut shared = BTreeMap::new();
        let mut check_set = |indexes: Vec<usize>| {
            let build = |indexes: &Vec<usize>| Arc::new(CheckSet::new(indexes.iter().map(|index| &needs[*index])));
            Arc::clone(shared.entry(indexes).or_insert_with_key(build))
        };
        let targets: BTreeMap<_, _> =
            needs_by_target.into_iter().map(|(target, indexes)| (target, check_set(indexes))).collect();
        tenants.retain(|tenant| targets.contains_key(&Target::In(tenant.clone())));
        Ok(Plan {
            targets,
            lease_namespace: self.lease_namespace(),
            scope: self.scope,
            operator_namespace: self.operator_namespace,
            tenants,
            undefined_roles: BTreeSet::new(),
        })
    }

    fn lease_namespace(&self) -> Namespace {
        self.settings.lease_namespace.as_ref().unwrap_or(&self.operator_namespace).clone()
    }

    /// The targets that a requirement's `namespaces` or `scope` names.
    fn targets_in_scope(&self, entry: &Requirement) -> BTreeSet<Target> {
        match entry.scope {
            _ if !entry.namespaces.is_empty() => WatchedNamespaces::Named(entry.namespaces.clone()).targets(),
            RequirementScope::Watched => self.scope.targets(),
            RequirementScope::Own => [Target::In(self.operator_namespace.clone())].into(),
            RequirementScope::Lease => [Target::In(self.lease_namespace())].into(),
            RequirementScope::Cluster => [Target::Cluster].into(),
        }
    }

    /// Expands a requirement into one permission for each resource, verb and object name.
    ///
    /// A requirement that only some candidate versions have is at most optional, unless its `either` alternatives in
    /// `all` cover every candidate version.
    fn expand(&self, entry: &Arc<Requirement>, all: &[Arc<Requirement>]) -> Vec<RequiredPermission> {
        let in_all_versions = self.versions.iter().all(|version| entry.applies_to(*version));
        let alternatives = || all.iter().filter(|other| entry.either.is_some() && other.either == entry.either);
        let alternatives_cover_all_versions =
            self.versions.iter().all(|version| alternatives().any(|other| other.applies_to(*version)));
        let level = if in_all_versions || alternatives_cover_all_versions {
            entry.level
        } else {
            entry.level.min(Level::Optional)
        };
        let lease = self.settings.lease.as_deref().unwrap_or_default();
        let mut names: Vec<_> = entry.names.iter().map(|name| if name == LEASE_NAME { lease } else { name }).collect();
        if names.is_empty() {
            names.push("");
        }

        let mut needs = Vec::new();
        for resource in &entry.resources {
            for (kind, subresource) in self.resolve_resource(entry, resource) {
                let is_served = |kind: &Arc<ApiResource>| kind.verbs_of(&subresource).is_some();
                let is_unused = entry.if_served && !kind.as_ref().is_some_and(is_served);
                let mut level = if is_unused { Level::Extra } else { level };
                let down_api =
                    if kind.is_none() { self.api_resources.unavailable_api_service_for(resource) } else { None };
                let cluster_only = kind.as_ref().map_or(resource.name.starts_with('/'), |kind| kind.cluster_scoped);
                if cluster_only && entry.origin == (Origin::Granted { cluster_wide: false }) {
                    // A RoleBinding cannot grant a cluster-scoped resource. Warn if the rule names it, and skip it
                    // if only a wildcard matched.
                    if resource.name.ends_with('*') {
                        continue;
                    }
                    level = Level::Optional;
                }
                let (group, plural) = kind.as_ref().map_or_else(
                    || (resource.group.as_deref().unwrap_or_default(), &resource.name),
                    |kind| (&kind.group, &kind.plural),
                );
                for verb in verbs_of(entry, kind.as_deref(), &subresource, resource) {
                    for name in &names {
                        let permission = Permission {
                            subresource: subresource.clone(),
                            name: (*name).to_owned(),
                            ..Permission::new(verb, group, plural)
                        };
                        needs.push(RequiredPermission {
                            permission,
                            source: entry.clone(),
                            kind: kind.clone(),
                            down_api: down_api.clone(),
                            level,
                            in_all_versions,
                        });
                    }
                }
            }
        }
        needs
    }

    /// The resources and subresources that a name matches. If there are none, it returns one entry with no resource, so
    /// that the name is checked as written.
    fn resolve_resource(
        &self,
        entry: &Requirement,
        resource: &ResourceName,
    ) -> Vec<(Option<Arc<ApiResource>>, String)> {
        let granted = matches!(entry.origin, Origin::Granted { .. });
        let kinds = if granted { self.api_resources.matching(resource) } else { self.api_resources.resolve(resource) };
        let wanted = resource.subresource.as_str();
        let any_kind = resource.name == "*";
        let mut resolved = Vec::new();
        for kind in kinds.into_iter().cloned().map(Arc::new) {
            let served = kind.verbs.iter().map(|(subresource, _)| subresource.as_str());
            let subresources = match wanted {
                "" if any_kind => served.collect(),
                // RBAC does not treat `pods/*` as a wildcard, so only flags and profiles expand it.
                "*" if !granted => served.filter(|subresource| !subresource.is_empty()).collect(),
                // Every kind has this subresource, although discovery never lists it.
                "finalizers" => vec![wanted],
                _ if any_kind => served.filter(|subresource| *subresource == wanted).collect(),
                _ => vec![wanted],
            };
            resolved.extend(subresources.into_iter().map(|subresource| (Some(kind.clone()), subresource.to_owned())));
        }
        if resolved.is_empty() {
            resolved.push((None, wanted.to_owned()));
        }
        resolved
    }
}

/// A requirement's verbs, with `*` expanded to the verbs that the resource supports.
fn verbs_of<'a>(
    entry: &'a Requirement,
    kind: Option<&'a ApiResource>,
    subresource: &str,
    typed: &ResourceName,
) -> Vec<&'a str> {
    let all_verbs = || match kind.and_then(|kind| kind.verbs_of(subresource)) {
        Some(served) if !served.is_empty() => served.iter().map(String::as_str).collect(),
        _ if typed.name.starts_with('/') => vec!["get"],
        _ => REQUEST_VERBS.to_vec(),
    };
    entry.verbs.iter().flat_map(|verb| if verb.0 == "*" { all_verbs() } else { vec![verb.0.as_str()] }).collect()
}

/// Where to check a permission. A cluster-scoped resource is checked cluster-wide, because in a namespace a RoleBinding
/// would make the review say "allowed" although the real request is denied.
fn targets_of(need: &RequiredPermission, in_scope: &BTreeSet<Target>) -> Vec<Target> {
    let asked = &need.permission;
    if asked.kind() == "namespaces" && !matches!(asked.verb.as_str(), "list" | "watch" | "create") {
        // The exception: a Namespace object is authorized inside itself.
        if let Ok(itself) = asked.name.parse() {
            return vec![Target::In(itself)];
        }
        if need.source.origin == (Origin::Granted { cluster_wide: false }) {
            return in_scope.iter().cloned().collect();
        }
    }
    if asked.is_url() || need.kind.as_ref().is_some_and(|kind| kind.cluster_scoped) {
        return vec![Target::Cluster];
    }
    in_scope.iter().cloned().collect()
}

impl CheckSet {
    fn new<'a>(needs: impl Iterator<Item = &'a Arc<RequiredPermission>> + Clone) -> Self {
        let checks: Vec<_> =
            needs.clone().map(|need| need.permission.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        let needs =
            needs.map(|need| (checks.partition_point(|check| *check < need.permission), need.clone())).collect();
        Self { checks, needs }
    }
}
