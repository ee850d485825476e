//! The operator's own health port.

use std::time::{Duration, Instant};

use crate::{
    health::{
        finding::{Finding, Reason, Severity},
        restart,
        restart::RestartSafety,
    },
    state::{Policy, State, access::NamespaceGroup},
};

/// A healthy operator answers 500 for a moment when a watch is listed again.
const SAMPLES_TO_BE_DOWN: u32 = 5;
/// This many starts, with no steady run between them, are no longer ordinary.
const STARTS_TO_BE_A_CRASH_LOOP: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthResult {
    Up,
    Closed,
    Slow,
    Failing,
}

#[derive(Debug, Default)]
pub struct OperatorHealth {
    last: Option<HealthResult>,
    /// Samples in a row that were not `Up`.
    failures: u32,
    /// Set from when the port is found closed until it answers well: the operator is starting.
    start: Option<Start>,
    /// When this run of the operator was first seen working, or last recovered; `None` while it starts.
    pub up_since: Option<Instant>,
    /// How many times the port has closed, each of which is taken for a start of the operator.
    pub starts_seen: u64,
    /// How many of those have come since the operator last ran steadily.
    recent_starts: u32,
    /// This port has been seen closed, so the present run began while we looked.
    pub saw_start: bool,
}

#[derive(Debug)]
struct Start {
    since: Instant,
    /// It has taken too long, or it lacked something that no start can do without.
    failed: bool,
}

impl OperatorHealth {
    /// Takes one sample. Returns whether the operator may have read its configuration since the last one.
    pub fn record(&mut self, sample: HealthResult, now: Instant) -> bool {
        let was_closed = self.is_closed();
        if sample == HealthResult::Closed && !was_closed {
            self.start = Some(Start { since: now, failed: false });
            self.starts_seen += 1;
            self.recent_starts += 1;
            self.saw_start = true;
            self.up_since = None;
            self.failures = 0;
        }
        if sample == HealthResult::Up {
            if !self.is_up() {
                self.up_since = Some(now);
            }
            self.start = None;
            self.failures = 0;
        } else {
            self.failures = self.failures.saturating_add(1);
        }
        self.last = Some(sample);
        was_closed || sample == HealthResult::Closed
    }

    /// Drops the samples, which say nothing about the port at another address.
    pub fn forget(&mut self) {
        *self = Self { starts_seen: self.starts_seen, ..Self::default() };
    }

    /// Calls the start that is under way failed, if it is `blocked` or has outlasted `timeout`.
    /// It then stays failed until the port answers, because the Flink operator hangs after a start that went wrong.
    fn check_start(&mut self, blocked: bool, timeout: Duration, now: Instant) {
        if let Some(start) = &mut self.start {
            let is_overdue = now >= start.since + timeout;
            start.failed |= self.failures >= SAMPLES_TO_BE_DOWN && (blocked || is_overdue);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.last == Some(HealthResult::Closed)
    }

    pub fn is_down(&self) -> bool {
        self.is_stuck() || self.is_crash_looping()
    }

    /// The operator is down, and nothing is restarting it.
    pub fn is_stuck(&self) -> bool {
        match &self.start {
            Some(start) => start.failed,
            None => self.failures >= SAMPLES_TO_BE_DOWN,
        }
    }

    fn is_crash_looping(&self) -> bool {
        self.start.is_some() && self.recent_starts >= STARTS_TO_BE_A_CRASH_LOOP && self.failures >= SAMPLES_TO_BE_DOWN
    }

    /// Whether the operator has been working for at least as long as a start may take.
    pub fn is_steady(&self, policy: &Policy, now: Instant) -> bool {
        self.is_up() && self.up_since.is_some_and(|since| now >= since + policy.start_timeout)
    }

    pub fn is_up(&self) -> bool {
        self.up_since.is_some() && !self.is_down()
    }
}

impl State {
    /// Whether the operator is working, as far as its port tells. With no port to ask, we assume so.
    pub fn operator_is_up(&self) -> bool {
        self.config.running.health_url.is_none() || self.port.is_up()
    }

    /// Whether the operator's port has yet to answer, and still has time to.
    pub fn operator_is_starting(&self) -> bool {
        !self.operator_is_up() && !self.port.is_down()
    }

    /// Whether `/livez` may ask for a restart because of the port.
    pub fn port_calls_for_restart(&self) -> bool {
        // An operator that tolerates a forbidden namespace waits minutes for it at start, and would do so again.
        let is_starting_slowly =
            || self.port.is_closed() && self.config.disk.starts_partially && restart::surely_lacks(self);
        self.port.is_stuck() && self.config.knows_health_port() && !is_starting_slowly()
    }
}

/// Ends the time that a starting operator is given, once it has run out or cannot help.
pub fn check_start(state: &mut State, policy: &Policy, now: Instant) {
    if state.port.is_steady(policy, now) {
        state.port.recent_starts = 0;
    } else if state.port.start.is_some() {
        let lacks_access = !state.config.disk.starts_partially && restart::surely_lacks(state);
        let blocked = lacks_access || state.objects.unreadable().next().is_some();
        state.port.check_start(blocked, policy.start_timeout, now);
    }
}

/// The `OperatorDown` finding. `advice` says whether to restart the operator.
pub fn down(state: &State, groups: &[NamespaceGroup], restart: &RestartSafety, advice: &str) -> Option<Finding> {
    let condition = match state.port.last.filter(|_| state.port.is_down())? {
        HealthResult::Closed => "is closed",
        HealthResult::Slow => "does not answer in time",
        HealthResult::Failing | HealthResult::Up => "reports a failure",
    };
    let mut summary = format!("the operator's own health port {condition}");
    if state.port.is_crash_looping() {
        summary.push_str(", and the operator keeps restarting");
    }
    let features = state.access.features();
    let suspects = restart::suspects(groups, |need| need.source.startup && features.applies(need));
    if let Some(object) = state.objects.unreadable().next() {
        summary = format!("{summary}; likely cause: it cannot read {object}");
    } else if !suspects.is_empty() && !restart.safe && !restart::surely_lacks(state) {
        summary = format!("{summary}; likely cause: {}", suspects.join("; "));
    }
    let fix = if restart.safe && !state.config.knows_health_port() {
        "read the operator's log: if its config has changed since it started, it may be working on another port"
    } else if restart.safe && !state.port.is_stuck() {
        "read the log of its last run: kubectl logs --previous"
    } else {
        advice
    };
    Some(Finding::new(Reason::OperatorDown, Severity::Error, summary, fix))
}
