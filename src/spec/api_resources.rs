//! The kinds that a cluster serves, and what a typed name means among them.

use super::{
    names::{ResourceName, Target},
    rules::joined,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiResource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub name: String,
    /// The singular and the short names.
    pub aliases: Vec<String>,
    pub cluster_scoped: bool,
    /// The verbs of the kind itself, under the empty name, then of each subresource.
    pub verbs: Vec<(String, Vec<String>)>,
    /// Stands for the unknown kinds of an aggregated API that does not answer. Only `group` and `version` are set.
    pub api_is_down: bool,
}

impl ApiResource {
    /// `deployments.apps`
    pub fn resource(&self) -> String {
        joined(&self.plural, ".", &self.group)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The URL path of the collection.
    pub fn path(&self, target: &Target) -> String {
        collection_path(&self.api_version(), &self.plural, target)
    }

    pub fn verbs_of(&self, subresource: &str) -> Option<&[String]> {
        self.verbs.iter().find(|(name, _)| name == subresource).map(|(_, verbs)| verbs.as_slice())
    }

    fn answers_to(&self, name: &str) -> bool {
        self.plural == name || self.name.eq_ignore_ascii_case(name) || self.aliases.iter().any(|alias| alias == name)
    }

    /// `apps`, or `v1.apps`
    fn is_in(&self, group: &str) -> bool {
        let versioned = group.split_once('.').is_some_and(|(version, group)| {
            group == self.group
                && version.strip_prefix('v').is_some_and(|v| v.starts_with(|c: char| c.is_ascii_digit()))
        });
        group == self.group || versioned
    }
}

pub fn collection_path(api_version: &str, plural: &str, target: &Target) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let within = target.namespace().map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    format!("/{root}/{api_version}/{within}{plural}")
}

/// In discovery's order of priority, the core group first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiResources {
    pub kinds: Vec<ApiResource>,
}

impl ApiResources {
    fn served(&self) -> impl Iterator<Item = &ApiResource> {
        self.kinds.iter().filter(|kind| !kind.api_is_down)
    }

    /// The APIService, such as `v1beta1.metrics.k8s.io`, that might serve `resource` if it were not down.
    pub fn down_api_for(&self, resource: &ResourceName) -> Option<String> {
        let group = resource.group.as_deref();
        let mut down = self.kinds.iter().filter(|kind| kind.api_is_down);
        let api = down.find(|api| group.is_none_or(|group| group == "*" || api.is_in(group)))?;
        Some(joined(&api.version, ".", &api.group))
    }

    /// As kubectl does: by plural, singular, kind or short name, in the first group that has it.
    pub fn resolve(&self, typed: &ResourceName) -> Vec<&ApiResource> {
        let group = typed.group.as_deref();
        if typed.name == "*" || group == Some("*") {
            let named = |kind: &&ApiResource| typed.name == "*" || kind.answers_to(&typed.name);
            let grouped = |kind: &&ApiResource| group.is_none_or(|group| group == "*" || kind.is_in(group));
            return self.served().filter(named).filter(grouped).collect();
        }
        let named = || self.served().filter(|kind| kind.answers_to(&typed.name));
        let exact = named().find(|kind| group.is_none_or(|group| kind.is_in(group)));
        // kubectl completes a group, as in `hpa.auto`, only after a short name.
        let abbreviated = || {
            let group = group.filter(|group| !group.is_empty())?;
            named().find(|kind| kind.plural != typed.name && kind.group.starts_with(group))
        };
        exact.or_else(abbreviated).into_iter().collect()
    }

    /// As RBAC does: by exact plural and group, or `*`.
    pub fn matching(&self, granted: &ResourceName) -> Vec<&ApiResource> {
        let group = granted.group.as_deref().unwrap_or_default();
        let matches = |pattern: &str, name: &str| pattern == "*" || pattern == name;
        self.served().filter(|kind| matches(group, &kind.group) && matches(&granted.name, &kind.plural)).collect()
    }
}
