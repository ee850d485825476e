//! Turns requirements into concrete checks and watches, place by place.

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

#[derive(Clone, Debug)]
pub struct Plan {
    /// Always holds the cluster. Places that must meet the same needs share one `CheckSet`.
    pub targets: BTreeMap<Target, Arc<CheckSet>>,
    pub scope: WatchedNamespaces,
    pub operator_namespace: Namespace,
    /// Namespaces that the operator serves, and which must therefore exist.
    pub tenants: BTreeSet<Namespace>,
    pub unseen_roles: BTreeSet<String>,
}

impl Plan {
    /// `2 namespaces`, or `all namespaces`
    pub fn extent(&self) -> String {
        if self.scope == WatchedNamespaces::All {
            "all namespaces".into()
        } else {
            crate::text::counted(self.tenants.len(), "namespace")
        }
    }
}

/// What one place must allow.
#[derive(Debug, Default)]
pub struct CheckSet {
    /// Sorted, and each asked once however many needs share it.
    pub checks: Vec<Permission>,
    /// In the profile's order, each with its index in `checks`.
    pub needs: Vec<(usize, Arc<RequiredPermission>)>,
}

/// One reason to hold one permission.
#[derive(Clone, Debug)]
pub struct RequiredPermission {
    pub permission: Permission,
    pub source: Arc<Requirement>,
    /// `None` when discovery does not list it.
    pub kind: Option<Arc<ApiResource>>,
    /// Where `kind` is `None`: the APIService that is down, so that we cannot tell whether it is served.
    pub down_api: Option<String>,
    /// The source's level, lowered where only some versions need it.
    pub level: Level,
    /// Every version that may be running needs it.
    pub in_all_versions: bool,
}

impl RequiredPermission {
    pub fn is_served(&self) -> bool {
        self.kind.is_some() || self.permission.is_url()
    }

    /// Manifests may grant things that no cluster serves.
    pub fn lacks_its_kind(&self) -> bool {
        !self.is_served() && !self.is_from_manifest()
    }

    pub fn follow(&self) -> Option<&WatchSpec> {
        if let Origin::Watch(follow) = &self.source.origin { Some(follow) } else { None }
    }

    pub fn is_from_manifest(&self) -> bool {
        matches!(self.source.origin, Origin::Granted { .. })
    }

    /// Whether a fix may grant it at `place`. What a manifest binds in a namespace is never granted cluster-wide.
    pub fn may_be_granted_at(&self, target: &Target) -> bool {
        *target != Target::Cluster || self.source.origin != Origin::Granted { cluster_wide: false }
    }

    /// Whether `other` does the same job in other versions.
    pub fn is_replaced_by(&self, other: &Self) -> bool {
        !self.in_all_versions
            && self.source.either.is_some()
            && self.source.either == other.source.either
            && self.permission.resource == other.permission.resource
            && !Arc::ptr_eq(&self.source, &other.source)
    }
}

pub(super) struct Planner<'a> {
    pub api_resources: &'a ApiResources,
    pub settings: &'a Settings,
    pub versions: BTreeSet<Version>,
    pub scope: WatchedNamespaces,
    pub operator_namespace: Namespace,
}

impl Planner<'_> {
    pub fn plan(self, entries: impl Iterator<Item = Requirement>) -> Result<Plan> {
        let may_apply = |e: &Requirement| self.versions.is_empty() || self.versions.iter().any(|v| e.applies_to(*v));
        let entries: Vec<_> = entries.filter(may_apply).map(Arc::new).collect();
        let mut tenants: BTreeSet<_> = self.scope.targets().iter().filter_map(Target::namespace).cloned().collect();
        let mut needs = Vec::new();
        let mut by_place = BTreeMap::from([(Target::Cluster, Vec::new())]);
        for entry in &entries {
            let reach = self.reach_of(entry);
            if matches!(entry.origin, Origin::Granted { .. }) {
                tenants.extend(entry.namespaces.iter().cloned());
            }
            for need in self.expand(entry, &entries) {
                for target in places_of(&need, &reach) {
                    by_place.entry(target).or_default().push(needs.len());
                }
                needs.push(Arc::new(need));
            }
        }
        ensure!(needs.iter().any(|need| need.level > Level::Extra), "the requirements hold nothing to check");

        let mut shared = BTreeMap::new();
        let mut check_set = |chosen: Vec<usize>| {
            let build = |chosen: &Vec<usize>| Arc::new(CheckSet::of(chosen.iter().map(|index| &needs[*index])));
            Arc::clone(shared.entry(chosen).or_insert_with_key(build))
        };
        let targets: BTreeMap<_, _> =
            by_place.into_iter().map(|(target, chosen)| (target, check_set(chosen))).collect();
        tenants.retain(|tenant| targets.contains_key(&Target::In(tenant.clone())));
        Ok(Plan {
            targets,
            scope: self.scope,
            operator_namespace: self.operator_namespace,
            tenants,
            unseen_roles: BTreeSet::new(),
        })
    }

    fn reach_of(&self, entry: &Requirement) -> BTreeSet<Target> {
        match entry.scope {
            _ if !entry.namespaces.is_empty() => WatchedNamespaces::Named(entry.namespaces.clone()).targets(),
            RequirementScope::Watched => self.scope.targets(),
            RequirementScope::Own => [Target::In(self.operator_namespace.clone())].into(),
            RequirementScope::Cluster => [Target::Cluster].into(),
        }
    }

    fn expand(&self, entry: &Arc<Requirement>, all: &[Arc<Requirement>]) -> Vec<RequiredPermission> {
        let in_all_versions = self.versions.iter().all(|version| entry.applies_to(*version));
        let alternatives = || all.iter().filter(|other| entry.either.is_some() && other.either == entry.either);
        let job_is_certain = self.versions.iter().all(|version| alternatives().any(|other| other.applies_to(*version)));
        let level = if in_all_versions || job_is_certain { entry.level } else { entry.level.min(Level::Optional) };
        let lease = self.settings.lease.as_deref().unwrap_or_default();
        let mut names: Vec<_> = entry.names.iter().map(|name| if name == LEASE_NAME { lease } else { name }).collect();
        if names.is_empty() {
            names.push("");
        }

        let mut needs = Vec::new();
        for resource in &entry.resources {
            for (kind, subresource) in self.targets(entry, resource) {
                let mut level = level;
                let down_api = if kind.is_none() { self.api_resources.down_api_for(resource) } else { None };
                let cluster_only = kind.as_ref().map_or(resource.name.starts_with('/'), |kind| kind.cluster_scoped);
                if cluster_only && entry.origin == (Origin::Granted { cluster_wide: false }) {
                    // A namespaced binding cannot grant it: worth a warning if meant, nothing if a wildcard swept it up.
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
                        let (subresource, name) = (subresource.clone(), (*name).to_owned());
                        let permission = Permission { subresource, name, ..Permission::new(verb, group, plural) };
                        let (source, kind, down_api) = (entry.clone(), kind.clone(), down_api.clone());
                        needs.push(RequiredPermission { permission, source, kind, down_api, level, in_all_versions });
                    }
                }
            }
        }
        needs
    }

    /// The kinds and subresources that a name stands for. One that matches nothing stays as written.
    fn targets(&self, entry: &Requirement, resource: &ResourceName) -> Vec<(Option<Arc<ApiResource>>, String)> {
        let granted = matches!(entry.origin, Origin::Granted { .. });
        let kinds = if granted { self.api_resources.matching(resource) } else { self.api_resources.resolve(resource) };
        let wanted = resource.subresource.as_str();
        let any_kind = resource.name == "*";
        let mut targets = Vec::new();
        for kind in kinds.into_iter().cloned().map(Arc::new) {
            let served = kind.verbs.iter().map(|(subresource, _)| subresource.as_str());
            let subresources = match wanted {
                "" if any_kind => served.collect(),
                // In a rule, `pods/*` is no wildcard.
                "*" if !granted => served.filter(|subresource| !subresource.is_empty()).collect(),
                // Every kind has it, although discovery never lists it.
                "finalizers" => vec![wanted],
                _ if any_kind => served.filter(|subresource| *subresource == wanted).collect(),
                _ => vec![wanted],
            };
            targets.extend(subresources.into_iter().map(|subresource| (Some(kind.clone()), subresource.to_owned())));
        }
        if targets.is_empty() {
            targets.push((None, wanted.to_owned()));
        }
        targets
    }
}

fn verbs_of<'a>(
    entry: &'a Requirement,
    kind: Option<&'a ApiResource>,
    subresource: &str,
    typed: &ResourceName,
) -> Vec<&'a str> {
    let every = || match kind.and_then(|kind| kind.verbs_of(subresource)) {
        Some(served) if !served.is_empty() => served.iter().map(String::as_str).collect(),
        _ if typed.name.starts_with('/') => vec!["get"],
        _ => REQUEST_VERBS.to_vec(),
    };
    entry.verbs.iter().flat_map(|verb| if verb.0 == "*" { every() } else { vec![verb.0.as_str()] }).collect()
}

/// A cluster-scoped resource is never asked about in a namespace, where a RoleBinding would give a false yes.
fn places_of(need: &RequiredPermission, reach: &BTreeSet<Target>) -> Vec<Target> {
    let asked = &need.permission;
    if asked.kind() == "namespaces" && !matches!(asked.verb.as_str(), "list" | "watch" | "create") {
        // The exception: a Namespace object is authorized inside itself.
        if let Ok(itself) = asked.name.parse() {
            return vec![Target::In(itself)];
        }
        if need.source.origin == (Origin::Granted { cluster_wide: false }) {
            return reach.iter().cloned().collect();
        }
    }
    if asked.is_url() || need.kind.as_ref().is_some_and(|kind| kind.cluster_scoped) {
        return vec![Target::Cluster];
    }
    reach.iter().cloned().collect()
}

impl CheckSet {
    fn of<'a>(needs: impl Iterator<Item = &'a Arc<RequiredPermission>> + Clone) -> Self {
        let checks: Vec<_> =
            needs.clone().map(|need| need.permission.clone()).collect::<BTreeSet<_>>().into_iter().collect();
        let needs =
            needs.map(|need| (checks.partition_point(|check| *check < need.permission), need.clone())).collect();
        Self { checks, needs }
    }
}
