//! Holds the stall timers at zero while the operator has a reason to leave an object alone.

use std::time::Instant;

use super::{State, access::EnabledFeatures, election::Leader, stalls::PendingId, watches::WatchPhase};
use crate::spec::profile::{Level, ReconcileMarker};

impl State {
    pub(super) fn hold_stall_timers(&mut self, now: Instant) {
        self.stalls.pending.retain(|id, _| self.watches.contains_key(&id.watch));
        let can_work = self.outage.is_none()
            && self.webhook.confirmed_fault().is_none()
            && self.operator_is_up()
            && self.leader(now) != Leader::Nobody;
        let leader_since = self.election.as_ref().map(|election| election.holder_since);

        let features = self.access.features();
        let mut reasons = Vec::new();
        for id in self.stalls.pending.keys() {
            reasons.push((self.lacks_permission_for(id, &features), can_work && self.should_reconcile(id, now)));
        }
        for (pending, (lacks_permission, is_expected)) in self.stalls.pending.values_mut().zip(reasons) {
            pending.lacked_permission |= lacks_permission;
            if lacks_permission || !is_expected {
                pending.reset_timer(now);
            } else if let Some(since) = leader_since {
                // A new leader gets the full time.
                pending.reset_timer_if_older(since);
            }
        }
    }

    /// Whether the operator lacks a required permission there, or the one with which it may write its marker.
    fn lacks_permission_for(&self, id: &PendingId, features: &EnabledFeatures) -> bool {
        let Some(namespace_access) = self.access.targets.get(&id.watch.target) else { return false };
        let spec = self.watches.get(&id.watch).and_then(|watch| watch.need.watch_spec());
        let marker_is_status = spec.is_some_and(|spec| spec.marker == Some(ReconcileMarker::Status));
        features.denied(namespace_access).iter().any(|(need, level)| {
            let writes_marker =
                need.source.either.is_some() || (marker_is_status && need.permission.subresource == "status");
            *level == Level::Required || (writes_marker && need.permission.kind() == id.watch.resource)
        })
    }

    /// Whether our view of these objects is fresh, and the operator surely has a controller that covers them.
    fn should_reconcile(&self, id: &PendingId, now: Instant) -> bool {
        let Some(watch) = self.watches.get(&id.watch) else { return false };
        let Some(spec) = watch.need.watch_spec() else { return false };
        let has_controller =
            watch.need.in_all_versions || self.stalls.kinds_with_controller.contains(&id.watch.resource);
        watch.phase == WatchPhase::Open
            && has_controller
            && self.config.disk.has(&spec.reconciled_when)
            && self.config.running.has(&spec.reconciled_when)
            && self.config.every_config_watches(&id.namespace, now)
    }
}
