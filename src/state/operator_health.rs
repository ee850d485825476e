//! What the operator's own health port has answered.

use std::time::{Duration, Instant};

use super::{Policy, State};

/// A healthy operator answers 500 for a moment when a watch is listed again, so one failure is not enough.
const FAILURES_TO_BE_DOWN: u32 = 5;
/// This many starts, with no steady run between them, are a crash loop.
const STARTS_TO_BE_A_CRASH_LOOP: u32 = 3;

/// The answer to one request to the port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HealthResult {
    Up,
    Closed,
    Slow,
    Failing,
}

#[derive(Debug, Default)]
pub struct OperatorHealth {
    pub last_result: Option<HealthResult>,
    /// Results in a row that were not `Up`.
    failures: u32,
    /// Set from when the port is found closed until it answers well: the operator is starting.
    start: Option<OperatorStart>,
    /// When this run of the operator was first seen working, or last recovered; `None` while it starts.
    pub up_since: Option<Instant>,
    /// How many times the port has closed, each of which is taken for a start of the operator.
    pub(super) starts_seen: u64,
    /// How many of those have come since the operator last ran steadily.
    recent_starts: u32,
    /// This port has been seen closed, so the present run began while we looked.
    pub(super) saw_start: bool,
}

#[derive(Debug)]
struct OperatorStart {
    since: Instant,
    /// It has taken too long, or it lacked something that no start can do without.
    failed: bool,
}

impl OperatorHealth {
    /// Records one result. Returns whether the operator may have read its configuration since the last one.
    pub(super) fn record(&mut self, result: HealthResult, now: Instant) -> bool {
        let was_closed = self.is_closed();
        if result == HealthResult::Closed && !was_closed {
            self.start = Some(OperatorStart { since: now, failed: false });
            self.starts_seen += 1;
            self.recent_starts += 1;
            self.saw_start = true;
            self.up_since = None;
            self.failures = 0;
        }
        if result == HealthResult::Up {
            if !self.is_up() {
                self.up_since = Some(now);
            }
            self.start = None;
            self.failures = 0;
        } else {
            self.failures = self.failures.saturating_add(1);
        }
        self.last_result = Some(result);
        was_closed || result == HealthResult::Closed
    }

    /// Drops the results, which say nothing about the port at another address.
    pub(super) fn forget(&mut self) {
        *self = Self { starts_seen: self.starts_seen, ..Self::default() };
    }

    /// Marks the start in progress as failed, if it is `blocked` or has outlasted `timeout`.
    /// It then stays failed until the port answers, because an operator can hang after a start that went wrong.
    fn check_start(&mut self, blocked: bool, timeout: Duration, now: Instant) {
        if let Some(start) = &mut self.start {
            let is_overdue = now >= start.since + timeout;
            start.failed |= self.failures >= FAILURES_TO_BE_DOWN && (blocked || is_overdue);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.last_result == Some(HealthResult::Closed)
    }

    pub fn is_down(&self) -> bool {
        self.is_stuck() || self.is_crash_looping()
    }

    /// Whether the operator is down, and nothing is restarting it.
    pub fn is_stuck(&self) -> bool {
        match &self.start {
            Some(start) => start.failed,
            None => self.failures >= FAILURES_TO_BE_DOWN,
        }
    }

    pub fn is_crash_looping(&self) -> bool {
        self.start.is_some() && self.recent_starts >= STARTS_TO_BE_A_CRASH_LOOP && self.failures >= FAILURES_TO_BE_DOWN
    }

    /// Whether the operator has been working for at least as long as a start may take.
    pub(super) fn is_steady(&self, policy: &Policy, now: Instant) -> bool {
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

    /// Ends the time that a starting operator is given, once it has run out or cannot help.
    pub(super) fn check_operator_start(&mut self, now: Instant) {
        if self.port.is_steady(&self.policy, now) {
            self.port.recent_starts = 0;
        } else if self.port.start.is_some() {
            let lacks_access = !self.config.disk.starts_partially && self.access.surely_blocks_start();
            let blocked = lacks_access || self.objects.unreadable().next().is_some();
            self.port.check_start(blocked, self.policy.start_timeout, now);
        }
    }
}
