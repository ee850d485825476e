//! Judges the state. [`assess`] is a pure function of the state and the clock.
//!
//! Each area has a file that turns its part of the state into findings. `restart` decides whether a restart is safe,
//! `liveness` whether to ask for one, and `probes` which probes a report fails.

mod access;
pub mod api_errors;
mod config;
mod election;
pub mod finding;
pub mod history;
mod kinds;
mod liveness;
mod namespaces;
mod operator_down;
pub mod probes;
pub mod report;
pub mod restart;
mod rollup;
mod stalls;
mod startup;
#[cfg(test)]
mod tests;
mod watches;
pub mod webhook;

use std::time::Instant;

use self::{
    finding::{Finding, Severity},
    history::ReportHistory,
    report::{Report, Rollup},
    restart::RestartSafety,
};
use crate::{
    spec::profile::NamespacePolicy,
    state::{
        State,
        access::NamespaceGroup,
        observation::{Observation, Stale},
        stalls::StallCheck,
    },
};

/// What a report asks its caller to do. A one-shot command does none of it.
pub enum Action {
    /// Keep this for the next report.
    Remember(ReportHistory),
    /// Review every namespace again, so that a restart can be called safe.
    ReviewEverything,
    /// Read the objects that wait for the operator, to confirm or rule out a stall.
    CheckStall(StallCheck),
}

impl Action {
    /// The observation that records this action in the state. Only a stall check takes more than that.
    pub fn observation(&self) -> Observation<'_> {
        match self {
            Self::Remember(history) => Observation::Reported(history.clone()),
            Self::ReviewEverything => Observation::Stale(Stale::Everything),
            Self::CheckStall(check) => Observation::StallCheckStarted(&check.id),
        }
    }
}

pub fn assess(state: &State, now: Instant) -> (Report, Vec<Action>) {
    let groups = state.access.groups();
    let restart = restart::assess(state, &groups, now);
    let mut findings = all_findings(state, &groups, &restart.safety, now);

    let (rollup, unhealthy) = rollup::of(state, &findings);
    let tolerates_lost_tenants = state.policy.namespaces == NamespacePolicy::Any && rollup == Rollup::PartiallyHealthy;
    if tolerates_lost_tenants {
        for finding in findings.iter_mut().filter(|finding| rollup::harms_only_its_tenants(state, finding)) {
            finding.severity = Severity::Warning;
        }
    }

    let (restart_requests, livez_failure) =
        liveness::restart_requests(state, &groups, &findings, restart.safety.safe, now);
    let startup = startup::progress(state, &findings, tolerates_lost_tenants, restart.review_now);
    let first_seen = history::date_findings(state, &mut findings, now);
    findings.sort_by_key(|finding| (finding.severity, finding.reason));

    // Once the errors of a first pass are fixed, the watches that they held back must still open.
    let first_pass_done = startup.full_pass_seen && (startup.started || findings.iter().any(Finding::is_error));
    let operator_is_starting = state.operator_is_starting();
    let report = Report {
        findings,
        first_pass_done,
        started: startup.started,
        operator_is_starting,
        rollup: if first_pass_done && !operator_is_starting { rollup } else { Rollup::Unhealthy },
        unhealthy,
        restart: restart.safety,
        livez_failure,
        readiness_is_suspended: state.webhook.suspension.is_active(),
    };

    let had_errors = report.errors().next().is_some();
    let history = ReportHistory { startup, first_seen, restart_check: restart.history, restart_requests, had_errors };
    let mut actions = vec![Action::Remember(history)];
    if restart.review_now {
        actions.push(Action::ReviewEverything);
    }
    actions.extend(state.stalls.due_checks(state.policy.stall_after, now).into_iter().map(Action::CheckStall));
    (report, actions)
}

fn all_findings(state: &State, groups: &[NamespaceGroup], restart: &RestartSafety, now: Instant) -> Vec<Finding> {
    let mut findings = access::findings(state, groups);
    findings.extend(kinds::findings(state, groups));
    findings.extend(namespaces::findings(state));
    findings.extend(state.outage.as_ref().map(|outage| api_errors::finding(outage, state.policy.grace)));
    findings.extend(watches::findings(state));
    findings.extend(config::findings(state, restart));
    findings.extend(election::findings(state, restart, now));
    findings.extend(operator_down::finding(state, groups, restart));
    findings.extend(stalls::finding(state, groups, restart, now));
    findings.extend(webhook::findings(state, restart));
    findings
}
