//! What a task can report. Each observation is a plain value, which [`State::apply`](super::State::apply) records.

use std::collections::BTreeMap;

use super::{
    access::{AccessDecision, NamespaceAccess, NamespacePhase},
    election::Lease,
    operator_health::HealthResult,
    rbac::RbacUpdate,
    stalls::{Generations, ObjectEvent, PendingId, StallCheck, StallCheckResult},
    waiting::ProgressEvent,
    watches::{WantedWatch, WatchId},
    webhook::{Certificate, WebhookSample},
};
use crate::{
    health::history::ReportHistory,
    k8s::error::ApiError,
    spec::{
        names::{Namespace, Target},
        plan::Plan,
        rules::{Identity, Rules},
        settings::ParsedConfig,
    },
    workloads::{
        evidence::{Evidence, Source},
        store::{Due, Write},
    },
};

pub enum Observation<'a> {
    /// Time has passed. It is sent before each report, and advances the timers.
    Tick,
    /// A report has been made, and the next one must remember this of it.
    Reported(ReportHistory),

    /// A round of reviews has succeeded.
    ApiAnswered,
    /// A round of reviews has failed.
    ApiFailed(ApiError),
    Identity(Identity),
    DiscoveryRead,
    Planned(Plan),
    /// What ClusterRoleBindings grant.
    ClusterRules(Rules),
    /// The result of a rules review and of the access reviews that it called for.
    Reviewed(&'a Target, NamespaceAccess),
    /// One access review, which repeated the check with this index.
    Confirmed {
        target: &'a Target,
        check: usize,
        decision: AccessDecision,
        message: String,
    },
    /// Whether a namespace exists. `None` if the request got no answer.
    ExistenceChecked(&'a Target, Option<NamespacePhase>),
    /// Answers that may be out of date, and are to be asked for again at once.
    Stale(Stale<'a>),

    /// The operator's config, or why it cannot be read.
    ConfigRead(Result<ParsedConfig, String>),
    /// The answer of the operator's health port. The URL is the running operator's, or else the one on disk.
    PortChecked {
        url: String,
        is_running_url: bool,
        result: HealthResult,
    },
    /// The operator has no health port to check.
    NoPort,
    LeaseRead(Result<Lease, ApiError>),
    /// There is no election, or no point in reading its Lease now.
    LeaseSkipped,

    WebhookSampled(WebhookSample),
    /// The certificate that the webhook serves on loopback.
    CertificateRead(Certificate),

    /// The whole set of watches that the plan asks for.
    WatchesPlanned(&'a BTreeMap<WatchId, WantedWatch>),
    Watch(&'a WatchId, WatchUpdate<'a>),
    /// News of the watch on one RBAC kind, such as `RoleBinding`.
    RbacWatch(&'static str, RbacUpdate),

    /// A look at one source about a workload. `None` drops what an earlier look found.
    EvidenceRead(&'a Due, Source, Option<Evidence>),
    /// A patch of a workload's annotations, under `--publish`.
    WriteStarted(&'a Write),
    WriteEnded(&'a Write, Result<(), ApiError>),

    StallCheckStarted(&'a PendingId),
    /// The end of a stall check. `None` if its requests failed.
    StallChecked(&'a StallCheck, Option<(Generations, Option<StallCheckResult>)>),
}

pub enum Stale<'a> {
    /// Discovery, and the permissions in every namespace.
    Everything,
    Permissions(&'a Target),
    Existence(&'a Target),
}

/// What has happened to one watch.
pub enum WatchUpdate<'a> {
    Started,
    /// We closed it for lack of a permission or a CRD.
    Stopped,
    Alive,
    Failed(ApiError),
    /// A list begins. `checks_objects` says that it looks for objects that the operator cannot read.
    Listing {
        checks_objects: bool,
    },
    Listed,
    Object(SeenObject<'a>),
}

/// One object from a list or a watch event.
pub struct SeenObject<'a> {
    pub namespace: Namespace,
    pub name: String,
    /// The field that the operator cannot read, if there is one.
    pub unreadable_field: Option<String>,
    /// Whether the operator has touched it, for a kind on which stalls are detected.
    pub reconcile: Option<ObjectEvent>,
    /// Whether the operator has taken up its latest change, for the same kinds.
    pub progress: Option<ProgressEvent>,
    /// The whole object, for a kind that `--workloads` judges.
    pub workload_json: Option<&'a str>,
    /// It was deleted, or has left the operator's label selector.
    pub is_gone: bool,
}

impl SeenObject<'_> {
    /// An object of which nothing is known but its name.
    pub fn named(namespace: Namespace, name: String) -> Self {
        Self {
            namespace,
            name,
            unreadable_field: None,
            reconcile: None,
            progress: None,
            workload_json: None,
            is_gone: false,
        }
    }
}

impl Observation<'_> {
    /// A name for the debug log, which must hold nothing from tenants' objects.
    /// `None` for the two that come with every report.
    pub fn log_name(&self) -> Option<&'static str> {
        let name = match self {
            Self::Tick | Self::Reported(_) => return None,
            Self::ApiAnswered => "the API server answered",
            Self::ApiFailed(_) => "a request failed",
            Self::Identity(_) => "identity",
            Self::DiscoveryRead => "discovery",
            Self::Planned(_) => "a new plan",
            Self::ClusterRules(_) => "cluster-wide rules",
            Self::Reviewed(..) => "a rules review",
            Self::Confirmed { .. } => "an access review",
            Self::ExistenceChecked(..) => "a namespace's existence",
            Self::Stale(_) => "stale answers",
            Self::ConfigRead(_) => "the config",
            Self::PortChecked { .. } | Self::NoPort => "the health port",
            Self::LeaseRead(_) | Self::LeaseSkipped => "the Lease",
            Self::WebhookSampled(_) => "a dry run through the webhook",
            Self::CertificateRead(_) => "the webhook's certificate",
            Self::WatchesPlanned(_) => "the set of watches",
            Self::Watch(..) | Self::RbacWatch(..) => "a watch event",
            Self::EvidenceRead(..) => "evidence on a workload",
            Self::WriteStarted(_) => "a write of a verdict began",
            Self::WriteEnded(..) => "a write of a verdict ended",
            Self::StallCheckStarted(_) => "a stall check began",
            Self::StallChecked(..) => "a stall check ended",
        };
        Some(name)
    }
}
