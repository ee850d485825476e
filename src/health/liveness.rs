//! Whether `/livez` asks for the operator's restart: only if one is safe, may help, and has not just been tried.

use std::time::Instant;

use super::{
    finding::{Finding, Reason},
    operator_down,
    restart::RestartSafety,
    stalls,
};
use crate::{
    state::{
        State,
        access::NamespaceGroup,
        restarts::{RestartAttempt, RestartAttempts, RestartRequest, RestartRequests},
    },
    text::{format_duration, timestamp},
};

/// What is done about each kind of fault, and why `/livez` fails if it does.
pub(super) fn restart_requests(
    state: &State,
    groups: &[NamespaceGroup],
    findings: &[Finding],
    is_safe: bool,
    now: Instant,
) -> (RestartRequests, Option<String>) {
    let mut livez_failure = None;
    let mut decide = |reason, restart_may_help: bool, attempts: &RestartAttempts| {
        let error = findings.iter().find(|finding| finding.reason == reason && finding.is_error());
        let (Some(error), true) = (error, restart_may_help) else { return RestartRequest::NoFault };
        if !is_safe || attempts.last.is_some() {
            return RestartRequest::HeldBack;
        }
        livez_failure.get_or_insert_with(|| error.headline());
        RestartRequest::Made
    };
    let history = &state.restarts;
    let for_port = decide(Reason::OperatorDown, operator_down::restart_may_help(state), &history.for_port);
    let for_stall = decide(Reason::OperatorStalled, stalls::restart_may_help(state, groups, now), &history.for_stall);
    (RestartRequests { for_port, for_stall }, livez_failure)
}

/// What to tell a person about restarting the operator, given the earlier `attempts` for the same kind of fault.
pub(super) fn advice(attempts: &RestartAttempts, restart: &RestartSafety) -> String {
    let (Some(RestartAttempt { at, wait, seen }), true) = (attempts.last, restart.safe) else {
        return restart.advice();
    };
    let at = timestamp(at);
    let wait = format_duration(wait);
    if seen {
        format!("read the operator's log: the restart at {at} did not help, so no other is advised for {wait}")
    } else {
        format!(
            "read the operator's log: /livez asked for a restart at {at}, and asks for no other for {wait}. \
             If none took place, one is safe now"
        )
    }
}
