//! The new objects that the operator has not touched yet, from which a stall is detected.
//!
//! They are grouped by kind and namespace. A group is stalled when all of this holds:
//!
//! 1. An object has waited for `--stall-after`, with nothing else wrong (see `stall_timers`).
//! 2. A direct read agrees with our watch that it is untouched.
//! 3. Between two such reads, the operator has handled no other object of the group.
//! 4. A dry run shows that admission would accept the operator's write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use super::watches::WatchId;
use crate::{index::Index, spec::names::Namespace};

/// The most that a first check waits to begin, and the pause after one that confirmed nothing.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// Checks begin in batches of at most this many, so that many stalls do not flood the API server.
const CHECKS_IN_A_BATCH: usize = 16;
const BETWEEN_BATCHES: Duration = Duration::from_secs(2);

/// What a watch shows of one object.
pub struct ObjectEvent {
    pub namespace: Namespace,
    pub name: String,
    pub uid: String,
    pub state: ReconcileState,
}

/// Whether an object has the operator's marker: its finalizer, or a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReconcileState {
    Untouched,
    Touched,
    Gone,
}

/// `observedGeneration` by UID.
pub type Generations = HashMap<String, i64>;

#[derive(Debug)]
struct PendingObject {
    uid: String,
    since: Instant,
}

/// The untouched objects of one kind in one namespace.
#[derive(Debug)]
pub struct PendingObjects {
    objects: Index<String, PendingObject>,
    /// The last moment at which the operator had a reason to leave them alone, or showed progress.
    timer_reset_at: Instant,
    /// A permission was lacking while these objects waited.
    pub lacked_permission: bool,
    /// The generations that the last direct read found, and its time.
    baseline: Option<(Generations, Instant)>,
    /// The name of the object whose stall is confirmed.
    confirmed: Option<String>,
    next_check_at: Instant,
    check_in_progress: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PendingId {
    pub watch: WatchId,
    pub namespace: Namespace,
}

/// A direct read of one kind in one namespace.
#[derive(Debug, PartialEq, Eq)]
pub struct StallCheck {
    pub id: PendingId,
    /// The name and UID of the object that is overdue. With none, the read only takes the baseline.
    pub object: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallCheckResult {
    /// The read does not show it untouched after all.
    Mistaken,
    /// Admission refuses the write, so the operator could not have made it.
    Refused,
    /// Admission accepts the write, so the operator should have made it.
    Accepted,
}

#[derive(Debug, Default)]
pub struct Stalls {
    pub pending: BTreeMap<PendingId, PendingObjects>,
    /// Kinds on which the operator's marker has been seen, which proves that it has their controller.
    pub(super) kinds_with_controller: BTreeSet<String>,
    /// Namespaces in which a pending object has been touched since the last tick.
    pub(super) newly_touched: BTreeSet<Namespace>,
    next_batch_at: Option<Instant>,
}

impl PendingObjects {
    fn new(now: Instant) -> Self {
        Self {
            objects: Index::default(),
            timer_reset_at: now,
            lacked_permission: false,
            baseline: None,
            confirmed: None,
            next_check_at: now,
            check_in_progress: false,
        }
    }

    /// Starts the wait again from `moment`, and withdraws a confirmed stall.
    pub(super) fn reset_timer(&mut self, moment: Instant) {
        self.timer_reset_at = moment;
        self.baseline = None;
        self.confirmed = None;
    }

    /// The same, unless the timer has been reset since `moment`.
    pub(super) fn reset_timer_if_older(&mut self, moment: Instant) {
        if self.timer_reset_at < moment {
            self.reset_timer(moment);
        }
    }

    fn waiting_since(&self, object: &PendingObject) -> Instant {
        object.since.max(self.timer_reset_at)
    }

    /// The check that is due, if any. The first takes the baseline, and the next examines the oldest object.
    fn due_check(&self, id: &PendingId, stall_after: Duration, now: Instant) -> Option<StallCheck> {
        if self.check_in_progress || now < self.next_check_at {
            return None;
        }
        let (name, oldest) = self.objects.iter().min_by_key(|(_, object)| self.waiting_since(object))?;
        let waited = now.saturating_duration_since(self.waiting_since(oldest));
        let Some((_, baseline_at)) = &self.baseline else {
            return (waited >= pause(stall_after)).then(|| StallCheck { id: id.clone(), object: None });
        };
        let is_due = waited >= stall_after && now >= *baseline_at + stall_after / 2;
        is_due.then(|| StallCheck { id: id.clone(), object: Some((name.clone(), oldest.uid.clone())) })
    }

    /// The name of the object whose stall is confirmed, while it is still pending.
    pub fn stalled_object(&self) -> Option<&String> {
        self.confirmed.as_ref().filter(|name| self.objects.get(name).is_some())
    }

    pub fn has_stalled_for(&self, duration: Duration, now: Instant) -> bool {
        let object = self.stalled_object().and_then(|name| self.objects.get(name));
        object.is_some_and(|object| now >= self.waiting_since(object) + duration)
    }

    /// Whether the operator has handled one of these objects since the baseline.
    fn shows_progress(&self, generations: &Generations) -> bool {
        let Some((baseline, _)) = &self.baseline else { return false };
        generations.iter().any(|(uid, observed)| baseline.get(uid).is_some_and(|earlier| observed > earlier))
    }
}

impl Stalls {
    pub(super) fn record_object(&mut self, watch: &WatchId, event: ObjectEvent, now: Instant) {
        let ObjectEvent { namespace, name, uid, state } = event;
        if state == ReconcileState::Touched && !self.kinds_with_controller.contains(&watch.resource) {
            self.kinds_with_controller.insert(watch.resource.clone());
        }
        let id = PendingId { watch: watch.clone(), namespace };
        if state == ReconcileState::Untouched {
            let pending = self.pending.entry(id).or_insert_with(|| PendingObjects::new(now));
            let known_since = pending.objects.get(&name).filter(|known| known.uid == uid).map(|known| known.since);
            if known_since.is_none() {
                pending.confirmed.take_if(|confirmed| *confirmed == name);
            }
            pending.objects.insert(name, PendingObject { uid, since: known_since.unwrap_or(now) });
        } else if let Some(pending) = self.pending.get_mut(&id) {
            if pending.objects.remove(&name).is_some() && state == ReconcileState::Touched {
                pending.reset_timer(now);
                self.newly_touched.insert(id.namespace.clone());
            }
            if pending.objects.is_empty() {
                self.pending.remove(&id);
            }
        }
    }

    fn of_watch(&mut self, watch: &WatchId) -> impl Iterator<Item = &mut PendingObjects> {
        self.pending.iter_mut().filter(move |(id, _)| id.watch == *watch).map(|(_, pending)| pending)
    }

    pub(super) fn begin_list(&mut self, watch: &WatchId) {
        for pending in self.of_watch(watch) {
            pending.objects.begin_list();
        }
    }

    /// `lacked_permission` says that this is the first list since the watch was closed for lack of one.
    pub(super) fn end_list(&mut self, watch: &WatchId, lacked_permission: bool) {
        for pending in self.of_watch(watch) {
            pending.objects.end_list();
            pending.lacked_permission |= lacked_permission;
        }
        self.pending.retain(|_, pending| !pending.objects.is_empty());
    }

    /// The groups with a confirmed stall.
    pub fn stalled(&self) -> impl Iterator<Item = (&PendingId, &PendingObjects)> {
        self.pending.iter().filter(|(_, pending)| pending.stalled_object().is_some())
    }

    /// The next batch of checks, the most overdue first. A working operator touches an object before any is due.
    pub fn due_checks(&self, stall_after: Duration, now: Instant) -> Vec<StallCheck> {
        if self.next_batch_at.is_some_and(|at| now < at) {
            return Vec::new();
        }
        let mut due = Vec::new();
        for (id, pending) in &self.pending {
            if let Some(check) = pending.due_check(id, stall_after, now) {
                due.push((pending.next_check_at, check));
            }
        }
        due.sort_by_key(|(due_at, _)| *due_at);
        due.into_iter().take(CHECKS_IN_A_BATCH).map(|(_, check)| check).collect()
    }

    pub(super) fn record_check_started(&mut self, id: &PendingId, stall_after: Duration, now: Instant) {
        self.next_batch_at = Some(now + BETWEEN_BATCHES.min(pause(stall_after)));
        if let Some(pending) = self.pending.get_mut(id) {
            pending.check_in_progress = true;
        }
    }

    /// Records the end of a check. `outcome` is `None` if its requests failed.
    pub(super) fn record_result(
        &mut self,
        check: &StallCheck,
        outcome: Option<(Generations, Option<StallCheckResult>)>,
        stall_after: Duration,
        now: Instant,
    ) {
        let Some(pending) = self.pending.get_mut(&check.id) else { return };
        pending.check_in_progress = false;
        pending.next_check_at = now + pause(stall_after);
        let Some((generations, result)) = outcome else { return };
        if pending.shows_progress(&generations) {
            pending.reset_timer(now);
        }
        // A reset of the timer during the check has cleared the baseline, so the result no longer counts.
        let (Some((name, _)), Some(result), Some(_)) = (&check.object, result, &pending.baseline) else {
            pending.baseline = Some((generations, now));
            return;
        };
        if result == StallCheckResult::Accepted {
            pending.confirmed = Some(name.clone());
            pending.next_check_at = now + stall_after;
            pending.baseline = Some((generations, now));
        } else {
            pending.confirmed.take_if(|confirmed| confirmed == name);
            if let Some(object) = pending.objects.get_mut(name) {
                object.since = now;
            }
        }
    }
}

/// The wait before a first check, and after one that confirmed nothing.
fn pause(stall_after: Duration) -> Duration {
    LONGEST_PAUSE.min(stall_after / 4)
}
