//! Chooses the routine reviews: at most one a tick, whatever the number of namespaces.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::priority::PriorityReviews;
use crate::{
    spec::names::Target,
    state::{
        access::{AccessState, NamespaceAccess, NamespacePhase},
        waiting::WaitingObjects,
    },
};

/// However many rules reviews are due, confirmations get one tick in this many.
const CONFIRMATION_SHARE: usize = 5;
/// A namespace that exists is checked again only after this many rounds, since that can take a dry-run write.
const ROUNDS_BETWEEN_EXISTENCE_CHECKS: u32 = 6;

#[derive(Debug, PartialEq, Eq)]
pub enum Review {
    /// A rules review, to notice change.
    Rules(Target),
    /// An access review of one check, by its index, whose answer could change without a trace in the rules.
    Confirm(Target, usize),
}

pub struct ReviewScheduler {
    /// How often each target should be reviewed.
    interval: Duration,
    /// The time between two reviews.
    tick: Duration,
    priority: PriorityReviews,
    /// The ticks that priority reviews have left to the round.
    ticks: usize,
    confirmations: usize,
    /// The next confirmation is for this one of a target's checks that need one...
    next_check: usize,
    /// ...in the target at this position, or a later one.
    next_target: usize,
    /// The rules reviews that are due, each worth one `interval`, so that fractions carry over.
    credit: Duration,
}

impl ReviewScheduler {
    pub fn new(interval: Duration, tick: Duration) -> Self {
        Self {
            interval,
            tick,
            priority: PriorityReviews::default(),
            ticks: 0,
            confirmations: 0,
            next_check: 0,
            next_target: 0,
            credit: Duration::ZERO,
        }
    }

    /// This tick's review, if any is due.
    ///
    /// A target where an object waits goes first. Other rules reviews go round, to the target whose last one is oldest.
    /// Confirmations get the ticks that are left over, and their fixed share of the round.
    pub fn next_review(&mut self, access: &AccessState, waiting: &WaitingObjects, now: Instant) -> Option<Review> {
        let targets = access.needing_rules_review();
        self.credit = (self.credit + self.time_for(targets.len())).min(2 * self.interval);
        if let Some(target) = self.priority.next(&targets, waiting, now) {
            return Some(Review::Rules(target));
        }
        self.ticks += 1;

        if self.credit < self.interval {
            return self.next_confirmation(access);
        }
        if self.ticks.is_multiple_of(CONFIRMATION_SHARE)
            && let Some(confirmation) = self.next_confirmation(access)
        {
            return Some(confirmation);
        }
        self.credit -= self.interval;

        // Namespaces that cluster-wide grants cover have no reviews of their own, so the cluster may go first.
        let cluster_may_go_first = targets.len() < access.targets.len() && self.ticks.is_multiple_of(2);
        let is_due =
            |known: &NamespaceAccess| known.reviewed_at.is_none_or(|at| at + self.interval <= now + self.tick / 2);
        let next = targets.into_iter().min_by_key(|(target, known)| {
            let goes_first = cluster_may_go_first && **target == Target::Cluster && is_due(known);
            (!goes_first, known.reviewed_at)
        });
        next.map(|(target, _)| Review::Rules(target.clone()))
    }

    /// A namespace whose existence is due to be checked again, other than those `in_progress`.
    pub fn next_existence_check(
        &self,
        access: &AccessState,
        in_progress: &BTreeSet<Target>,
        now: Instant,
    ) -> Option<Target> {
        let round = self.interval.max(self.time_for(access.targets.len()));
        let idle = access.targets.iter().filter(|(target, _)| !in_progress.contains(target));
        let due_times = idle.filter_map(|(target, known)| {
            let rounds = if known.phase == NamespacePhase::Missing { 1 } else { ROUNDS_BETWEEN_EXISTENCE_CHECKS };
            Some((known.existence_checked_at? + round * rounds, target))
        });
        let (due_at, target) = due_times.min()?;
        (due_at <= now).then(|| target.clone())
    }

    /// How long it takes to review this many targets.
    fn time_for(&self, targets: usize) -> Duration {
        self.tick.saturating_mul(u32::try_from(targets).unwrap_or(u32::MAX))
    }

    /// Every other confirmation is for a check that is failing now, so that a repair is seen soon.
    fn next_confirmation(&mut self, access: &AccessState) -> Option<Review> {
        self.confirmations += 1;
        let failing = if self.confirmations.is_multiple_of(2) { self.next_failing(access) } else { None };
        let (target, check) = failing.or_else(|| self.next_in_turn(access))?;
        Some(Review::Confirm(target.clone(), check))
    }

    fn next_failing<'a>(&self, access: &'a AccessState) -> Option<(&'a Target, usize)> {
        let mut failing = access
            .targets
            .iter()
            .flat_map(|(target, known)| known.unconfirmed_required_denials().map(move |check| (target, check)));
        let position = (self.confirmations / 2).checked_rem(failing.clone().count())?;
        failing.nth(position)
    }

    /// Takes one check of every target before the next of any, so that the loss of a whole namespace is seen soon.
    fn next_in_turn<'a>(&mut self, access: &'a AccessState) -> Option<(&'a Target, usize)> {
        for (nth_check, first_target) in [(self.next_check, self.next_target), (self.next_check + 1, 0), (0, 0)] {
            for (position, (target, known)) in access.targets.iter().enumerate().skip(first_target) {
                if let Some(check) = known.needs_confirmation().nth(nth_check) {
                    self.next_check = nth_check;
                    self.next_target = position + 1;
                    return Some((target, check));
                }
            }
        }
        None
    }
}
