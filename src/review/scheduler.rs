//! Spends the steady-state budget: one review a tick, whatever the number of namespaces.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use crate::{
    spec::names::Target,
    state::access::{AccessState, NamespaceAccess, NamespacePhase},
};

/// However many visits are due, confirmations get one tick in this many.
const CONFIRMATION_SHARE: usize = 5;
/// A namespace that exists is looked for again after this many rounds, since that can take a dry-run write.
const ROUNDS_BETWEEN_LOOKS: u32 = 6;

#[derive(Debug, PartialEq, Eq)]
pub enum Review {
    /// A rules review, to notice change.
    Visit(Target),
    /// An access review of one check that the rules cannot vouch for.
    Confirm(Target, usize),
}

pub struct ReviewScheduler {
    interval: Duration,
    tick: Duration,
    ticks: usize,
    confirmations: usize,
    /// Which doubtful check of which place is next.
    cursor: (usize, usize),
    /// Visits owed, in units of `1 / interval`, so that fractions carry over.
    credit: Duration,
}

impl ReviewScheduler {
    pub fn new(interval: Duration, tick: Duration) -> Self {
        Self { interval, tick, ticks: 0, confirmations: 0, cursor: (0, 0), credit: Duration::ZERO }
    }

    /// This tick's review, if any is due.
    pub fn review(&mut self, access: &AccessState, now: Instant) -> Option<Review> {
        let visited = access.visited();
        self.ticks += 1;
        self.credit = (self.credit + self.ticks_for(visited.len())).min(2 * self.interval);

        if self.credit < self.interval || self.ticks.is_multiple_of(CONFIRMATION_SHARE) {
            let confirmation = self.confirmation(access);
            if confirmation.is_some() || self.credit < self.interval {
                return confirmation;
            }
        }
        self.credit -= self.interval;
        // Namespaces that lean on cluster-wide grants have no visits of their own, so the cluster jumps the queue.
        let leaned_on = visited.len() < access.targets.len();
        let overdue = |namespace_access: &NamespaceAccess| {
            namespace_access.reviewed.is_none_or(|at| at + self.interval <= now + self.tick / 2)
        };
        let urgent = |target: &Target, namespace_access| {
            *target == Target::Cluster && leaned_on && overdue(namespace_access) && self.ticks.is_multiple_of(2)
        };
        let next = visited
            .into_iter()
            .min_by_key(|(target, namespace_access)| (!urgent(target, namespace_access), namespace_access.reviewed));
        next.map(|(target, _)| Review::Visit(target.clone()))
    }

    /// A namespace whose existence is due to be checked again, other than those whose check is `under_way`.
    pub fn look(&self, access: &AccessState, under_way: &BTreeSet<Target>, now: Instant) -> Option<Target> {
        let round = self.interval.max(self.ticks_for(access.targets.len()));
        let idle = access.targets.iter().filter(|(target, _)| !under_way.contains(target));
        let due = idle.filter_map(|(target, namespace_access)| {
            let rounds = if namespace_access.presence == NamespacePhase::Missing { 1 } else { ROUNDS_BETWEEN_LOOKS };
            Some((namespace_access.existence_checked_at? + round * rounds, target))
        });
        due.min().filter(|(at, _)| *at <= now).map(|(_, target)| target.clone())
    }

    fn ticks_for(&self, targets: usize) -> Duration {
        self.tick.saturating_mul(u32::try_from(targets).unwrap_or(u32::MAX))
    }

    /// Gives every other turn to what is failing now.
    fn confirmation(&mut self, access: &AccessState) -> Option<Review> {
        self.confirmations += 1;
        let failing = access.targets.iter().flat_map(|(target, namespace_access)| {
            namespace_access.failing_in_doubt().map(move |check| (target, check))
        });
        let urgent = self
            .confirmations
            .is_multiple_of(2)
            .then(|| failing.clone().nth((self.confirmations / 2).checked_rem(failing.count())?));
        let (target, check) = urgent.flatten().or_else(|| self.next_in_doubt(access))?;
        Some(Review::Confirm(target.clone(), check))
    }

    /// Goes across the namespaces before it goes down one, so that a refusal of a whole namespace is seen soon.
    fn next_in_doubt<'a>(&mut self, access: &'a AccessState) -> Option<(&'a Target, usize)> {
        let (row, column) = self.cursor;
        let found = [(row, column), (row + 1, 0), (0, 0)].into_iter().find_map(|(row, first)| {
            let mut targets = access.targets.iter().enumerate().skip(first);
            targets.find_map(|(column, (target, namespace_access))| {
                Some(((row, column + 1), (target, namespace_access.needs_confirmation().nth(row)?)))
            })
        });
        let (cursor, next) = found?;
        self.cursor = cursor;
        Some(next)
    }
}
