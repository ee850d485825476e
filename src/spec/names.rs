//! Validated types for the names that users write: namespaces, verbs, resources and versions.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

/// Deserializes a string through `FromStr`. It parses inside the visitor, so that an error has the value's line number.
fn deserialize_from_str<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(deserializer: D) -> Result<T, D::Error> {
    struct FromStrVisitor<T>(std::marker::PhantomData<T>);
    impl<T: FromStr<Err = String>> de::Visitor<'_> for FromStrVisitor<T> {
        type Value = T;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("text")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_string(FromStrVisitor(std::marker::PhantomData))
}

macro_rules! deserialize_by_parsing {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize_from_str(deserializer)
            }
        }
    )*};
}
deserialize_by_parsing!(Namespace, Verb, ResourceName, Version);

/// A valid namespace name. It is cheap to clone, and safe in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Namespace(Arc<str>);

impl Namespace {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let valid = name.len() <= 63 && !name.contains('.') && object_name(name).is_ok();
        valid.then(|| Self(name.into())).ok_or_else(|| {
            format!("{text:?} is not a valid namespace name: use up to 63 lower-case letters, digits and inner dashes")
        })
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Validates the name of an object such as a ServiceAccount or a Lease, which must be a DNS subdomain.
pub fn object_name(text: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        let allowed = label.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && label.trim_matches('-') == label
    };
    let valid = text.len() <= 253 && text.split('.').all(is_label);
    valid
        .then(|| text.into())
        .ok_or_else(|| format!("{text:?} is not a valid name: use lower-case letters, digits, dashes and dots"))
}

/// Where a permission is checked or a resource is watched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    /// Cluster-wide.
    Cluster,
    /// In one namespace.
    In(Namespace),
}

impl Target {
    /// The namespace, or `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&Namespace> {
        match self {
            Self::Cluster => None,
            Self::In(namespace) => Some(namespace),
        }
    }

    /// The namespace as the API takes it: empty for the whole cluster.
    pub fn as_str(&self) -> &str {
        self.namespace().map_or("", Namespace::as_str)
    }
}

/// The namespaces that the operator watches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchedNamespaces {
    /// Every namespace, through cluster-wide requests.
    All,
    /// Only these.
    Named(BTreeSet<Namespace>),
}

impl WatchedNamespaces {
    /// One target for each named namespace, or the cluster alone.
    pub fn targets(&self) -> BTreeSet<Target> {
        match self {
            Self::All => [Target::Cluster].into(),
            Self::Named(names) => names.iter().cloned().map(Target::In).collect(),
        }
    }

    /// Whether the operator watches `namespace`.
    pub fn contains(&self, namespace: &Namespace) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.contains(namespace),
        }
    }
}

/// The verbs of the API's own requests, in the order that reports use.
pub const REQUEST_VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// The verbs that exist only for authorization, and the wildcard.
const OTHER_VERBS: [&str; 9] = ["approve", "attest", "bind", "escalate", "impersonate", "proxy", "sign", "use", "*"];

/// An RBAC verb. Parsing accepts only known verbs, since a typo would look like a denial. Manifests may grant any.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verb(pub String);

impl FromStr for Verb {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let verb = text.trim().to_lowercase();
        let known = [&REQUEST_VERBS[..], &OTHER_VERBS].concat();
        if known.contains(&verb.as_str()) {
            Ok(Self(verb))
        } else {
            Err(format!("unknown verb {text:?}: use one of {}", known.join(", ")))
        }
    }
}

/// A resource as written, `RESOURCE[.GROUP][/SUBRESOURCE]`, not yet resolved through discovery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceName {
    /// A plural, singular, kind or short name, or `*`. From a manifest, it may be a non-resource URL.
    pub name: String,
    /// The API group, where the core group is the empty string. `None` leaves the choice to discovery.
    pub group: Option<String>,
    /// The subresource; empty for the resource itself.
    pub subresource: String,
}

impl FromStr for ResourceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let (kind, subresource) = lower.split_once('/').map_or((&*lower, None), |(kind, sub)| (kind, Some(sub)));
        let (name, group) = kind.split_once('.').map_or((kind, None), |(name, group)| (name, Some(group)));
        let word = |part: &str| {
            part == "*" || !part.is_empty() && part.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
        };
        let valid = word(name)
            && subresource.is_none_or(word)
            && group.is_none_or(|group| group.is_empty() || group.split('.').all(word));
        if !valid {
            return Err(format!("{text:?} is not RESOURCE[.GROUP][/SUBRESOURCE], such as deployments.apps/scale"));
        }
        Ok(Self {
            name: name.into(),
            group: group.map(Into::into),
            subresource: subresource.unwrap_or_default().into(),
        })
    }
}

/// An operator's major and minor version. Parsing accepts and ignores a patch level or a suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

impl Version {
    /// What to tell the user if this version is newer than the newest that a profile knows.
    pub fn caveat_if_newer_than(self, newest: Self) -> Option<String> {
        (self > newest).then(|| {
            format!("operator {self} is newer than we know, so it counts as {newest}, and what it adds is not checked")
        })
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim().trim_start_matches('v').split(['.', '-', '+']).map(str::parse);
        match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(format!("{text:?} is not a version such as 1.15")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// The operator versions from `since` to `until`, both included. `None` is no limit.
#[derive(Clone, Copy, Debug)]
pub struct VersionRange {
    pub since: Option<Version>,
    pub until: Option<Version>,
}

impl VersionRange {
    pub fn contains(self, version: Version) -> bool {
        self.since.is_none_or(|since| since <= version) && self.until.is_none_or(|until| version <= until)
    }

    /// The range in words, such as `1.14 and later`. `None` if it has no limit.
    pub fn describe(self) -> Option<String> {
        match (self.since, self.until) {
            (None, None) => None,
            (Some(since), None) => Some(format!("{since} and later")),
            (None, Some(until)) => Some(format!("{until} and earlier")),
            (Some(since), Some(until)) => Some(format!("{since} to {until}")),
        }
    }
}
