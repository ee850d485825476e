//! The resources that a cluster serves, and how a name from a flag or an RBAC rule resolves to them.

use super::{
    names::{ResourceName, Target},
    rules::joined,
};

/// One resource, as discovery lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiResource {
    /// The API group; empty for the core group.
    pub group: String,
    /// The API version to request, such as `v1`.
    pub version: String,
    /// The name in URLs and RBAC rules, such as `deployments`.
    pub plural: String,
    /// The kind, such as `Deployment`.
    pub name: String,
    /// The singular and the short names.
    pub aliases: Vec<String>,
    /// Whether its objects are outside any namespace.
    pub cluster_scoped: bool,
    /// The verbs of each subresource. Those of the resource itself are under the empty name.
    pub verbs: Vec<(String, Vec<String>)>,
    /// Marks a placeholder for an aggregated API that does not answer. Only `group` and `version` are set.
    pub api_is_down: bool,
}

impl ApiResource {
    /// The plural with its group, such as `deployments.apps`.
    pub fn resource(&self) -> String {
        joined(&self.plural, ".", &self.group)
    }

    /// The `apiVersion` of its objects, such as `apps/v1`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The URL path of the collection.
    pub fn path(&self, target: &Target) -> String {
        collection_path(&self.api_version(), &self.plural, target)
    }

    /// The verbs that a subresource supports, or the resource itself for `""`. `None` if it is not listed.
    pub fn verbs_of(&self, subresource: &str) -> Option<&[String]> {
        self.verbs.iter().find(|(name, _)| name == subresource).map(|(_, verbs)| verbs.as_slice())
    }

    /// Whether `name` is its plural, kind, singular or a short name.
    fn has_name(&self, name: &str) -> bool {
        self.plural == name || self.name.eq_ignore_ascii_case(name) || self.aliases.iter().any(|alias| alias == name)
    }

    /// Whether `group` names its group, with or without a version: `apps` or `v1.apps`.
    fn is_in_group(&self, group: &str) -> bool {
        let versioned = group.split_once('.').is_some_and(|(version, group)| {
            group == self.group
                && version.strip_prefix('v').is_some_and(|v| v.starts_with(|c: char| c.is_ascii_digit()))
        });
        group == self.group || versioned
    }
}

/// The URL path of a resource's collection, in one namespace or across the cluster.
pub fn collection_path(api_version: &str, plural: &str, target: &Target) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let within = target.namespace().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    format!("/{root}/{api_version}/{within}{plural}")
}

/// The group of an `apiVersion`, which is empty for the core group's `v1`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Everything that discovery lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiResources {
    /// The resources in discovery's order of priority, the core group first.
    pub kinds: Vec<ApiResource>,
}

impl ApiResources {
    fn served(&self) -> impl Iterator<Item = &ApiResource> {
        self.kinds.iter().filter(|kind| !kind.api_is_down)
    }

    /// The APIService, such as `v1beta1.metrics.k8s.io`, that might serve `resource` if it were not down.
    pub fn unavailable_api_service_for(&self, resource: &ResourceName) -> Option<String> {
        let group = resource.group.as_deref();
        let mut down = self.kinds.iter().filter(|kind| kind.api_is_down);
        let api = down.find(|api| group.is_none_or(|group| group == "*" || api.is_in_group(group)))?;
        Some(joined(&api.version, ".", &api.group))
    }

    /// Resolves a name as kubectl does: by plural, singular, kind or short name, in the first group that has it. A
    /// wildcard gives every match.
    pub fn resolve(&self, typed: &ResourceName) -> Vec<&ApiResource> {
        let group = typed.group.as_deref();
        if typed.name == "*" || group == Some("*") {
            let named = |kind: &&ApiResource| typed.name == "*" || kind.has_name(&typed.name);
            let grouped = |kind: &&ApiResource| group.is_none_or(|group| group == "*" || kind.is_in_group(group));
            return self.served().filter(named).filter(grouped).collect();
        }
        let named = || self.served().filter(|kind| kind.has_name(&typed.name));
        let exact = named().find(|kind| group.is_none_or(|group| kind.is_in_group(group)));
        // kubectl completes a group, as in `hpa.auto`, only after a short name.
        let abbreviated = || {
            let group = group.filter(|group| !group.is_empty())?;
            named().find(|kind| kind.plural != typed.name && kind.group.starts_with(group))
        };
        exact.or_else(abbreviated).into_iter().collect()
    }

    /// Resolves a name as RBAC does: by exact plural and group, or `*`.
    pub fn matching(&self, granted: &ResourceName) -> Vec<&ApiResource> {
        let group = granted.group.as_deref().unwrap_or_default();
        let matches = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        self.served().filter(|kind| matches(group, &kind.group) && matches(&granted.name, &kind.plural)).collect()
    }
}
