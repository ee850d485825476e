//! The operator's restarts so far, and whether they helped.
//!
//! A restart that did not help is not repeated for an hour, and each further one doubles that wait. The port and
//! stalls each have a wait of their own, so that a tenant's stuck object cannot keep a frozen operator alive.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::State;
use crate::{backoff::Backoff, spec::names::Namespace};

/// How long `/livez` fails where we may not see the restart. It is enough for a liveness probe of three tries 10 s
/// apart, and too short for that probe to fire again after the restart.
const REQUEST_WINDOW: Duration = Duration::from_secs(45);
const WAIT_AFTER_RESTART: Backoff = Backoff {
    first: Duration::from_hours(1),
    factor: 2,
    longest: Duration::from_hours(1024),
    longest_retry_after: Duration::ZERO,
};

#[derive(Default)]
pub struct RestartHistory {
    pub for_port: RestartAttempts,
    pub for_stall: RestartAttempts,
    /// The last tick ended a wait, so a restart that was held back may be asked for again.
    pub wait_just_ended: bool,
    /// The namespaces that have been stalled since a restart for a stall last helped.
    stalled_namespaces: BTreeSet<Namespace>,
    last_tick: LastTick,
}

/// What the last tick saw, to tell what has changed.
#[derive(Default)]
struct LastTick {
    was_down: bool,
    was_stalled: bool,
    starts_seen: u64,
    /// The count of changes to RBAC, CRDs, the config and unreadable objects.
    changes: u64,
}

/// The restarts made for one kind of fault.
#[derive(Default)]
pub struct RestartAttempts {
    /// The last of them, until the wait after it is over. Meanwhile no other is advised or asked for.
    pub last: Option<RestartAttempt>,
    /// How many in a row have not been seen to help.
    count: u32,
    /// How long `/livez` has been failing for the next one.
    requested_for: Duration,
    /// Set while `/livez` fails: the moment up to which `requested_for` counts.
    counted_until: Option<Instant>,
}

#[derive(Clone, Copy)]
pub struct RestartAttempt {
    pub at: Instant,
    pub wait: Duration,
    /// We saw the port close. Otherwise we only asked, and nothing may be listening to `/livez`.
    pub seen: bool,
}

/// What a report did about one kind of fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RestartRequest {
    #[default]
    NoFault,
    /// The fault is there, but a restart is not safe, or the wait is not over.
    HeldBack,
    /// `/livez` fails for it.
    Made,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RestartRequests {
    pub for_port: RestartRequest,
    pub for_stall: RestartRequest,
}

impl State {
    /// Records the restarts that have happened since the last tick, and ends the waits that are over.
    pub(super) fn update_restart_history(&mut self, now: Instant) {
        let history = &mut self.restarts;
        let stalled: Vec<_> = self.stalls.stalled().map(|(id, _)| id.namespace.clone()).collect();
        let this_tick = LastTick {
            was_down: self.port.is_down(),
            was_stalled: !stalled.is_empty(),
            starts_seen: self.port.starts_seen,
            changes: self.access.changes + self.config.changes + self.objects.fixed,
        };

        let has_restarted = this_tick.starts_seen != history.last_tick.starts_seen;
        if has_restarted && history.last_tick.was_down {
            history.for_port.record_restart(true, now);
        }
        if has_restarted && history.last_tick.was_stalled {
            history.for_stall.record_restart(true, now);
        }

        // After a change, the next restart may help. A start during an outage says nothing about the next one either.
        let has_changed = this_tick.changes != history.last_tick.changes;
        if has_changed || (self.outage.is_some() && self.port.is_closed()) {
            // Behind a closed port, a start may be in progress, and it gets its time.
            let shortest = if self.port.is_closed() { self.policy.start_timeout } else { Duration::ZERO };
            history.for_port.shorten_wait(shortest);
            history.for_stall.shorten_wait(shortest);
        }

        // The last restart has helped if the operator runs steadily, or works again where it had stalled.
        if self.port.is_steady(&self.policy, now) {
            history.for_port = RestartAttempts::default();
        }
        let touched = std::mem::take(&mut self.stalls.newly_touched);
        if !touched.is_disjoint(&history.stalled_namespaces) {
            history.for_stall.count = 0;
            history.for_stall.shorten_wait(Duration::ZERO);
            history.stalled_namespaces.clear();
        }

        history.wait_just_ended = false;
        for attempts in [&mut history.for_port, &mut history.for_stall] {
            history.wait_just_ended |= attempts.last.take_if(|last| now >= last.at + last.wait).is_some();
        }
        // A restart shows as the port closing. One that is closed already cannot show it, and a stall may have no port.
        history.for_port.count_request_time(!self.port.is_closed(), now);
        history.for_stall.count_request_time(false, now);
        history.stalled_namespaces.extend(stalled);
        history.last_tick = this_tick;
    }
}

impl RestartHistory {
    pub(super) fn record_requests(&mut self, requests: RestartRequests, now: Instant) {
        self.for_port.record_request(requests.for_port, now);
        self.for_stall.record_request(requests.for_stall, now);
    }
}

impl RestartAttempts {
    fn record_restart(&mut self, seen: bool, now: Instant) {
        match &mut self.last {
            // The restart that we asked for has come late.
            Some(last) if !last.seen => last.seen = seen,
            _ => {
                self.last = Some(RestartAttempt { at: now, wait: WAIT_AFTER_RESTART.delay(self.count, None), seen });
                self.count += 1;
            }
        }
        self.requested_for = Duration::ZERO;
        self.counted_until = None;
    }

    /// Ends the wait: at once after a restart that we saw, and else `unseen_wait` after our request.
    fn shorten_wait(&mut self, unseen_wait: Duration) {
        if let Some(last) = &mut self.last {
            last.wait = if last.seen { Duration::ZERO } else { last.wait.min(unseen_wait) };
        }
    }

    fn record_request(&mut self, request: RestartRequest, now: Instant) {
        self.counted_until = (request == RestartRequest::Made).then_some(now);
        if request == RestartRequest::NoFault {
            self.requested_for = Duration::ZERO;
        }
    }

    /// Unless we `would_see` the restart, a request lasts for one window and then counts as a restart.
    fn count_request_time(&mut self, would_see: bool, now: Instant) {
        if let Some(counted_until) = self.counted_until.take()
            && !would_see
        {
            self.requested_for += now - counted_until;
        }
        if self.requested_for >= REQUEST_WINDOW {
            self.record_restart(false, now);
        }
    }
}
