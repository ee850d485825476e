//! How much a missing permission weighs, which can depend on other answers.

use std::collections::BTreeSet;

use super::{AccessDecision, NamespaceAccess};
use crate::spec::{plan::RequiredPermission, profile::Level};

pub struct EnabledFeatures<'a> {
    pub(super) names: BTreeSet<&'a str>,
}

impl EnabledFeatures<'_> {
    pub fn applies(&self, need: &RequiredPermission) -> bool {
        need.source.provided.as_deref().is_none_or(|feature| self.names.contains(feature))
    }

    /// What the lack of `need` would amount to, given the other answers.
    pub fn level(&self, need: &RequiredPermission, namespace_access: &NamespaceAccess) -> Level {
        let replaced = need.source.either.is_some()
            && namespace_access
                .needs()
                .any(|(other, verdict)| verdict == AccessDecision::Allowed && need.is_replaced_by(other));
        if replaced || !self.applies(need) { Level::Extra } else { need.level }
    }

    /// The weight of each check: the highest among the needs that share it.
    pub fn levels(&self, namespace_access: &NamespaceAccess) -> Vec<Level> {
        let mut levels = vec![Level::Extra; namespace_access.answers.len()];
        for (check, need) in &namespace_access.check_set.needs {
            levels[*check] = levels[*check].max(self.level(need, namespace_access));
        }
        levels
    }

    /// The refused needs that are worth a word, with their weight.
    pub fn refused<'a>(&self, namespace_access: &'a NamespaceAccess) -> Vec<(&'a RequiredPermission, Level)> {
        let refused = namespace_access.needs().filter(|(_, verdict)| *verdict == AccessDecision::Denied);
        let weighed = refused.map(|(need, _)| (need, self.level(need, namespace_access)));
        // An optional kind that is not installed has its own warning.
        weighed
            .filter(|(need, level)| *level == Level::Required || *level == Level::Optional && need.is_served())
            .collect()
    }
}
