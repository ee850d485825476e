//! What one report must remember for the next, because a single moment cannot tell it.

use std::{collections::BTreeMap, time::Instant};

use super::{
    finding::{Finding, Reason, Severity},
    restart::RestartCheckHistory,
    startup::StartupProgress,
};
use crate::{
    spec::names::Namespace,
    state::{State, restarts::RestartRequests},
    text::timestamp,
};

/// When each finding first appeared, in each namespace that it names.
type FirstSeen = BTreeMap<(Reason, Severity, Option<Namespace>), Instant>;

#[derive(Clone, Default)]
pub struct ReportHistory {
    pub(super) startup: StartupProgress,
    pub(super) first_seen: FirstSeen,
    pub(super) restart_check: RestartCheckHistory,
    pub restart_requests: RestartRequests,
    /// Whether a finding was an error, which fails `/readyz`.
    pub had_errors: bool,
}

impl ReportHistory {
    /// Whether the report said more than that the sidecar is starting.
    pub fn has_result(&self) -> bool {
        self.startup.full_pass_seen || self.had_errors
    }
}

/// Fills in each finding's `identity` and `since`, and returns the times to remember.
pub(super) fn date_findings(state: &State, findings: &mut [Finding], now: Instant) -> FirstSeen {
    let mut first_seen = FirstSeen::new();
    for finding in findings {
        // A failure that outlasts the grace turns from a warning into an error, and keeps its time.
        let severity = if finding.reason.is_inconclusive() { Severity::Error } else { finding.severity };
        let mut namespaces: Vec<_> = finding.namespaces.iter().cloned().map(Some).collect();
        if namespaces.is_empty() {
            namespaces.push(None);
        }
        let mut since = now;
        for namespace in namespaces {
            let key = (finding.reason, severity, namespace);
            let seen = state.history.first_seen.get(&key).copied().unwrap_or(now);
            first_seen.insert(key, seen);
            since = since.min(seen);
        }
        finding.identity = state.identity.as_ref().map(|identity| identity.user.clone()).unwrap_or_default();
        finding.since = timestamp(since);
    }
    first_seen
}
