//! What the operator was seen to start without.
//!
//! With no version given, some permissions are needed at start by some versions only. A start that succeeded without
//! one, while we were looking, proves that this operator does not need it.

use std::collections::BTreeSet;

use super::State;
use crate::spec::plan::RequiredPermission;

#[derive(Default)]
pub struct AccessAtOperatorStart {
    /// Reviews failed while the operator started, so we do not know what it had then.
    missed: bool,
    /// Kinds that only some versions watch, and that have been available at some time since that start.
    available: BTreeSet<String>,
    /// The revision of the access state that `available` reflects.
    revision: u64,
}

impl State {
    pub(super) fn update_access_at_start(&mut self) {
        let start = &mut self.access_at_start;
        if self.port.is_closed() {
            *start = AccessAtOperatorStart::default();
        }
        if self.outage.is_some() && (self.port.is_closed() || !self.access.is_reviewed()) {
            start.missed = true;
        }
        if start.revision == self.access.revision {
            return;
        }
        start.revision = self.access.revision;
        for (need, decision) in self.access.groups().iter().flat_map(|group| group.namespace_access.needs()) {
            if !need.in_all_versions && need.source.startup && decision.satisfies(need) {
                start.available.insert(need.permission.kind());
            }
        }
    }

    /// Whether the running operator was seen to start without `need`.
    pub fn operator_started_without(&self, need: &RequiredPermission) -> bool {
        let saw_whole_start = self.port.saw_start && !self.access_at_start.missed && self.port.up_since.is_some();
        // A feature that was off when it started proves nothing.
        let would_have_tried = self.config.running.has(&need.source.when) && need.source.provided.is_none();
        !need.in_all_versions
            && saw_whole_start
            && would_have_tried
            && !self.access_at_start.available.contains(&need.permission.kind())
    }
}
