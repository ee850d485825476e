//! How much a missing permission weighs, which can depend on other answers.

use std::collections::BTreeSet;

use super::{Standing, Verdict};
use crate::requirements::{plan::Need, profile::Level};

pub struct Scales<'a> {
    pub(super) features: BTreeSet<&'a str>,
}

impl Scales<'_> {
    pub fn applies(&self, need: &Need) -> bool {
        need.source.provided.as_deref().is_none_or(|feature| self.features.contains(feature))
    }

    /// What the lack of `need` would amount to, given the other answers.
    pub fn level(&self, need: &Need, standing: &Standing) -> Level {
        let replaced = need.source.either.is_some()
            && standing.needs().any(|(other, verdict)| verdict == Verdict::Allowed && need.is_replaced_by(other));
        if replaced || !self.applies(need) { Level::Extra } else { need.level }
    }

    /// The weight of each check: the highest among the needs that share it.
    pub fn levels(&self, standing: &Standing) -> Vec<Level> {
        let mut levels = vec![Level::Extra; standing.answers.len()];
        for (check, need) in &standing.demand.needs {
            levels[*check] = levels[*check].max(self.level(need, standing));
        }
        levels
    }

    /// The refused needs that are worth a word, with their weight.
    pub fn refused<'a>(&self, standing: &'a Standing) -> Vec<(&'a Need, Level)> {
        let refused = standing.needs().filter(|(_, verdict)| *verdict == Verdict::Denied);
        let weighed = refused.map(|(need, _)| (need, self.level(need, standing)));
        // An optional kind that is not installed has its own warning.
        weighed
            .filter(|(need, level)| *level == Level::Required || *level == Level::Optional && need.is_served())
            .collect()
    }
}
