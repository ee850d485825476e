//! How each observation changes the state.

use std::{collections::BTreeMap, time::Instant};

use super::{
    State,
    election::{Election, Lease},
    failure_streak::FailureStreak,
    observation::{Observation, SeenObject, Stale, WatchUpdate},
    operator_health::HealthResult,
    watches::{WantedWatch, WatchId, WatchPhase, WatchState},
};
use crate::{k8s::error::ApiError, spec::names::Target, workloads::store::WorkloadStore};

impl State {
    /// Records one observation. Returns whether it is urgent: the report should be renewed at once, or a task that
    /// waits for a change may have work. What is not urgent shows in the next routine report.
    pub fn apply(&mut self, observation: Observation, now: Instant) -> bool {
        match observation {
            Observation::Tick => {
                self.advance_timers(now);
                return false;
            }
            Observation::Reported(history) => {
                self.restarts.record_requests(history.restart_requests, now);
                let is_first_result = history.has_result() && !self.history.has_result();
                self.history = history;
                return is_first_result;
            }

            Observation::ApiAnswered => return self.outage.take().is_some(),
            Observation::ApiFailed(error) => FailureStreak::extend(&mut self.outage, error, now),
            Observation::Identity(identity) => self.identity = Some(identity),
            Observation::DiscoveryRead => return std::mem::take(&mut self.access.discovery_is_stale),
            Observation::Planned(plan) => self.access.set_plan(plan),
            Observation::ClusterRules(rules) => return self.access.set_cluster_rules(rules),
            Observation::Reviewed(target, reviewed) => self.access.record_review(target, reviewed),
            Observation::Confirmed { target, check, decision, message } => {
                return self.access.record_confirmation(target, check, decision, message, now);
            }
            Observation::ExistenceChecked(target, phase) => self.access.record_existence(target, phase, now),
            Observation::Stale(Stale::Everything) => self.access.mark_all_stale(),
            Observation::Stale(Stale::Permissions(target)) => self.access.mark_stale(target),
            Observation::Stale(Stale::Existence(target)) => self.access.mark_existence_stale(target),

            Observation::ConfigRead(parsed) => {
                let has_changed = self.config.update(parsed, now);
                self.access.plan_is_stale |= has_changed;
                return has_changed;
            }
            Observation::PortChecked { url, is_running_url, result } => {
                return self.record_port(url, is_running_url, result, now);
            }
            Observation::NoPort => {
                self.port.forget();
                return false;
            }
            Observation::LeaseRead(lease) => return self.record_lease(lease, now),
            Observation::LeaseSkipped => {
                self.election = None;
                self.lease_failing = None;
                return false;
            }

            Observation::WebhookSampled(sample) => self.record_webhook_sample(sample, now),
            Observation::CertificateRead(certificate) => self.webhook.certificate = Some(certificate),

            Observation::WatchesPlanned(wanted) => self.set_watches(wanted),
            Observation::Watch(id, update) => return self.record_watch(id, update, now),
            Observation::RbacWatch(kind, update) => {
                self.rbac_watches.record(kind, update);
                return false;
            }

            Observation::EvidenceRead(due, source, evidence) => {
                return self.update_workloads(|workloads| workloads.record_evidence(due, source, evidence));
            }
            Observation::WriteStarted(write) => {
                return self.update_workloads(|workloads| workloads.record_write_started(write));
            }
            Observation::WriteEnded(write, result) => {
                return self.update_workloads(|workloads| workloads.record_write_ended(write, result));
            }

            Observation::StallCheckStarted(id) => self.stalls.record_check_started(id, self.policy.stall_after, now),
            Observation::StallChecked(check, result) => {
                self.stalls.record_result(check, result, self.policy.stall_after, now);
            }
        }
        true
    }

    /// No probe depends on workloads, so this is never urgent.
    fn update_workloads(&mut self, update: impl FnOnce(&mut WorkloadStore)) -> bool {
        self.workloads.as_mut().map(update);
        false
    }

    /// The order matters: a failed start holds the stall timers, and the restart history reads both.
    fn advance_timers(&mut self, now: Instant) {
        self.check_operator_start(now);
        self.hold_stall_timers(now);
        self.update_restart_history(now);
        self.update_access_at_start();
        self.update_features_at_start();
        self.waiting.forget_old_changes(now);
    }

    fn record_port(&mut self, url: String, is_running_url: bool, result: HealthResult, now: Instant) -> bool {
        let before = (self.port.is_up(), self.port.is_down());
        let running_url = is_running_url.then(|| url.clone());
        if result != HealthResult::Closed {
            self.config.confirmed_health_url = Some(url);
        }
        // A port that the running operator does not have can only open after a restart.
        let has_restarted = if is_running_url { self.port.record(result, now) } else { result == HealthResult::Up };
        if has_restarted {
            self.reset_features_at_start();
        }
        let has_new_settings = has_restarted && self.config.record_restart();
        if has_new_settings {
            self.election = None;
            self.access.plan_is_stale = true;
        }
        if self.config.running.health_url != running_url {
            self.port.forget();
        }
        has_new_settings || before != (self.port.is_up(), self.port.is_down())
    }

    fn record_lease(&mut self, lease: Result<Lease, ApiError>, now: Instant) -> bool {
        match lease {
            Ok(lease) => {
                self.lease_failing = None;
                Election::record(&mut self.election, lease, now);
                false
            }
            Err(mut error) => {
                // Only a review may call something denied, so a 403 has the namespace reviewed.
                if error.is(403) {
                    error = ApiError::new("the API server would not return it");
                    if let (None, Some(plan)) = (&self.lease_failing, &self.access.plan) {
                        self.access.mark_stale(&Target::In(plan.lease_namespace.clone()));
                    }
                }
                FailureStreak::extend(&mut self.lease_failing, error, now);
                true
            }
        }
    }

    fn set_watches(&mut self, wanted: &BTreeMap<WatchId, WantedWatch>) {
        self.watches.retain(|id, _| wanted.contains_key(id));
        let is_possible = |id: &WatchId| wanted.get(id).is_some_and(|watch| watch.possible);
        self.objects.retain(is_possible);
        self.waiting.retain(is_possible);
        if let Some(workloads) = &mut self.workloads {
            workloads.retain(&|id| wanted.contains_key(id));
        }
        for (id, wanted) in wanted {
            let watch = self.watches.entry(id.clone()).or_insert_with(|| WatchState::new(wanted.need.clone()));
            watch.need = wanted.need.clone();
        }
    }

    /// Only a change of the watch's phase is urgent. Objects can come by the thousand.
    fn record_watch(&mut self, id: &WatchId, update: WatchUpdate, now: Instant) -> bool {
        let phase_before = self.watches.get(id).map(|watch| watch.phase);
        match (update, self.watches.get_mut(id)) {
            (WatchUpdate::Started, Some(watch)) => watch.record_started(),
            (WatchUpdate::Stopped, Some(watch)) => watch.record_stopped(),
            (WatchUpdate::Alive, Some(watch)) => watch.record_alive(now),
            (WatchUpdate::Failed(mut error), Some(watch)) => {
                // Only a review may call something denied, and only discovery may call a kind gone.
                if error.is(403) {
                    error.message = "the API server would not start the watch".into();
                }
                if watch.phase != WatchPhase::Failing && (error.is(403) || error.is(404)) {
                    self.access.mark_stale(&id.target);
                    self.access.discovery_is_stale |= error.is(404);
                }
                watch.record_failure(error, now);
            }
            (WatchUpdate::Listing { checks_objects }, _) => self.begin_list(id, checks_objects),
            (WatchUpdate::Listed, _) => self.end_list(id),
            (WatchUpdate::Object(object), _) => self.record_object(id, object, now),
            (_, None) => {}
        }
        self.watches.get(id).map(|watch| watch.phase) != phase_before
    }

    fn begin_list(&mut self, id: &WatchId, checks_objects: bool) {
        self.stalls.begin_list(id);
        self.waiting.begin_list(id);
        if checks_objects {
            self.objects.begin_list(id);
        }
        if let Some(workloads) = self.workloads.as_mut().filter(|workloads| workloads.watches_resource(&id.resource)) {
            workloads.begin_list(id);
        }
    }

    fn end_list(&mut self, id: &WatchId) {
        let was_interrupted = self.watches.get_mut(id).is_some_and(|watch| std::mem::take(&mut watch.was_interrupted));
        self.stalls.end_list(id, was_interrupted);
        self.waiting.end_list(id);
        self.objects.end_list(id);
        if let Some(workloads) = self.workloads.as_mut().filter(|workloads| workloads.watches_resource(&id.resource)) {
            workloads.end_list(id);
        }
    }

    fn record_object(&mut self, id: &WatchId, object: SeenObject, now: Instant) {
        if !object.is_gone {
            self.record_webhook_object(id, &object.namespace);
        }
        self.objects.record(id, object.namespace, object.name, object.unreadable_field);
        if let (Some(workloads), Some(json)) = (&mut self.workloads, object.workload_json) {
            workloads.record(id, json, object.is_gone);
        }
        if let Some(event) = object.reconcile {
            self.stalls.record_object(id, event, now);
        }
        if let Some(event) = object.progress {
            self.waiting.record(id, event, || self.access.last_rules_review(&id.target), now);
        }
    }
}
