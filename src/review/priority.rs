//! Chooses the reviews that go ahead of the round: those of namespaces where an object waits for the operator, and
//! of denied ones, whose repair somebody is waiting to see.
//!
//! Three rules keep one tenant's churn from costing the others:
//!
//! 1. Priority reviews take every other tick at most, so the round goes on.
//! 2. A target has one at most every [`BETWEEN_REVIEWS`].
//! 3. Among equally urgent targets, the one that has gone longest without a priority review is next.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::{
    spec::names::Target,
    state::{
        access::NamespaceAccess,
        waiting::{Progress, WaitingObject, WaitingObjects},
    },
};

/// A little under 5 s, so that the fifth tick after a review is not missed by the time that the review took.
const BETWEEN_REVIEWS: Duration = Duration::from_millis(4500);
/// The same for a denied target, under 10 s. A denial can last for days, so it takes less of the rate.
const BETWEEN_REVIEWS_OF_DENIED: Duration = Duration::from_millis(9500);
/// However many new changes there are, objects that still wait get one priority review in this many.
const REPEAT_SHARE: usize = 4;

/// Why a target is due, the most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// An object has changed, and there has been no review since.
    Changed,
    /// A recent change still waits. The permission may have gone after the last review.
    StillWaiting,
    /// A required permission is denied, so the pod may be unready until we see the repair.
    Denied,
    /// A list has found an object waiting. It can find thousands, most of them old, so these come last.
    Listed,
}

impl Urgency {
    fn of(object: &WaitingObject, reviewed_at: Option<Instant>, now: Instant) -> Option<Self> {
        let is_covered = object.is_covered_by(reviewed_at);
        let is_worth_repeating = object.is_recent(now) && object.progress != Progress::Unknown;
        if !object.is_overdue(now) || (is_covered && !is_worth_repeating) {
            None
        } else if object.is_from_list {
            object.is_recent(now).then_some(Self::Listed)
        } else {
            Some(if is_covered { Self::StillWaiting } else { Self::Changed })
        }
    }
}

#[derive(Default)]
pub(super) struct PriorityReviews {
    took_last_tick: bool,
    /// The priority reviews since the last one for an object that still waits.
    since_last_repeat: usize,
    last_chosen: BTreeMap<Target, Instant>,
}

impl PriorityReviews {
    /// The target to review at this tick, if any. `targets` are those that take a rules review of their own, sorted.
    pub(super) fn next(
        &mut self,
        targets: &[(&Target, &NamespaceAccess)],
        waiting: &WaitingObjects,
        now: Instant,
    ) -> Option<Target> {
        if std::mem::take(&mut self.took_last_tick) {
            return None;
        }
        let find = |target: &Target| targets.binary_search_by_key(&target, |(known, _)| known).ok();
        let is_turn_of_repeats = self.since_last_repeat + 1 >= REPEAT_SHARE;
        let due = waiting.iter().filter_map(|(watch, objects)| {
            // A namespace that cluster-wide grants cover is reviewed by reviewing those.
            let (target, known) = targets[find(&watch.target).or_else(|| find(&Target::Cluster))?];
            if known.reviewed_at.is_some_and(|at| now < at + BETWEEN_REVIEWS) {
                return None;
            }
            let ranks = objects.filter_map(|object| {
                let urgency = Urgency::of(object, known.reviewed_at, now)?;
                let goes_first = is_turn_of_repeats && urgency == Urgency::StillWaiting;
                Some((Reverse(goes_first), urgency, object.since))
            });
            let (turn, urgency, since) = ranks.min()?;
            // The newest goes first at a tie, so that a change does not queue behind a flood that came before it.
            Some((turn, urgency, self.last_chosen.get(target), Reverse(since), target))
        });
        let denied = targets.iter().filter_map(|&(target, known)| {
            let reviewed_at = known.reviewed_at.filter(|at| now >= *at + BETWEEN_REVIEWS_OF_DENIED)?;
            let rank = (Reverse(false), Urgency::Denied, self.last_chosen.get(target), Reverse(reviewed_at), target);
            known.has_required_denial().then_some(rank)
        });
        let (_, urgency, .., target) = due.chain(denied).min()?;
        self.took_last_tick = true;
        self.since_last_repeat = if urgency == Urgency::StillWaiting { 0 } else { self.since_last_repeat + 1 };
        self.last_chosen.retain(|target, _| find(target).is_some());
        self.last_chosen.insert(target.clone(), now);
        Some(target.clone())
    }
}

#[cfg(test)]
mod tests;
