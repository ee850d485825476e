//! `/statusz`: the whole picture as JSON.

use std::{collections::BTreeMap, time::Instant};

use serde::{Deserialize, Serialize};

use super::Sidecar;
use crate::{
    health::{
        self,
        finding::Finding,
        probes::Probe,
        report::{Report, Rollup},
        restart::RestartSafety,
    },
    spec::names::Namespace,
    state::{
        State,
        access::NamespacePhase,
        election::Leader,
        watches::{WatchId, WatchPhase, WatchState},
        webhook::{DryRunResult, WebhookState},
    },
    text::timestamp,
    workloads::{Verdict, Workload, store::WriteCounts},
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SidecarStatus {
    pub version: String,
    pub identity: Option<String>,
    pub ready: bool,
    pub live: bool,
    pub started: bool,
    pub rollup: Rollup,
    pub restart: RestartSafety,
    pub operator: OperatorStatus,
    /// `None` where the profile has no webhook, or its check is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookStatus>,
    pub findings: Vec<Finding>,
    pub namespaces: Vec<NamespaceStatus>,
    pub watches: Vec<WatchStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<WorkloadsStatus>,
    /// The writes of `--publish`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publish: Option<WriteCounts>,
    pub oldest_review_age_seconds: u32,
    /// The RBAC kinds whose changes trigger a review at once.
    pub rbac_watches: Vec<String>,
    /// Requests to the API server so far, by outcome.
    pub requests: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WorkloadsStatus {
    pub rollup: Rollup,
    /// Worst first.
    pub items: Vec<Workload>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OperatorStatus {
    /// `up`, `down`, `starting` or `not checked`.
    pub port: String,
    pub role: OperatorRole,
    /// The Lease's holder.
    pub leader: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OperatorRole {
    Leader,
    Standby,
    #[serde(rename = "no election")]
    NoElection,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookStatus {
    /// By the last dry run: `passing`, `failing` or `not checked`.
    pub state: String,
    pub detail: String,
    pub certificate_expires: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NamespaceStatus {
    pub name: Namespace,
    pub healthy: bool,
    pub presence: NamespacePhase,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    pub resource: String,
    pub namespace: String,
    pub state: WatchPhase,
    pub failing_since: Option<String>,
    pub last_error: Option<String>,
    pub last_sign_of_life: Option<String>,
}

impl SidecarStatus {
    pub(super) fn full(sidecar: &Sidecar, report: &Report) -> Self {
        let watches = sidecar.store.read().watches.iter().map(|(id, watch)| watch_status(id, watch)).collect();
        Self { watches, ..Self::without_watches(sidecar, report) }
    }

    /// For the metrics, which only count the watches.
    pub(super) fn without_watches(sidecar: &Sidecar, report: &Report) -> Self {
        let state = sidecar.store.read();
        Self { namespaces: namespaces(&state, report), workloads: workloads(&state), ..Self::brief(sidecar, report) }
    }

    /// Leaves out the lists that grow with the cluster: namespaces, watches and workloads.
    pub(super) fn brief(sidecar: &Sidecar, report: &Report) -> Self {
        let state = sidecar.store.read();
        let reviews = state.access.needing_rules_review().into_iter().filter_map(|(_, known)| known.reviewed_at);
        let oldest_review_age = reviews.min().map_or(0, |at| at.elapsed().as_secs());
        let requests = sidecar.api.outcomes.borrow();
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            identity: state.identity.as_ref().map(|identity| identity.user.clone()),
            ready: sidecar.http.passes(Probe::Ready, report),
            live: sidecar.http.passes(Probe::Live, report),
            started: report.started,
            rollup: report.rollup,
            restart: report.restart.clone(),
            operator: operator(&state),
            webhook: state.policy.webhook.is_some().then(|| webhook(&state.webhook)),
            findings: report.findings.clone(),
            namespaces: Vec::new(),
            watches: Vec::new(),
            rbac_watches: state.rbac_watches.open.iter().map(|kind| (*kind).into()).collect(),
            workloads: None,
            publish: state.workloads.as_ref().and_then(|workloads| workloads.writes.clone()),
            oldest_review_age_seconds: oldest_review_age.try_into().unwrap_or(u32::MAX),
            requests: requests.iter().map(|(outcome, count)| ((*outcome).into(), *count)).collect(),
        }
    }
}

fn operator(state: &State) -> OperatorStatus {
    let port = match state.config.running.health_url {
        None => "not checked",
        Some(_) if state.port.is_up() => "up",
        Some(_) if state.port.is_down() => "down",
        Some(_) => "starting",
    };
    let role = match state.config.running.lease {
        None => OperatorRole::NoElection,
        Some(_) if state.leader(Instant::now()) == Leader::ThisPod => OperatorRole::Leader,
        Some(_) => OperatorRole::Standby,
    };
    let holder = state.election.as_ref().map(|election| election.lease.holder.clone());
    OperatorStatus { port: port.into(), role, leader: holder.filter(|name| !name.is_empty()) }
}

fn webhook(known: &WebhookState) -> WebhookStatus {
    let state = match known.last.as_ref().map(|sample| &sample.result) {
        Some(DryRunResult::Admitted | DryRunResult::Answered) => "passing",
        Some(DryRunResult::WebhookFailed(_)) => "failing",
        _ => "not checked",
    };
    let expiry = known.certificate.map(|certificate| humantime::format_rfc3339_seconds(certificate.not_after));
    WebhookStatus {
        state: state.into(),
        detail: known.last.as_ref().map_or("the first dry run is still to come".into(), health::webhook::describe),
        certificate_expires: expiry.map(|time| time.to_string()),
    }
}

fn namespaces(state: &State, report: &Report) -> Vec<NamespaceStatus> {
    let mut namespaces = Vec::new();
    for (target, known) in &state.access.targets {
        if let Some(name) = target.namespace().filter(|namespace| state.access.is_tenant(namespace)) {
            let healthy = known.reviewed_at.is_some() && !report.unhealthy.contains(name);
            namespaces.push(NamespaceStatus { name: name.clone(), healthy, presence: known.phase });
        }
    }
    namespaces
}

fn watch_status(id: &WatchId, watch: &WatchState) -> WatchStatus {
    WatchStatus {
        resource: id.resource.clone(),
        namespace: id.target.as_str().into(),
        state: watch.phase,
        failing_since: watch.failing.as_ref().map(|failures| timestamp(failures.since)),
        last_error: watch.last_error.clone(),
        last_sign_of_life: watch.last_sign_of_life.map(timestamp),
    }
}

fn workloads(state: &State) -> Option<WorkloadsStatus> {
    let mut items = state.workloads.as_ref()?.verdicts(&state.workload_view(Instant::now()));
    items.sort_by_key(|item| item.verdict);
    Some(WorkloadsStatus { rollup: Verdict::roll_up(items.iter().map(|item| item.verdict)), items })
}
