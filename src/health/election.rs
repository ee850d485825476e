//! Findings about leader election.

use std::time::Instant;

use super::{
    api_errors,
    finding::{Finding, Reason, Severity},
    restart::RestartSafety,
};
use crate::{
    state::{State, election::Leader},
    text::{format_duration, one_line},
};

pub(super) fn findings(state: &State, restart: &RestartSafety, now: Instant) -> Vec<Finding> {
    let (Some(plan), Some(name)) = (&state.access.plan, &state.config.running.lease) else { return Vec::new() };
    let lease = format!("{}/{name}", plan.lease_namespace);
    let findings = [no_leader(state, &lease, restart), lease_unreadable(state, &lease), unknown_holder(state, now)];
    findings.into_iter().flatten().collect()
}

fn no_leader(state: &State, lease: &str, restart: &RestartSafety) -> Option<Finding> {
    let duration = format_duration(state.leaderless_for()?);
    let summary = format!("nobody has renewed the Lease {lease} for {duration}, so no replica reconciles");
    let fix = format!("look for election errors in the operator's log; if there are none, {}", restart.advice());
    Some(Finding::new(Reason::NoLeader, Severity::Error, summary, fix))
}

/// Reads of the Lease fail although reviews work.
fn lease_unreadable(state: &State, lease: &str) -> Option<Finding> {
    if state.outage.is_some() {
        return None;
    }
    let failures = state.lease_failing.as_ref()?;
    let summary =
        format!("cannot read the Lease {lease}, so cannot tell who leads; a stall is only a warning meanwhile");
    Some(Finding { summary, ..api_errors::finding(failures, state.policy.grace) })
}

/// The holder is not named like a replica of this pod, so this pod may be the leader without our knowing it.
fn unknown_holder(state: &State, now: Instant) -> Option<Finding> {
    let holder = &state.election.as_ref()?.lease.holder;
    let is_named_like_a_replica = holder.split('-').next() == state.policy.pod.split('-').next();
    let knows_own_name = state.config.running.lease_identity.is_some();
    if state.leader(now) != Leader::Other || is_named_like_a_replica || knows_own_name {
        return None;
    }
    let summary = format!(
        "cannot tell whether this pod leads, so a stall is only a warning: the Lease's holder is {:?} and $HOSTNAME is {:?}",
        one_line(holder, 100),
        one_line(&state.policy.pod, 100)
    );
    let fix = "set HOSTNAME on the sidecar to the name under which this pod's operator holds the Lease";
    Some(Finding::new(Reason::LeaderUnknown, Severity::Warning, summary, fix))
}
