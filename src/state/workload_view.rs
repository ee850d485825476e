//! What the state knows that bears on the verdicts of workloads.

use std::time::Instant;

use super::{
    State,
    election::Leader,
    watches::{WatchId, WatchPhase},
};
use crate::workloads::store::View;

impl State {
    pub fn workload_view(&self, now: Instant) -> View<'_> {
        // What a watch has delivered counts for as long as it is open, and for `--grace` after it fails.
        let is_fresh = move |id: &WatchId| {
            let Some(watch) = self.watches.get(id) else { return false };
            let within_grace = watch.failing.as_ref().is_none_or(|failures| now < failures.since + self.policy.grace);
            matches!(watch.phase, WatchPhase::Open | WatchPhase::Failing) && within_grace
        };
        View {
            is_fresh: Box::new(is_fresh),
            is_unfiltered: self.config.selectors().next().is_none(),
            operator_is_down: !self.operator_is_up() || self.leader(now) == Leader::Nobody,
        }
    }
}
