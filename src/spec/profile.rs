//! The YAML form of requirements, shared by `--config` and the built-in profile.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    names::{Namespace, ResourceName, Verb, Version, VersionRange, object_name},
    webhook::Webhook,
};
use crate::{
    input::{Source, positive_duration},
    text::one_line,
};

/// A switch that is on whenever the operator elects a leader.
pub const LEADER_ELECTION: &str = "leader-election";
/// The placeholder in `names` for the name of the operator's Lease.
pub const LEASE_NAME: &str = "$lease";

/// What an operator needs, as a YAML profile describes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    /// The namespaces to check, unless a flag or the operator's configuration names some.
    pub namespaces: BTreeSet<Namespace>,
    /// Whether every namespace must work, or only one.
    pub namespace_policy: Option<NamespacePolicy>,
    /// The operator versions that the profile covers.
    pub versions: Option<Versions>,
    /// The features that `when` may name, and whether each is on by default.
    pub switches: BTreeMap<String, bool>,
    /// The features that `usedBy` may name, each with the jobs that use it in words, such as `jobs with an Ingress`.
    pub job_features: BTreeMap<String, String>,
    /// The operator's ServiceAccount, health URL and Lease.
    pub operator: OperatorSection,
    /// The admission webhook in its pod, if it has one.
    pub webhook: Option<Webhook>,
    /// The permissions that it needs. After parsing, this includes the watches.
    pub requirements: Vec<Requirement>,
    /// The `watches` as written. [`Self::parse`] moves them into `requirements`.
    watches: Vec<WatchEntry>,
}

/// How many of the watched namespaces must work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NamespacePolicy {
    /// A problem in any namespace is an error.
    #[default]
    All,
    /// A problem in some namespaces is a warning, as long as one namespace works.
    Any,
}

/// The range of operator versions that a profile covers.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Versions {
    /// The oldest supported version. An older one is refused.
    pub oldest: Version,
    /// The newest known version. A newer one is treated as this one.
    pub newest: Version,
}

/// The `operator` section of a profile.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct OperatorSection {
    /// The ServiceAccount that `gen-rbac` binds by default.
    pub service_account: Option<String>,
    /// The URL of the operator's health endpoint.
    pub health: Option<String>,
    /// The name of its Lease. Setting it turns on leader election.
    pub lease: Option<String>,
    /// The default of `--stall-after`, such as `3m`.
    pub stall_after: Option<String>,
    /// The ClusterRoles that it binds for others and so must exist, each with what breaks without it.
    pub binds_cluster_roles: BTreeMap<String, String>,
}

impl OperatorSection {
    /// How long the operator may leave a new object untouched, unless a flag says.
    pub fn stall_after(&self) -> Result<Duration> {
        let text = self.stall_after.as_deref().unwrap_or("2m");
        positive_duration(text).map_err(|error| anyhow!("operator.stallAfter: {error}"))
    }
}

/// How serious it is if a permission is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Shown in the matrix, and never a finding.
    Extra,
    /// A warning.
    Optional,
    /// An error.
    #[default]
    Required,
}

/// Where a requirement applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequirementScope {
    /// In every watched namespace.
    #[default]
    Watched,
    /// In the operator's own namespace.
    Own,
    /// In the namespace of the operator's Lease, which is its own unless its config names another.
    Lease,
    /// Cluster-wide.
    Cluster,
}

/// Permissions that the operator needs: each of `verbs` on each of `resources`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Requirement {
    /// The verbs needed.
    pub verbs: Vec<Verb>,
    /// The resources that they are needed on.
    pub resources: Vec<ResourceName>,
    /// Limits it to objects with these names, like `resourceNames` in a rule.
    pub names: Vec<String>,
    /// Where it applies.
    pub scope: RequirementScope,
    /// Fixed namespaces, in place of `scope`.
    pub namespaces: BTreeSet<Namespace>,
    /// How serious it is if it is missing.
    pub level: Level,
    /// What the profile says about [`Self::startup`], if anything.
    #[serde(rename = "startup")]
    pub stated_startup: Option<bool>,
    /// Whether the operator may fail to start without it. It is set when a plan is made.
    #[serde(skip)]
    pub startup: bool,
    /// The first operator version that needs it.
    pub since: Option<Version>,
    /// The last operator version that needs it.
    pub until: Option<Version>,
    /// Whether a single RBAC rule must hold all the verbs, because the operator inspects its own rules for one.
    pub in_one_rule: bool,
    /// Whether the operator does without it in a cluster that does not serve the resource.
    pub if_served: bool,
    /// Switches that must all be on.
    pub when: Vec<String>,
    /// A label shared by requirements that are alternatives, each for different operator versions.
    pub either: Option<String>,
    /// The name of a feature that the operator turns on at start if it has this permission.
    pub decides: Option<String>,
    /// The name of a feature from `decides`. The requirement applies only while that feature would be on.
    pub provided: Option<String>,
    /// Names from `jobFeatures`. A job that uses any of them cannot do without it, whatever its `level`.
    pub used_by: Vec<String>,
    /// What the operator uses it for. Findings show this.
    pub why: String,
    /// What breaks without it. Findings show this.
    pub without: String,
    /// Where it came from.
    #[serde(skip)]
    pub origin: Origin,
}

/// Where a requirement came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    /// `--require`, or the `requirements` of a profile.
    #[default]
    Typed,
    /// A rule of a manifest. Its names are exact, and it may grant what the cluster does not serve.
    Granted {
        /// Whether the rule is granted cluster-wide, not in a namespace.
        cluster_wide: bool,
    },
    /// `--watch`, or the `watches` of a profile.
    Watch(WatchSpec),
}

/// Which objects a watch selects, and how to tell that the operator has reconciled one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchSpec {
    /// The watch's label selector.
    pub selector: Option<String>,
    /// What the operator writes on a new object. `None` turns off stall detection.
    pub marker: Option<ReconcileMarker>,
    /// Switches that must be on for the operator to write `marker`.
    pub reconciled_when: Vec<String>,
}

/// The first thing that the operator writes on a new object, which shows that it has seen it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReconcileMarker {
    /// It adds this finalizer.
    Finalizer(String),
    /// It writes a status.
    Status,
}

/// One entry under `watches` in a profile. It is converted to a [`Requirement`].
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WatchEntry {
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

impl From<WatchEntry> for Requirement {
    fn from(watch: WatchEntry) -> Self {
        let WatchEntry { scope, level, since, until, when, provided, why, without, .. } = watch;
        let marker =
            watch.finalizer.map(ReconcileMarker::Finalizer).or(watch.writes_status.then_some(ReconcileMarker::Status));
        let watch_spec = WatchSpec { selector: watch.label_selector, marker, reconciled_when: watch.reconciled_when };
        let origin = Origin::Watch(watch_spec);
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
    /// The requirement to list and watch `resource`.
    pub fn watch(resource: ResourceName) -> Self {
        Self {
            verbs: vec![Verb("list".into()), Verb("watch".into())],
            resources: vec![resource],
            origin: Origin::Watch(WatchSpec::default()),
            ..Self::default()
        }
    }

    /// Whether the operator needs this to start: the entry's `startup` key, or else whether it is required.
    ///
    /// It depends on no other entry, so adding an entry can never make a restart look safer.
    pub fn is_needed_to_start(&self) -> bool {
        self.stated_startup.unwrap_or(self.level == Level::Required)
    }

    /// Whether a job with these features needs it.
    pub fn is_used_by(&self, features: &BTreeSet<&str>) -> bool {
        self.used_by.iter().any(|feature| features.contains(feature.as_str()))
    }

    /// Whether `version` is within `since` and `until`.
    pub fn applies_to(&self, version: Version) -> bool {
        self.version_range().contains(version)
    }

    /// The version range in words, such as `1.14 and later`. `None` if every version needs it.
    pub fn versions(&self) -> Option<String> {
        self.version_range().describe()
    }

    fn version_range(&self) -> VersionRange {
        VersionRange { since: self.since, until: self.until }
    }
}

/// Parses `VERBS:RESOURCE[.GROUP][/SUBRESOURCE]`, the value of `--require`.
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
    /// Parses a profile, and converts its watches to requirements. Call [`Self::validate`] after any merging.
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

    /// Merges `other` into this profile. Lists are joined, and for a single value `other` wins.
    pub fn merge(&mut self, other: Self) {
        self.namespaces.extend(other.namespaces);
        self.namespace_policy = other.namespace_policy.or(self.namespace_policy);
        self.versions = other.versions.or(self.versions);
        self.switches.extend(other.switches);
        self.job_features.extend(other.job_features);
        self.operator.service_account = other.operator.service_account.or(self.operator.service_account.take());
        self.operator.health = other.operator.health.or(self.operator.health.take());
        self.operator.lease = other.operator.lease.or(self.operator.lease.take());
        self.operator.stall_after = other.operator.stall_after.or(self.operator.stall_after.take());
        self.operator.binds_cluster_roles.extend(other.operator.binds_cluster_roles);
        self.webhook = other.webhook.or(self.webhook.take());
        self.requirements.extend(other.requirements);
    }

    /// Fails if `version` is older than the profile supports.
    pub fn ensure_knows(&self, version: Option<Version>) -> Result<()> {
        if let Some((version, known)) = version.zip(self.versions) {
            ensure!(version >= known.oldest, "operator {version} is older than the profile's oldest, {}", known.oldest);
        }
        Ok(())
    }

    /// Checks names, selectors and references between entries. A mistake in those would silently leave an entry
    /// unchecked.
    pub fn validate(&self) -> Result<()> {
        self.webhook.iter().try_for_each(Webhook::validate)?;
        self.operator.stall_after()?;
        let OperatorSection { lease, service_account, binds_cluster_roles, .. } = &self.operator;
        for name in lease.iter().chain(service_account).chain(binds_cluster_roles.keys()) {
            object_name(name).map_err(anyhow::Error::msg)?;
        }
        for entry in &self.requirements {
            let mut switches: Vec<_> = entry.when.iter().collect();
            if let Origin::Watch(watch_spec) = &entry.origin {
                switches.extend(&watch_spec.reconciled_when);
                entry.resources.iter().try_for_each(ensure_watchable)?;
                let selector = watch_spec.selector.as_deref().unwrap_or_default();
                ensure!(super::selector::is_valid(selector), "{selector:?} is not a label selector");
            }
            if let Some(name) =
                switches.iter().find(|name| **name != LEADER_ELECTION && !self.switches.contains_key(**name))
            {
                bail!("the switch {name:?} is used but not listed under `switches`");
            }
            if let Some(name) = entry.used_by.iter().find(|name| !self.job_features.contains_key(*name)) {
                bail!("the feature {name:?} is used but not listed under `jobFeatures`");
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

/// Refuses to watch a wildcard, a subresource or Secrets.
fn ensure_watchable(resource: &ResourceName) -> Result<()> {
    let group = resource.group.as_deref().unwrap_or_default();
    ensure!(resource.name != "*" && group != "*", "a watch names one kind, not a wildcard");
    ensure!(resource.subresource.is_empty(), "a subresource such as /{} cannot be watched", resource.subresource);
    let secrets = matches!(resource.name.as_str(), "secret" | "secrets") && group.is_empty();
    ensure!(!secrets, "probe never lists or watches Secrets: use --require list,watch:secrets to check the permission");
    Ok(())
}
