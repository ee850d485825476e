//! Catches an operator that leaves a new object untouched.
//!
//! Only untouched objects are kept. They are judged in queues, one for each kind and namespace, and a stall takes
//! five things: our view is fresh and a direct read agrees; a replica leads; the object has waited long enough
//! with nothing else wrong; no sibling has been touched meanwhile; and admission would accept the operator's write.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use crate::{spec::names::Namespace, state::watches::WatchId};

/// The most that an inquest waits to begin, and the pause after one that was inconclusive.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a watch shows of one object.
pub struct ObjectEvent {
    pub namespace: Namespace,
    pub name: String,
    pub uid: String,
    pub state: ReconcileState,
}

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
    /// Seen since the current list began.
    listed: bool,
}

#[derive(Debug)]
pub struct PendingObjects {
    objects: BTreeMap<String, PendingObject>,
    /// The last moment at which there was an excuse, or a sign of life.
    excused: Instant,
    /// A permission was lacking while these objects waited.
    pub after_repair: bool,
    baseline: Option<(Generations, Instant)>,
    confirmed: Option<String>,
    next_inquest: Instant,
    /// A direct read is under way.
    is_being_read: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId {
    pub watch: WatchId,
    pub namespace: Namespace,
}

/// A direct read of one queue's kind and namespace.
#[derive(Debug, PartialEq, Eq)]
pub struct StallCheck {
    pub queue: QueueId,
    /// The name and UID of the object that is due. With none, only the siblings are noted.
    pub object: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallCheckResult {
    /// The read does not show it untouched after all.
    Mistaken,
    /// Admission refuses the write, so the operator could not have made it.
    Refused,
    Accepted,
}

#[derive(Debug, Default)]
pub struct Stalls {
    pub queues: BTreeMap<QueueId, PendingObjects>,
    /// Kinds on which the operator's mark has been seen, which proves that it has their controller.
    pub traced: BTreeSet<String>,
    /// Namespaces in which a waiting object has got its mark since the judge last looked.
    pub newly_marked: BTreeSet<Namespace>,
}

impl PendingObjects {
    pub fn reset_timer(&mut self, now: Instant) {
        (self.excused, self.baseline, self.confirmed) = (now, None, None);
    }

    /// Starts the wait again from `moment`, unless it has been started again since.
    pub fn excuse_until(&mut self, moment: Instant) {
        if self.excused < moment {
            self.reset_timer(moment);
        }
    }

    fn clock(&self, object: &PendingObject) -> Instant {
        object.since.max(self.excused)
    }

    /// The first read notes the siblings, and the next examines the object that has waited longest.
    fn due_inquest(&self, id: &QueueId, stall_after: Duration, now: Instant) -> Option<StallCheck> {
        if self.is_being_read || now < self.next_inquest {
            return None;
        }
        let (name, oldest) = self.objects.iter().min_by_key(|(_, object)| self.clock(object))?;
        let waited = now.saturating_duration_since(self.clock(oldest));
        let Some((_, noted)) = &self.baseline else {
            return (waited >= pause(stall_after)).then(|| StallCheck { queue: id.clone(), object: None });
        };
        let is_due = waited >= stall_after && now >= *noted + stall_after / 2;
        is_due.then(|| StallCheck { queue: id.clone(), object: Some((name.clone(), oldest.uid.clone())) })
    }

    pub fn stalled(&self) -> Option<&str> {
        self.confirmed.as_deref().filter(|name| self.objects.contains_key(*name))
    }

    pub fn is_worth_a_restart(&self, after: Duration, now: Instant) -> bool {
        let object = self.stalled().and_then(|name| self.objects.get(name));
        object.is_some_and(|object| now >= self.clock(object) + after)
    }
}

impl Stalls {
    pub fn see(&mut self, watch: &WatchId, ObjectEvent { namespace, name, uid, state }: ObjectEvent, now: Instant) {
        if state == ReconcileState::Touched && !self.traced.contains(&watch.resource) {
            self.traced.insert(watch.resource.clone());
        }
        let id = QueueId { watch: watch.clone(), namespace };
        if state == ReconcileState::Untouched {
            let queue = self.queues.entry(id).or_insert_with(|| PendingObjects {
                objects: BTreeMap::new(),
                excused: now,
                after_repair: false,
                baseline: None,
                confirmed: None,
                next_inquest: now,
                is_being_read: false,
            });
            if let Some(known) = queue.objects.get_mut(&name).filter(|known| known.uid == uid) {
                known.listed = true;
            } else {
                queue.confirmed.take_if(|confirmed| *confirmed == name);
                queue.objects.insert(name, PendingObject { uid, since: now, listed: true });
            }
        } else if let Some(queue) = self.queues.get_mut(&id) {
            if queue.objects.remove(&name).is_some() && state == ReconcileState::Touched {
                queue.reset_timer(now);
                self.newly_marked.insert(id.namespace.clone());
            }
            if queue.objects.is_empty() {
                self.queues.remove(&id);
            }
        }
    }

    pub fn begin_list(&mut self, watch: &WatchId) {
        let queues = self.queues.iter_mut().filter(|(id, _)| id.watch == *watch);
        queues.flat_map(|(_, queue)| queue.objects.values_mut()).for_each(|object| object.listed = false);
    }

    pub fn end_list(&mut self, watch: &WatchId) {
        self.queues.retain(|id, queue| {
            queue.objects.retain(|_, object| object.listed || id.watch != *watch);
            !queue.objects.is_empty()
        });
    }

    /// The objects that this watch has just listed were left waiting while a permission was lacking.
    pub fn note_repair(&mut self, watch: &WatchId) {
        for (_, queue) in self.queues.iter_mut().filter(|(id, _)| id.watch == *watch) {
            queue.after_repair = true;
        }
    }

    /// The queues with a confirmed stall.
    pub fn stalled(&self) -> impl Iterator<Item = (&QueueId, &PendingObjects)> {
        self.queues.iter().filter(|(_, queue)| queue.stalled().is_some())
    }

    /// Up to `most` of the reads that are due, the most overdue first. They count as under way until their results are heard.
    /// A working operator touches an object before any is due.
    pub fn start_inquests(&mut self, most: usize, stall_after: Duration, now: Instant) -> Vec<StallCheck> {
        let due =
            self.queues.iter_mut().filter_map(|(id, queue)| Some((queue.due_inquest(id, stall_after, now)?, queue)));
        let mut due: Vec<_> = due.collect();
        due.sort_by_key(|(_, queue)| queue.next_inquest);
        let mut started = Vec::new();
        for (stall_check, queue) in due.into_iter().take(most) {
            queue.is_being_read = true;
            started.push(stall_check);
        }
        started
    }

    /// Takes an inquest's result; `None` if its requests failed.
    pub fn record_result(
        &mut self,
        stall_check: &StallCheck,
        result: Option<(Generations, Option<StallCheckResult>)>,
        stall_after: Duration,
        now: Instant,
    ) {
        let Some(queue) = self.queues.get_mut(&stall_check.queue) else { return };
        queue.is_being_read = false;
        queue.next_inquest = now + pause(stall_after);
        let Some((generations, check_result)) = result else { return };
        let advanced = |(before, _): &(Generations, _)| {
            generations.iter().any(|(uid, seen)| before.get(uid).is_some_and(|was| seen > was))
        };
        if queue.baseline.as_ref().is_some_and(advanced) {
            queue.reset_timer(now);
        }
        // An excuse that came while we asked has cleared the baseline, and with it this verdict.
        let heard = stall_check.object.as_ref().zip(check_result).filter(|_| queue.baseline.is_some());
        match heard {
            Some(((name, _), StallCheckResult::Accepted)) => {
                (queue.confirmed, queue.next_inquest) = (Some(name.clone()), now + stall_after);
                queue.baseline = Some((generations, now));
            }
            Some(((name, _), _)) => {
                queue.confirmed.take_if(|confirmed| confirmed == name);
                queue.objects.entry(name.clone()).and_modify(|object| object.since = now);
            }
            None => queue.baseline = Some((generations, now)),
        }
    }
}

fn pause(stall_after: Duration) -> Duration {
    LONGEST_PAUSE.min(stall_after / 4)
}
