//! RBAC as the API server evaluates it: permissions, the rules that grant them, and whom a binding names.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::names::{Namespace, REQUEST_VERBS};
use crate::{input::nullable, text::escaped};

/// One verb on one resource, as an access review checks it.
///
/// A manifest may put any text in the fields. They are sent as written, and escaped wherever they are printed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    /// The API group; empty for the core group.
    pub group: String,
    /// The resource's plural, or a non-resource URL if it starts with `/`.
    pub resource: String,
    /// The subresource; empty for the resource itself.
    pub subresource: String,
    /// The name of one object; empty for all objects.
    pub name: String,
    /// The verb, such as `list`.
    pub verb: String,
}

impl Permission {
    /// A permission on all objects of a resource, with no subresource.
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        Self { verb: verb.into(), group: group.into(), resource: resource.into(), ..Self::default() }
    }

    /// Whether it is for a non-resource URL, such as `/metrics`.
    pub fn is_url(&self) -> bool {
        self.resource.starts_with('/')
    }

    /// The resource with its group, for printing: `deployments.apps`.
    pub fn kind(&self) -> String {
        escaped(joined(&self.resource, ".", &self.group))
    }

    /// Everything but the verb, for printing: `deployments.apps/scale`, or `leases.coordination.k8s.io named lock`.
    pub fn object(&self) -> String {
        escaped(joined(&joined(&self.kind(), "/", &self.subresource), " named ", &self.name))
    }

    /// The resource as an RBAC rule writes it: `deployments/scale`.
    pub fn rule_resource(&self) -> String {
        joined(&self.resource, "/", &self.subresource)
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", escaped(self.verb.clone()), self.object())
    }
}

/// Joins `head` and `tail` with `separator`, or returns `head` alone if `tail` is empty.
pub fn joined(head: &str, separator: &str, tail: &str) -> String {
    if tail.is_empty() { head.to_owned() } else { format!("{head}{separator}{tail}") }
}

/// A sort key that puts verbs in the usual order: `get` first, unusual ones last.
pub fn verb_rank(verb: &str) -> (usize, &str) {
    (REQUEST_VERBS.iter().position(|known| *known == verb).unwrap_or(usize::MAX), verb)
}

/// One phrase for each object, such as `list,watch pods`, in order of first mention.
pub fn phrases<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> Vec<String> {
    let mut objects = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
    for (position, permission) in permissions.into_iter().enumerate() {
        let (_, verbs) = objects.entry(permission.object()).or_insert((position, BTreeSet::new()));
        verbs.insert(verb_rank(&permission.verb));
    }
    let in_order: BTreeMap<_, _> =
        objects.iter().map(|(object, (position, verbs))| (position, (object, verbs))).collect();
    let verb_list = |verbs: &BTreeSet<(usize, &str)>| verbs.iter().map(|(_, verb)| *verb).collect::<Vec<_>>().join(",");
    in_order.into_values().map(|(object, verbs)| format!("{} {object}", escaped(verb_list(verbs)))).collect()
}

/// One rule of a Role or a ClusterRole.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyRule {
    /// The API groups that it covers.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub api_groups: Vec<String>,
    /// The resources that it covers, each with any subresource.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// The objects that it is limited to; empty for all.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    /// The non-resource URLs that it covers.
    #[serde(rename = "nonResourceURLs", deserialize_with = "nullable", skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// The verbs that it allows.
    #[serde(deserialize_with = "nullable")]
    pub verbs: Vec<String>,
}

impl PolicyRule {
    fn grants(&self, asked: &Permission) -> bool {
        let any = |granted: &[String], asked: &str| granted.iter().any(|granted| granted == asked || granted == "*");
        let url = |granted: &String| {
            *granted == asked.resource
                || granted.ends_with('*') && asked.resource.starts_with(granted.trim_end_matches('*'))
        };
        let resource = |granted: &String| match granted.split_once('/') {
            None => granted == "*" || *granted == asked.resource && asked.subresource.is_empty(),
            Some((kind, sub)) => !sub.is_empty() && sub == asked.subresource && (kind == asked.resource || kind == "*"),
        };
        if asked.is_url() {
            return any(&self.verbs, &asked.verb) && self.urls.iter().any(url);
        }
        any(&self.api_groups, &asked.group)
            && self.resources.iter().any(resource)
            && any(&self.verbs, &asked.verb)
            && (self.resource_names.is_empty() || self.resource_names.contains(&asked.name))
    }
}

/// The result of a SelfSubjectRulesReview.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// The rules that apply to the caller in the namespace.
    pub rules: Vec<PolicyRule>,
    /// Whether the list is complete. It is not with a webhook authorizer, which can allow and deny without listing
    /// rules.
    pub complete: bool,
}

impl Rules {
    /// Whether any rule allows `asked`.
    pub fn grant(&self, asked: &Permission) -> bool {
        self.rules.iter().any(|rule| rule.grants(asked))
    }

    /// Whether a RoleBinding has added to these rules of a namespace.
    /// Every namespace lists the `cluster_wide` rules too, so any further rule comes from one.
    pub fn show_role_binding(&self, cluster_wide: &Self) -> bool {
        self.rules.len() > cluster_wide.rules.len()
    }

    /// Whether a single rule has all the verbs of `asked`, and names the group and the resource without a wildcard.
    /// Older versions of the Java Operator SDK check their Lease permissions this way.
    pub fn one_rule_grants_all(&self, asked: &[&Permission]) -> bool {
        let holds = |rule: &PolicyRule, asked: &Permission| {
            rule.api_groups.contains(&asked.group)
                && rule.resources.contains(&asked.rule_resource())
                && rule.verbs.iter().any(|verb| verb == "*" || *verb == asked.verb)
        };
        asked.is_empty() || self.rules.iter().any(|rule| asked.iter().all(|asked| holds(rule, asked)))
    }
}

/// The namespace and name in a ServiceAccount's user name.
pub fn account_of(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

/// A user and its groups, as the API server authenticates them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// The user name, such as `system:serviceaccount:flink:operator`.
    pub user: String,
    /// The groups that the user is in.
    pub groups: Vec<String>,
}

impl Identity {
    /// The identity of a ServiceAccount, with the groups that every ServiceAccount has.
    pub fn of_account(namespace: &Namespace, name: &str) -> Self {
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        Self { user: format!("system:serviceaccount:{namespace}:{name}"), groups: groups.map(Into::into).into() }
    }

    /// The namespace and name, for a ServiceAccount.
    pub fn account(&self) -> Option<(&str, &str)> {
        account_of(&self.user)
    }

    /// Whether a binding's `subject` refers to this identity.
    ///
    /// A ServiceAccount subject with no namespace is in the binding's. If that is unknown too, only the name is
    /// compared.
    pub fn is(&self, subject: &Subject, binding_namespace: Option<&str>) -> bool {
        match subject.kind.as_str() {
            "User" => subject.name == self.user,
            "Group" => self.groups.contains(&subject.name),
            "ServiceAccount" => self.account().is_some_and(|(namespace, name)| {
                let named = subject.namespace.as_deref().filter(|named| !named.is_empty()).or(binding_namespace);
                name == subject.name && named.is_none_or(|named| named == namespace)
            }),
            _ => false,
        }
    }
}

/// One entry in the `subjects` of a binding.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Subject {
    /// `User`, `Group` or `ServiceAccount`.
    pub kind: String,
    /// The name of the user, group or ServiceAccount.
    pub name: String,
    /// The ServiceAccount's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The role that a binding refers to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct RoleRef {
    /// `Role` or `ClusterRole`.
    pub kind: String,
    /// The role's name.
    pub name: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_match_as_the_api_server_matches_them() {
        let asked = |resource: &str, subresource: &str, name: &str| Permission {
            subresource: subresource.into(),
            name: name.into(),
            ..Permission::new("get", "", resource)
        };
        for (rule, asked, granted) in [
            ("resources: [pods]", asked("pods", "", "x"), true),
            ("resources: [pods]", asked("pods", "log", ""), false),
            ("resources: ['*']", asked("pods", "log", ""), true),
            ("resources: ['*']", asked("/metrics", "", ""), false),
            ("resources: ['*/log']", asked("pods", "log", ""), true),
            ("resources: ['*/log']", asked("pods", "", ""), false),
            ("resources: ['pods/*']", asked("pods", "log", ""), false),
            ("resources: [pods], resourceNames: [x]", asked("pods", "", "x"), true),
            ("resources: [pods], resourceNames: [x]", asked("pods", "", ""), false),
            ("resources: [pods], resourceNames: ['*']", asked("pods", "", "x"), false),
            ("nonResourceURLs: ['/met*']", asked("/metrics", "", ""), true),
            ("nonResourceURLs: ['/met']", asked("/metrics", "", ""), false),
        ] {
            let parsed: PolicyRule =
                serde_saphyr::from_str(&format!("{{verbs: [get], apiGroups: [''], {rule}}}")).unwrap();
            assert_eq!(parsed.grants(&asked), granted, "{rule} for {asked}");
        }
    }
}
