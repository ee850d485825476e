//! The features that the running operator left off, because what it tries at start did not work then.
//!
//! Granting that permission or installing that CRD changes nothing until the operator restarts. As with its config, we
//! take it that the operator found what we did when we started, or when its port last opened.

use std::collections::BTreeSet;

use super::{State, access::AccessDecision};
use crate::spec::{names::Target, plan::RequiredPermission};

#[derive(Default)]
pub enum FeaturesAtStart {
    /// The operator is starting, or the answers are not yet as new as its start.
    #[default]
    Unknown,
    /// These features are off.
    Off(BTreeSet<String>),
}

impl State {
    /// The operator is starting, or has just started. In that case, answers from before its start are asked for again.
    pub(super) fn reset_features_at_start(&mut self) {
        self.features_at_start = FeaturesAtStart::Unknown;
        if self.port.is_closed() || self.access.tried_at_start().next().is_none() {
            return;
        }
        let own = self.access.plan.as_ref().map(|plan| Target::In(plan.operator_namespace.clone()));
        for target in own.into_iter().chain([Target::Cluster]) {
            self.access.mark_stale(&target);
        }
        self.access.discovery_is_stale = true;
    }

    pub(super) fn update_features_at_start(&mut self) {
        let is_known = matches!(self.features_at_start, FeaturesAtStart::Off(_));
        if is_known || self.port.is_closed() || self.access.has_stale_answers() {
            return;
        }
        let features = self.access.features();
        let failed = self
            .access
            .tried_at_start()
            .filter(|(need, decision)| *decision == AccessDecision::Denied || !need.is_served());
        let off = failed.filter_map(|(need, _)| need.source.decides.clone()).filter(|name| !features.is_on(name));
        self.features_at_start = FeaturesAtStart::Off(off.collect());
    }

    /// What the running operator tried in vain at start, and would now get. A feature that its config does not want is
    /// left out.
    pub fn available_since_start(&self) -> Vec<&RequiredPermission> {
        let FeaturesAtStart::Off(off) = &self.features_at_start else { return Vec::new() };
        let is_late = |(need, decision): &(&RequiredPermission, AccessDecision)| {
            need.source.decides.as_ref().is_some_and(|name| off.contains(name)) && decision.satisfies(need)
        };
        let late = self.access.tried_at_start().filter(is_late);
        late.map(|(need, _)| need).filter(|need| self.access.is_wanted_at_start(&need.permission)).collect()
    }
}
