//! Names as users type them, parsed into types that cannot be wrong.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, de};

/// Parses while the YAML reader still stands on the value, so that an error carries its line.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(deserializer: D) -> Result<T, D::Error> {
    struct Text<T>(std::marker::PhantomData<T>);
    impl<T: FromStr<Err = String>> de::Visitor<'_> for Text<T> {
        type Value = T;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("text")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }
    deserializer.deserialize_string(Text(std::marker::PhantomData))
}

macro_rules! deserialize_by_parsing {
    ($($name:ty),*) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                parsed(deserializer)
            }
        }
    )*};
}
deserialize_by_parsing!(Namespace, Verb, ResourceName, Version);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Namespace(Arc<str>);

impl Namespace {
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

/// The name of a ServiceAccount or a Lease.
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

/// Where a question is asked.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Cluster,
    In(Namespace),
}

impl Target {
    pub fn namespace(&self) -> Option<&Namespace> {
        match self {
            Self::Cluster => None,
            Self::In(namespace) => Some(namespace),
        }
    }

    /// As the API spells it: empty for the whole cluster.
    pub fn as_str(&self) -> &str {
        self.namespace().map_or("", Namespace::as_str)
    }
}

/// Where the operator works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchedNamespaces {
    All,
    Named(BTreeSet<Namespace>),
}

impl WatchedNamespaces {
    pub fn targets(&self) -> BTreeSet<Target> {
        match self {
            Self::All => [Target::Cluster].into(),
            Self::Named(names) => names.iter().cloned().map(Target::In).collect(),
        }
    }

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
const OTHER_VERBS: [&str; 9] = ["approve", "attest", "bind", "escalate", "impersonate", "proxy", "sign", "use", "*"];

/// Parsing takes only known verbs, since a typo would read as a denial. Manifests may grant any.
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

/// `RESOURCE[.GROUP][/SUBRESOURCE]`, before discovery has said what it means.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceName {
    pub name: String,
    /// `None` leaves the choice to discovery; the core group is the empty string.
    pub group: Option<String>,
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

/// An operator's minor release; a patch level or suffix is accepted and ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32);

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
