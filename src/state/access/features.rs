//! How much a missing permission matters, which depends on the features that the operator turns on.
//!
//! An operator can try a request at start, and use a feature only if that works. The profile marks such a request with
//! `decides`, and what the feature needs with `provided`.

use std::collections::BTreeSet;

use super::{AccessDecision, NamespaceAccess};
use crate::spec::{plan::RequiredPermission, profile::Level};

pub struct EnabledFeatures<'a> {
    pub(super) names: BTreeSet<&'a str>,
}

impl EnabledFeatures<'_> {
    pub fn is_on(&self, feature: &str) -> bool {
        self.names.contains(feature)
    }

    /// False for a need of a feature that is off.
    pub fn applies(&self, need: &RequiredPermission) -> bool {
        need.source.provided.as_deref().is_none_or(|feature| self.is_on(feature))
    }

    /// The level of `need`, given the other answers. It is `Extra` if its feature is off or an alternative is allowed.
    pub fn level(&self, need: &RequiredPermission, namespace_access: &NamespaceAccess) -> Level {
        let is_allowed_alternative =
            |(other, decision)| decision == AccessDecision::Allowed && need.is_replaced_by(other);
        let is_replaced = need.source.either.is_some() && namespace_access.needs().any(is_allowed_alternative);
        if is_replaced || !self.applies(need) { Level::Extra } else { need.level }
    }

    /// The level of each check: the highest among the needs that share it.
    pub fn levels(&self, namespace_access: &NamespaceAccess) -> Vec<Level> {
        let mut levels = vec![Level::Extra; namespace_access.answers.len()];
        for (check, need) in &namespace_access.check_set.needs {
            levels[*check] = levels[*check].max(self.level(need, namespace_access));
        }
        levels
    }

    /// The denied needs that are worth a finding, with their levels.
    pub fn denied<'a>(&self, namespace_access: &'a NamespaceAccess) -> Vec<(&'a RequiredPermission, Level)> {
        let mut denied = Vec::new();
        for (need, _) in namespace_access.needs().filter(|(_, decision)| *decision == AccessDecision::Denied) {
            let level = self.level(need, namespace_access);
            // An optional kind that is not installed has its own warning.
            if level == Level::Required || (level == Level::Optional && need.is_served()) {
                denied.push((need, level));
            }
        }
        denied
    }
}
