//! `/statusz`: the whole picture as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Sidecar, endpoints::Probe};
use crate::{
    health::{
        finding::Finding,
        report::{Report, Rollup},
        restart::RestartSafety,
    },
    spec::names::Namespace,
    state::{
        access::NamespacePhase,
        election::Leader,
        watches::{WatchId, WatchPhase, WatchState},
    },
    text::timestamp,
    workloads::{Verdict, Workload},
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
    pub findings: Vec<Finding>,
    pub namespaces: Vec<NamespaceStatus>,
    pub watches: Vec<WatchStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<WorkloadsStatus>,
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
    /// `leader`, `standby` or `no election`.
    pub role: String,
    pub leader: Option<String>,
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
    pub(super) fn of(sidecar: &Sidecar, report: &Report) -> Self {
        let state = sidecar.state.borrow();
        let namespaces = state.access.targets.iter().filter_map(|(target, namespace_access)| {
            let name = target.namespace().filter(|namespace| state.access.is_tenant(namespace))?.clone();
            let healthy = namespace_access.reviewed.is_some() && !report.unhealthy.contains(&name);
            Some(NamespaceStatus { name, healthy, presence: namespace_access.presence })
        });
        let watches = state.watches.iter().map(|(id, watch)| WatchStatus {
            resource: id.resource.clone(),
            namespace: id.target.as_str().into(),
            state: watch.phase,
            failing_since: watch.failing.as_ref().map(|run| timestamp(run.since)),
            last_error: watch.last_error.clone(),
            last_sign_of_life: watch.last_sign_of_life.map(timestamp),
        });
        let oldest_review =
            state.access.visited().into_iter().filter_map(|(_, namespace_access)| namespace_access.reviewed).min();
        let workloads = sidecar.options.workloads.as_ref().map(|workloads| {
            let is_fresh = |id: &WatchId| {
                let within_grace = |watch: &WatchState| {
                    watch.failing.as_ref().is_none_or(|run| run.since.elapsed() < sidecar.options.policy.grace)
                };
                state.watches.get(id).is_some_and(|watch| {
                    matches!(watch.phase, WatchPhase::Open | WatchPhase::Failing) && within_grace(watch)
                })
            };
            let mut items = workloads.borrow().verdicts(&is_fresh, state.config.selectors().next().is_none());
            items.sort_by_key(|item| item.verdict);
            WorkloadsStatus { rollup: Verdict::roll_up(items.iter().map(|item| item.verdict)), items }
        });
        let port = match state.config.running.health_url {
            None => "not checked",
            Some(_) if state.port.is_up() => "up",
            Some(_) if state.port.is_down() => "down",
            Some(_) => "starting",
        };
        let role = match state.config.running.lease {
            None => "no election",
            Some(_) if state.leader(&sidecar.options.policy.pod, std::time::Instant::now()) == Leader::ThisPod => {
                "leader"
            }
            Some(_) => "standby",
        };
        let leader =
            state.election.as_ref().map(|election| election.lease.holder.clone()).filter(|name| !name.is_empty());
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            identity: state.identity.as_ref().map(|identity| identity.user.clone()),
            ready: sidecar.http.verdict(Probe::Ready, report).is_none(),
            live: sidecar.http.verdict(Probe::Live, report).is_none(),
            started: report.started,
            rollup: report.rollup,
            restart: report.restart.clone(),
            operator: OperatorStatus { port: port.into(), role: role.into(), leader },
            findings: report.findings.clone(),
            namespaces: namespaces.collect(),
            watches: watches.collect(),
            rbac_watches: sidecar.rbac_watches.borrow().iter().map(|kind| (*kind).into()).collect(),
            workloads,
            oldest_review_age_seconds: oldest_review
                .map_or(0, |at| at.elapsed().as_secs().try_into().unwrap_or(u32::MAX)),
            requests: sidecar
                .api
                .outcomes
                .borrow()
                .iter()
                .map(|(outcome, count)| ((*outcome).into(), *count))
                .collect(),
        }
    }
}
