//! The YAML form of requirements, shared by `--config` and the built-in profile.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::names::{Namespace, ResourceName, Verb, Version, object_name};
use crate::{http_client, input::Source, text::one_line};

/// A switch that is on whenever the operator elects a leader.
pub const LEADER_ELECTION: &str = "leader-election";
/// Stands for the name of the operator's Lease in `names`.
pub const LEASE_NAME: &str = "$lease";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    pub namespaces: BTreeSet<Namespace>,
    pub namespace_policy: Option<NamespacePolicy>,
    pub versions: Option<Versions>,
    pub switches: BTreeMap<String, bool>,
    pub operator: Operator,
    pub requirements: Vec<Requirement>,
    watches: Vec<Watch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum NamespacePolicy {
    #[default]
    All,
    Any,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    pub oldest: Version,
    pub newest: Version,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Operator {
    pub service_account: Option<String>,
    pub health: Option<String>,
    pub lease: Option<String>,
}

/// What the lack of a permission amounts to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Shown in the matrix, and never a finding.
    Extra,
    Optional,
    #[default]
    Required,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequirementScope {
    #[default]
    Watched,
    Own,
    Cluster,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Requirement {
    pub verbs: Vec<Verb>,
    pub resources: Vec<ResourceName>,
    pub names: Vec<String>,
    pub scope: RequirementScope,
    /// Fixed namespaces, in place of `scope`.
    pub namespaces: BTreeSet<Namespace>,
    pub level: Level,
    /// What the profile says about [`Self::startup`], if anything.
    #[serde(rename = "startup")]
    pub stated_startup: Option<bool>,
    /// The operator may not start without it. Set when a plan is made.
    #[serde(skip)]
    pub startup: bool,
    pub since: Option<Version>,
    pub until: Option<Version>,
    /// The operator looks through its own rules for one that holds all of these verbs.
    pub in_one_rule: bool,
    /// Switches that must all be on.
    pub when: Vec<String>,
    /// Entries with the same label do one job in different versions.
    pub either: Option<String>,
    /// The operator tries this at start, and turns on the named feature if it works.
    pub decides: Option<String>,
    /// Counts only while the named feature would be turned on.
    pub provided: Option<String>,
    pub why: String,
    pub without: String,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Typed,
    /// A rule of a manifest: names are exact, and it may grant what the cluster does not serve.
    Granted {
        cluster_wide: bool,
    },
    Watch(WatchSpec),
}

/// What a watch does beyond staying open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSpec {
    pub selector: Option<String>,
    pub mark: Option<ReconcileMarker>,
    /// Switches that must be on for the operator to leave its mark.
    pub marked_when: Vec<String>,
}

/// The first trace that the operator leaves on an object that it has seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReconcileMarker {
    Finalizer(String),
    Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Watch {
    resource: ResourceName,
    label_selector: Option<String>,
    finalizer: Option<String>,
    #[serde(default)]
    writes_status: bool,
    #[serde(default)]
    reconciled_when: Vec<String>,
    #[serde(default)]
    scope: RequirementScope,
    #[serde(default)]
    level: Level,
    startup: Option<bool>,
    since: Option<Version>,
    until: Option<Version>,
    #[serde(default)]
    when: Vec<String>,
    provided: Option<String>,
    #[serde(default)]
    why: String,
    #[serde(default)]
    without: String,
}

impl From<Watch> for Requirement {
    fn from(watch: Watch) -> Self {
        let Watch { scope, level, since, until, when, provided, why, without, .. } = watch;
        let mark =
            watch.finalizer.map(ReconcileMarker::Finalizer).or(watch.writes_status.then_some(ReconcileMarker::Status));
        let follow = WatchSpec { selector: watch.label_selector, mark, marked_when: watch.reconciled_when };
        let origin = Origin::Watch(follow);
        Self {
            scope,
            level,
            stated_startup: watch.startup,
            since,
            until,
            when,
            provided,
            why,
            without,
            origin,
            ..Self::watch(watch.resource)
        }
    }
}

impl Requirement {
    pub fn watch(resource: ResourceName) -> Self {
        Self {
            verbs: vec![Verb("list".into()), Verb("watch".into())],
            resources: vec![resource],
            origin: Origin::Watch(WatchSpec::default()),
            ..Self::default()
        }
    }

    /// What is required counts as needed to start, unless the entry itself says otherwise.
    /// No other entry has a say, so adding one never makes a restart safer.
    pub fn is_needed_to_start(&self) -> bool {
        self.stated_startup.unwrap_or(self.level == Level::Required)
    }

    pub fn applies_to(&self, version: Version) -> bool {
        self.since.is_none_or(|since| since <= version) && self.until.is_none_or(|until| version <= until)
    }

    /// `1.14 and later`, for an entry that only some versions need.
    pub fn versions(&self) -> Option<String> {
        match (self.since, self.until) {
            (None, None) => None,
            (Some(since), None) => Some(format!("{since} and later")),
            (None, Some(until)) => Some(format!("{until} and earlier")),
            (Some(since), Some(until)) => Some(format!("{since} to {until}")),
        }
    }
}

/// `VERBS:RESOURCE[.GROUP][/SUBRESOURCE]`
impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (verbs, resources) = text.split_once(':').ok_or("write VERBS:RESOURCE, such as get,list:pods")?;
        Ok(Self {
            verbs: verbs.split(',').map(str::parse).collect::<Result<_, _>>()?,
            resources: resources.split(',').map(str::parse).collect::<Result<_, _>>()?,
            ..Self::default()
        })
    }
}

impl Profile {
    pub fn parse(source: &Source) -> Result<Self> {
        let mut profile: Self = source.document()?;
        for (index, entry) in profile.requirements.iter().enumerate() {
            let complete = !entry.verbs.is_empty() && !entry.resources.is_empty();
            ensure!(complete, "{}: requirement {} needs both verbs and resources", source.name, index + 1);
        }
        let watches = std::mem::take(&mut profile.watches);
        profile.requirements.splice(..0, watches.into_iter().map(Requirement::from));
        for entry in &mut profile.requirements {
            // These may be written over several lines, and a finding shows them on one.
            entry.why = one_line(&entry.why, usize::MAX);
            entry.without = one_line(&entry.without, usize::MAX);
        }
        Ok(profile)
    }

    /// Adds `other`, whose single values win.
    pub fn merge(&mut self, other: Self) {
        self.namespaces.extend(other.namespaces);
        self.namespace_policy = other.namespace_policy.or(self.namespace_policy);
        self.versions = other.versions.or(self.versions);
        self.switches.extend(other.switches);
        self.operator.service_account = other.operator.service_account.or(self.operator.service_account.take());
        self.operator.health = other.operator.health.or(self.operator.health.take());
        self.operator.lease = other.operator.lease.or(self.operator.lease.take());
        self.requirements.extend(other.requirements);
    }

    pub fn ensure_knows(&self, version: Option<Version>) -> Result<()> {
        if let Some((version, known)) = version.zip(self.versions) {
            ensure!(version >= known.oldest, "operator {version} is older than the profile's oldest, {}", known.oldest);
        }
        Ok(())
    }

    /// Refuses what would otherwise leave an entry silently unchecked.
    pub fn validate(&self) -> Result<()> {
        self.operator.health.as_deref().map(http_client::url).transpose().context("operator.health")?;
        for name in [&self.operator.lease, &self.operator.service_account].into_iter().flatten() {
            object_name(name).map_err(anyhow::Error::msg)?;
        }
        for entry in &self.requirements {
            let mut switches: Vec<_> = entry.when.iter().collect();
            if let Origin::Watch(follow) = &entry.origin {
                switches.extend(&follow.marked_when);
                entry.resources.iter().try_for_each(ensure_watchable)?;
                let selector = follow.selector.as_deref().unwrap_or_default();
                ensure!(super::selector::is_valid(selector), "{selector:?} is not a label selector");
            }
            if let Some(name) =
                switches.iter().find(|name| **name != LEADER_ELECTION && !self.switches.contains_key(**name))
            {
                bail!("the switch {name:?} is used but not listed under `switches`");
            }
            if let Some(name) = &entry.provided {
                let decided = self.requirements.iter().any(|other| other.decides == entry.provided);
                ensure!(decided, "an entry has `provided: {name}`, but none has `decides: {name}`");
            }
            ensure!(entry.versions().is_none() || self.versions.is_some(), "`since` and `until` need `versions`");
        }
        Ok(())
    }
}

fn ensure_watchable(resource: &ResourceName) -> Result<()> {
    let group = resource.group.as_deref().unwrap_or_default();
    ensure!(resource.name != "*" && group != "*", "a watch names one kind, not a wildcard");
    ensure!(resource.subresource.is_empty(), "a subresource such as /{} cannot be watched", resource.subresource);
    let secrets = matches!(resource.name.as_str(), "secret" | "secrets") && matches!(group, "" | "v1.");
    ensure!(!secrets, "probe never lists or watches Secrets: use --require list,watch:secrets to check the permission");
    Ok(())
}
