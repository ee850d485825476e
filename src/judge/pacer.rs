//! Spends the steady-state budget: one review a tick, whatever the number of namespaces.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::ledger::{Ledger, Presence, Standing};
use crate::requirements::names::Place;

/// However many visits are due, confirmations get one tick in this many.
const CONFIRMATION_SHARE: usize = 5;
/// A namespace that exists is looked for again after this many rounds, since that can take a dry-run write.
const ROUNDS_BETWEEN_LOOKS: u32 = 6;

#[derive(Debug, PartialEq, Eq)]
pub enum Review {
    /// A rules review, to notice change.
    Visit(Place),
    /// An access review of one check that the rules cannot vouch for.
    Confirm(Place, usize),
}

pub struct Pacer {
    interval: Duration,
    tick: Duration,
    ticks: usize,
    confirmations: usize,
    /// Which doubtful check of which place is next.
    cursor: (usize, usize),
    /// Visits owed, in units of `1 / interval`, so that fractions carry over.
    credit: Duration,
}

impl Pacer {
    pub fn new(interval: Duration, tick: Duration) -> Self {
        Self { interval, tick, ticks: 0, confirmations: 0, cursor: (0, 0), credit: Duration::ZERO }
    }

    /// This tick's review, if any is due.
    pub fn review(&mut self, ledger: &Ledger, now: Instant) -> Option<Review> {
        let visited = ledger.visited();
        self.ticks += 1;
        self.credit = (self.credit + self.ticks_for(visited.len())).min(2 * self.interval);

        if self.credit < self.interval || self.ticks.is_multiple_of(CONFIRMATION_SHARE) {
            let confirmation = self.confirmation(ledger);
            if confirmation.is_some() || self.credit < self.interval {
                return confirmation;
            }
        }
        self.credit -= self.interval;
        // Namespaces that lean on cluster-wide grants have no visits of their own, so the cluster jumps the queue.
        let leaned_on = visited.len() < ledger.places.len();
        let overdue =
            |standing: &Standing| standing.reviewed.is_none_or(|at| at + self.interval <= now + self.tick / 2);
        let urgent = |place: &Place, standing| {
            *place == Place::Cluster && leaned_on && overdue(standing) && self.ticks.is_multiple_of(2)
        };
        let next = visited.into_iter().min_by_key(|(place, standing)| (!urgent(place, standing), standing.reviewed));
        next.map(|(place, _)| Review::Visit(place.clone()))
    }

    /// A namespace whose existence is due to be checked again, other than those whose check is `under_way`.
    pub fn look(&self, ledger: &Ledger, under_way: &BTreeSet<Place>, now: Instant) -> Option<Place> {
        let round = self.interval.max(self.ticks_for(ledger.places.len()));
        let idle = ledger.places.iter().filter(|(place, _)| !under_way.contains(place));
        let due = idle.filter_map(|(place, standing)| {
            let rounds = if standing.presence == Presence::Missing { 1 } else { ROUNDS_BETWEEN_LOOKS };
            Some((standing.located? + round * rounds, place))
        });
        due.min().filter(|(at, _)| *at <= now).map(|(_, place)| place.clone())
    }

    fn ticks_for(&self, places: usize) -> Duration {
        self.tick.saturating_mul(u32::try_from(places).unwrap_or(u32::MAX))
    }

    /// Gives every other turn to what is failing now.
    fn confirmation(&mut self, ledger: &Ledger) -> Option<Review> {
        self.confirmations += 1;
        let failing = ledger
            .places
            .iter()
            .flat_map(|(place, standing)| standing.failing_in_doubt().map(move |check| (place, check)));
        let urgent = self
            .confirmations
            .is_multiple_of(2)
            .then(|| failing.clone().nth((self.confirmations / 2).checked_rem(failing.count())?));
        let (place, check) = urgent.flatten().or_else(|| self.next_in_doubt(ledger))?;
        Some(Review::Confirm(place.clone(), check))
    }

    /// Goes across the namespaces before it goes down one, so that a refusal of a whole namespace is seen soon.
    fn next_in_doubt<'a>(&mut self, ledger: &'a Ledger) -> Option<(&'a Place, usize)> {
        let (row, column) = self.cursor;
        let found = [(row, column), (row + 1, 0), (0, 0)].into_iter().find_map(|(row, first)| {
            let mut places = ledger.places.iter().enumerate().skip(first);
            places.find_map(|(column, (place, standing))| {
                Some(((row, column + 1), (place, standing.doubtful().nth(row)?)))
            })
        });
        let (cursor, next) = found?;
        self.cursor = cursor;
        Some(next)
    }
}
