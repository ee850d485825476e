//! When a restart of the operator is worth asking for.
//!
//! A restart that did not help is not repeated for an hour, and each further one doubles that wait. The port and
//! stalls each have a wait of their own, so that a tenant's stuck object cannot keep a frozen operator alive.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use crate::{
    health::restart::RestartSafety,
    spec::names::Namespace,
    state::{Policy, State},
    text::{format_duration, timestamp},
};

/// How long `/livez` fails where we may not see the restart. It is enough for a liveness probe of three tries 10 s
/// apart, and too short for that probe to fire again after the restart.
const REQUEST_WINDOW: Duration = Duration::from_secs(45);
const FIRST_WAIT: Duration = Duration::from_hours(1);
/// Keeps the clock arithmetic from overflowing. The wait is then six weeks.
const MOST_DOUBLINGS: u32 = 10;

#[derive(Default)]
pub struct Liveness {
    pub for_port: Attempts,
    pub for_stall: Attempts,
    /// The namespaces that have been stalled since a restart for a stall last helped.
    stalled_namespaces: BTreeSet<Namespace>,
    /// What the last update saw.
    was_down: bool,
    was_stalled: bool,
    starts_seen: u64,
    changes: u64,
}

/// The restarts made for one kind of fault.
#[derive(Default)]
pub struct Attempts {
    /// How many in a row have not been seen to help.
    count: u32,
    /// The last of them, until the wait after it is over.
    last: Option<Attempt>,
    /// How long `/livez` has been failing for the next one.
    requested_for: Duration,
    /// Set while `/livez` fails: the moment up to which `requested_for` counts.
    requesting_at: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Attempt {
    at: Instant,
    wait: Duration,
    /// We saw the port close. Otherwise we only asked, and nothing may be listening to `/livez`.
    seen: bool,
}

impl Liveness {
    /// Notes the restarts that have happened, and whether they helped. Returns whether a wait has just ended.
    pub fn update(&mut self, state: &mut State, policy: &Policy, now: Instant) -> bool {
        let restarted = std::mem::replace(&mut self.starts_seen, state.port.starts_seen) != state.port.starts_seen;
        if restarted && self.was_down {
            self.for_port.record(true, now);
        }
        if restarted && self.was_stalled {
            self.for_stall.record(true, now);
        }

        let changes = state.access.changes + state.config.changes + state.objects.fixed;
        let has_changed = std::mem::replace(&mut self.changes, changes) != changes;
        // A start during an outage fails for that reason, and says nothing about the next one.
        if has_changed || state.outage.is_some() && state.port.is_closed() {
            // Behind a closed port, a start may be under way, and it gets its time.
            let shortest = if state.port.is_closed() { policy.start_timeout } else { Duration::ZERO };
            self.for_port.cut_wait_short(shortest);
            self.for_stall.cut_wait_short(shortest);
        }
        if state.port.is_steady(policy, now) {
            self.for_port = Attempts::default();
        }
        let marked = std::mem::take(&mut state.stalls.newly_marked);
        if !marked.is_disjoint(&self.stalled_namespaces) {
            self.for_stall.count = 0;
            self.for_stall.cut_wait_short(Duration::ZERO);
            self.stalled_namespaces.clear();
        }
        let mut wait_is_over = false;
        for attempts in [&mut self.for_port, &mut self.for_stall] {
            wait_is_over |= attempts.last.take_if(|last| now >= last.at + last.wait).is_some();
        }

        let stalled: Vec<_> = state.stalls.stalled().map(|(id, _)| id.namespace.clone()).collect();
        self.was_stalled = !stalled.is_empty();
        self.was_down = state.port.is_down();
        self.stalled_namespaces.extend(stalled);
        wait_is_over
    }
}

impl Attempts {
    fn record(&mut self, seen: bool, now: Instant) {
        match &mut self.last {
            // The restart that we asked for has come late.
            Some(last) if !last.seen => last.seen = seen,
            _ => {
                let wait = FIRST_WAIT * 2_u32.pow(self.count.min(MOST_DOUBLINGS));
                self.last = Some(Attempt { at: now, wait, seen });
                self.count += 1;
            }
        }
        self.requested_for = Duration::ZERO;
        self.requesting_at = None;
    }

    /// Ends the wait: at once after a restart that we saw, and else `unseen_wait` after our request.
    fn cut_wait_short(&mut self, unseen_wait: Duration) {
        if let Some(last) = &mut self.last {
            last.wait = if last.seen { Duration::ZERO } else { last.wait.min(unseen_wait) };
        }
    }

    /// Whether `/livez` fails now, given that a restart is `wanted` and safe.
    /// Unless we `would_see` the restart, the request lasts for one window and then counts as a restart.
    pub fn request(&mut self, wanted: bool, would_see: bool, now: Instant) -> bool {
        if let Some(since) = self.requesting_at.take().filter(|_| !would_see) {
            self.requested_for += now - since;
        }
        if self.requested_for >= REQUEST_WINDOW {
            self.record(false, now);
        }
        if wanted && self.last.is_none() {
            self.requesting_at = Some(now);
        }
        self.requesting_at.is_some()
    }

    /// Forgets a request that is partly made, because its fault has gone.
    pub fn withdraw(&mut self) {
        self.requested_for = Duration::ZERO;
        self.requesting_at = None;
    }

    /// What to tell a person about restarting the operator for this fault.
    pub fn advice(&self, restart: &RestartSafety) -> String {
        let Some(Attempt { at, wait, seen }) = self.last.filter(|_| restart.safe) else { return restart.advice() };
        let (at, wait) = (timestamp(at), format_duration(wait));
        if seen {
            format!("read the operator's log: the restart at {at} did not help, so no other is advised for {wait}")
        } else {
            format!(
                "read the operator's log: /livez asked for a restart at {at}, and asks for no other for {wait}. \
                 If none took place, one is safe now"
            )
        }
    }
}
