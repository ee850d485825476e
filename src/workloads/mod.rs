//! The health of an operator's custom resources, for `probe workloads` and `probe serve --workloads`.
//!
//! An operator implements [`WorkloadRules`], which reads its objects, and [`WorkloadResource`], which judges one of
//! them. The rest is the same for every operator: `fetch` lists resources, `store` keeps those that the sidecar
//! watches, `tracking` adds their history and related resources, and `wait` decides when a failure ends `--wait`.
//! What a status cannot show comes from `rollout`, the Deployment that runs a resource, and from `evidence`.
//! Under `--publish`, `publication` decides when a resource gets its `annotations`.

mod annotations;
pub mod dependencies;
pub mod evidence;
pub mod fetch;
mod publication;
pub mod rollout;
pub mod rollouts;
pub mod runtime_client;
pub mod store;
pub mod time;
pub mod tracking;
pub mod turns;
mod verdict;
pub mod wait;

use std::time::Duration;

use futures_util::future::LocalBoxFuture;

pub use self::verdict::{Cause, Judgement, Verdict, Workload};
use self::{
    evidence::{Evidence, Fact, Source},
    rollout::Rollout,
    runtime_client::RuntimeClient,
    time::Millis,
};
use crate::{
    input::RawObject,
    k8s::{api::Api, pods::Event},
    review::accounts::AccountReviewer,
    spec::{
        api_resources::group_of,
        names::{ResourceName, Verb},
        profile::Requirement,
    },
};

/// What one operator knows about the health of its own resources.
pub trait WorkloadRules: Sync {
    /// The word for its resources in messages, such as `Flink` in "no Flink resources found".
    fn display_name(&self) -> &'static str;
    /// The kinds that it judges.
    fn kinds(&self) -> &'static [WorkloadKind];
    /// Reads an object, or returns `None` if it is of none of these kinds.
    fn read(&self, object: &RawObject) -> Option<Box<dyn WorkloadResource>>;
    /// For an object that [`Self::read`] skipped: its kind, if it is in the operator's API group all the same.
    fn unknown_kind(&self, object: &RawObject) -> Option<String>;
    /// The one label, as `KEY=VALUE`, of the Deployments that run its resources.
    fn rollout_selector(&self) -> &'static str;
    /// The labels of the operator's own Deployment.
    fn operator_selector(&self) -> &'static str;

    /// Whether it judges the kind of this name, which may be the kind, its plural or its short name.
    fn judges(&self, name: &str) -> bool {
        self.kinds().iter().any(|kind| kind.has_name(name))
    }

    /// What `--publish` needs beyond the watches.
    fn publish_requirement(&self) -> Requirement {
        let name = |kind: &WorkloadKind| ResourceName {
            name: kind.plural.into(),
            group: Some(kind.group().into()),
            subresource: String::new(),
        };
        Requirement {
            verbs: vec![Verb("patch".into())],
            resources: self.kinds().iter().filter(|kind| kind.is_published).map(name).collect(),
            why: "the sidecar publishes its verdicts".into(),
            ..Requirement::default()
        }
    }
}

/// One object, reduced to the facts that its operator's rules read.
pub trait WorkloadResource: Send {
    fn id(&self) -> ResourceId<'_>;
    /// `metadata.creationTimestamp`, which tells an object from an earlier one of the same name.
    fn created(&self) -> Option<Millis>;
    /// `metadata.generation`
    fn generation(&self) -> Option<i64>;
    /// Whether it exists only to test the operator. A canary is never deployed, so it gets no verdict.
    fn is_canary(&self) -> bool;
    fn is_being_deleted(&self) -> bool;
    /// Whether it was seen to hold no value that would stop the operator.
    fn is_readable(&self) -> bool;
    fn run_state(&self) -> RunState;
    /// The names of the deployments in its namespace that its verdict depends on. The worst of them counts.
    fn related_names(&self) -> Vec<String>;
    /// Drops the text of its error, which can hold credentials. The verdict and the cause stay the same.
    fn forget_error_text(&mut self);
    fn judge(&self, context: &JudgeContext) -> Judgement;

    /// The few fields that a published verdict is tied to, as one string that a script can build too.
    fn stamp(&self) -> &str;
    /// Whether the operator has written a status.
    fn has_status(&self) -> bool;

    /// When its current spec was applied. Evidence and restarts from before then are about something else.
    fn deployed_at(&self) -> Option<Millis>;
    /// Whether its status says that it runs.
    fn says_it_serves(&self) -> bool;
    /// Whether a look at `source` can add anything to `judgement`.
    fn wants(&self, source: Source, judgement: &Judgement, context: &JudgeContext) -> bool;
    /// Looks at one source. The future borrows nothing from the resource, which may change meanwhile.
    fn investigate<'a>(&self, source: Source, look: Investigation<'a>) -> LocalBoxFuture<'a, Evidence>;
    /// What its own status says.
    fn status_fact(&self) -> Fact;
    /// What the Deployment that runs it shows, if it has one.
    fn rollout_fact(&self, rollout: Rollout) -> Option<Fact>;
    /// What a person should do about `judgement`, if anything.
    fn next_step(&self, judgement: &Judgement, now: Millis) -> Option<String>;
}

/// The means for one look at one source.
pub struct Investigation<'a> {
    pub api: &'a Api,
    pub runtime: Option<&'a RuntimeClient>,
    /// For a caller who may not create SubjectAccessReviews.
    pub impersonator: Option<&'a AccountReviewer<'a>>,
    pub depth: Depth,
    pub may_list_pods: bool,
    pub may_list_events: bool,
    /// The resource's Events, if they have been listed together with those of others.
    pub events: Option<&'a [Event]>,
    /// The last look at the same source.
    pub earlier: Option<Evidence>,
    pub rollout: Rollout,
    pub now: Millis,
}

/// How much to read from the API server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Pods and Events, which the operator's account may read.
    Sidecar,
    /// Also logs, the namespace and the job's permissions, where they may give the cause of a fault.
    Command,
    /// All of those, even with no fault.
    Explain,
}

/// A kind of custom resource that gets verdicts.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadKind {
    /// Orders resources that have the same namespace and name.
    pub sort_order: u8,
    pub name: &'static str,
    pub plural: &'static str,
    pub short_name: &'static str,
    /// `GROUP/VERSION`
    pub api_version: &'static str,
    pub role: KindRole,
    /// Whether `--publish` may annotate it.
    pub is_published: bool,
}

impl WorkloadKind {
    fn group(&self) -> &'static str {
        group_of(self.api_version)
    }

    /// `PLURAL.GROUP`
    pub fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group())
    }

    /// Whether `name` is its kind, plural or short name, in any case, with or without `.GROUP`.
    pub fn has_name(&self, name: &str) -> bool {
        let without_group = name.strip_suffix(self.group()).and_then(|rest| rest.strip_suffix('.'));
        let name = without_group.unwrap_or(name);
        [self.name, self.plural, self.short_name].iter().any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// How the verdicts of a kind depend on the operator's other kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KindRole {
    /// The kind that others depend on, such as FlinkDeployment. An operator has at most one.
    Deployment,
    DependsOnDeployment,
    Independent,
}

/// Identifies a resource. The order of the fields is the order of a table's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub kind: &'static WorkloadKind,
}

/// As much of a workload's state as it takes to notice a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Running,
    Restarting,
    Other,
}

/// What the rules need to know besides the object itself.
#[derive(Clone, Copy, Default)]
pub struct JudgeContext<'a> {
    pub now: Millis,
    /// How long anything may stay in progress.
    pub deadline: Duration,
    /// Since when we have watched this generation without a good verdict.
    pub unsettled_since: Option<Millis>,
    /// We saw it restart moments ago, for the first time in a long while, so this is not yet a restart loop.
    pub in_first_restart: bool,
    /// When we last saw it restart, if that was not the first time in a long while.
    pub last_repeated_restart: Option<Millis>,
    pub related: Related<'a>,
    pub rollout: Rollout,
    /// The operator is known not to run, so it changes no status.
    pub operator_is_down: bool,
    pub cluster: Option<&'a Evidence>,
    pub runtime: Option<&'a Evidence>,
}

impl JudgeContext<'_> {
    pub fn evidence(&self, source: Source) -> Option<&Evidence> {
        match source {
            Source::Cluster => self.cluster,
            Source::Runtime => self.runtime,
        }
    }
}

/// The deployment that a resource depends on, such as a session job's cluster.
#[derive(Clone, Copy, Default)]
pub enum Related<'a> {
    /// We did not find it, but we may not have seen every deployment.
    #[default]
    Unknown,
    /// We saw every deployment of the namespace, and it is not among them.
    Absent,
    Found(&'a Judgement),
}
