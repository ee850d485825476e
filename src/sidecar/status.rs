//! `/statusz`: the whole picture as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Sidecar, endpoints::Probe};
use crate::{
    judge::{
        election::Leader,
        finding::Finding,
        ledger::Presence,
        report::{Report, Rollup},
        restart::Restart,
        watches::{Phase, WatchId, WatchState},
        workloads::{Verdict, Workload},
    },
    requirements::names::Namespace,
    text::timestamp,
};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: String,
    pub identity: Option<String>,
    pub ready: bool,
    pub live: bool,
    pub started: bool,
    pub rollup: Rollup,
    pub restart: Restart,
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
    pub presence: Presence,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchStatus {
    pub resource: String,
    pub namespace: String,
    pub state: Phase,
    pub failing_since: Option<String>,
    pub last_error: Option<String>,
    pub last_sign_of_life: Option<String>,
}

impl Status {
    pub(super) fn of(sidecar: &Sidecar, report: &Report) -> Self {
        let facts = sidecar.facts.borrow();
        let namespaces = facts.ledger.places.iter().filter_map(|(place, standing)| {
            let name = place.namespace().filter(|namespace| facts.ledger.is_tenant(namespace))?.clone();
            let healthy = standing.reviewed.is_some() && !report.unhealthy.contains(&name);
            Some(NamespaceStatus { name, healthy, presence: standing.presence })
        });
        let watches = facts.watches.iter().map(|(id, watch)| WatchStatus {
            resource: id.resource.clone(),
            namespace: id.place.as_str().into(),
            state: watch.phase,
            failing_since: watch.failing.as_ref().map(|run| timestamp(run.since)),
            last_error: watch.last_error.clone(),
            last_sign_of_life: watch.last_sign_of_life.map(timestamp),
        });
        let oldest_review = facts.ledger.visited().into_iter().filter_map(|(_, standing)| standing.reviewed).min();
        let workloads = sidecar.options.workloads.as_ref().map(|workloads| {
            let is_fresh = |id: &WatchId| {
                let within_grace = |watch: &WatchState| {
                    watch.failing.as_ref().is_none_or(|run| run.since.elapsed() < sidecar.options.policy.grace)
                };
                facts
                    .watches
                    .get(id)
                    .is_some_and(|watch| matches!(watch.phase, Phase::Open | Phase::Failing) && within_grace(watch))
            };
            let mut items = workloads.borrow().verdicts(&is_fresh, facts.config.selectors().next().is_none());
            items.sort_by_key(|item| item.verdict);
            WorkloadsStatus { rollup: Verdict::roll_up(items.iter().map(|item| item.verdict)), items }
        });
        let port = match facts.config.running.health_url {
            None => "not checked",
            Some(_) if facts.port.is_up() => "up",
            Some(_) if facts.port.is_down() => "down",
            Some(_) => "starting",
        };
        let role = match facts.config.running.lease {
            None => "no election",
            Some(_) if facts.leader(&sidecar.options.policy.pod, std::time::Instant::now()) == Leader::ThisPod => {
                "leader"
            }
            Some(_) => "standby",
        };
        let leader =
            facts.election.as_ref().map(|election| election.lease.holder.clone()).filter(|name| !name.is_empty());
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            identity: facts.identity.as_ref().map(|identity| identity.user.clone()),
            ready: sidecar.board.verdict(Probe::Ready, report).is_none(),
            live: sidecar.board.verdict(Probe::Live, report).is_none(),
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
