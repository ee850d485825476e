//! The `OperatorDown` finding, from the operator's own health port.

use super::{
    access::lacking_for_some_versions,
    finding::{Finding, Reason, Severity},
    liveness,
    restart::RestartSafety,
};
use crate::state::{State, access::NamespaceGroup, operator_health::HealthResult};

pub(super) fn finding(state: &State, groups: &[NamespaceGroup], restart: &RestartSafety) -> Option<Finding> {
    if !state.port.is_down() {
        return None;
    }
    let condition = match state.port.last_result? {
        HealthResult::Closed => "is closed",
        HealthResult::Slow => "does not answer in time",
        HealthResult::Failing | HealthResult::Up => "reports a failure",
    };
    let mut summary = format!("the operator's own health port {condition}");
    if state.port.is_crash_looping() {
        summary.push_str(", and the operator keeps restarting");
    }
    if let Some(cause) = likely_cause(state, groups, restart) {
        summary = format!("{summary}; likely cause: {cause}");
    }
    let fix = if restart.safe && !state.config.knows_health_port() {
        "read the operator's log: if its config has changed since it started, it may be working on another port".into()
    } else if restart.safe && !state.port.is_stuck() {
        "read the log of its last run: kubectl logs --previous".into()
    } else {
        liveness::advice(&state.restarts.for_port, restart)
    };
    Some(Finding::new(Reason::OperatorDown, Severity::Error, summary, fix))
}

/// A cause that has no finding of its own.
fn likely_cause(state: &State, groups: &[NamespaceGroup], restart: &RestartSafety) -> Option<String> {
    if let Some(object) = state.objects.unreadable().next() {
        return Some(format!("it cannot read {object}"));
    }
    if restart.safe || state.access.surely_blocks_start() {
        return None;
    }
    let features = state.access.features();
    let lacking = lacking_for_some_versions(groups, |need| need.source.startup && features.applies(need));
    (!lacking.is_empty()).then(|| lacking.join("; "))
}

/// Whether the port gives `/livez` a reason to ask for a restart.
pub(super) fn restart_may_help(state: &State) -> bool {
    if !state.port.is_stuck() || !state.config.knows_health_port() {
        return false;
    }
    // An operator that tolerates a forbidden namespace waits minutes for it at start, and would do so again.
    let is_starting_slowly =
        state.port.is_closed() && state.config.disk.starts_partially && state.access.surely_blocks_start();
    !is_starting_slowly
}
