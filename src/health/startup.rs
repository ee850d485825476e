//! Whether the sidecar has finished starting. Until something has worked once, `--grace` does not cover its failure.

use super::{finding::Finding, probes::Probe};
use crate::state::{
    State,
    watches::{WatchPhase, WatchState},
};

/// Once true, each of these stays true.
#[derive(Clone, Copy, Default)]
pub(super) struct StartupProgress {
    /// Everything in the plan has had an answer, good or bad.
    pub full_pass_seen: bool,
    /// A full pass has found nothing that fails `/startupz`.
    pub started: bool,
}

/// `review_now` says that this report has every namespace reviewed again, so that the present answers do not count.
pub(super) fn progress(
    state: &State,
    findings: &[Finding],
    tolerates_lost_tenants: bool,
    review_now: bool,
) -> StartupProgress {
    let is_full_pass = !review_now
        && reviews_are_settled(state)
        && state.watches.values().all(|watch| watch_is_settled(state, watch, tolerates_lost_tenants));
    let is_in_order = !findings.iter().any(|finding| Probe::Startup.is_failed_by(finding));
    let earlier = state.history.startup;
    StartupProgress {
        full_pass_seen: earlier.full_pass_seen || is_full_pass,
        started: earlier.started || (is_full_pass && is_in_order),
    }
}

/// Whether every target has its answers, or has failed for long enough to have a finding.
fn reviews_are_settled(state: &State) -> bool {
    state.access.is_current()
        && state.access.targets.values().all(|target| {
            // Only a namespace with no RoleBinding of ours can be missing.
            let may_be_missing = target.existence_is_stale && !target.has_role_binding;
            !may_be_missing
                && target.authorizer_error.as_ref().is_none_or(|failures| failures.outlasts(state.policy.grace))
        })
}

fn watch_is_settled(state: &State, watch: &WatchState, tolerates_lost_tenants: bool) -> bool {
    match watch.phase {
        WatchPhase::Waiting | WatchPhase::Open => true,
        WatchPhase::Listing => false,
        WatchPhase::Failing => {
            let has_finding = watch.failing.as_ref().is_some_and(|failures| failures.outlasts(state.policy.grace));
            has_finding || !watch.is_required() || tolerates_lost_tenants
        }
    }
}
