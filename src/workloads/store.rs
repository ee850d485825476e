//! The sidecar's store of watched resources. It keeps no error text, so none can leave through the port.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Cause, KindRole, Verdict, Workload, WorkloadRules,
    time::now,
    tracking::{DeploymentIndex, TrackedResource},
};
use crate::{index::Index, input::RawObject, state::watches::WatchId};

/// The resources of one operator, as its watches have delivered them. No probe depends on their verdicts.
pub struct WorkloadStore {
    rules: &'static dyn WorkloadRules,
    /// Each watch's resources, by `NAMESPACE/NAME`.
    watches: BTreeMap<WatchId, Index<Box<str>, TrackedResource>>,
    deadline: Duration,
}

impl WorkloadStore {
    /// An empty store. `deadline` is how long a resource may be in progress.
    pub fn new(rules: &'static dyn WorkloadRules, deadline: Duration) -> Self {
        Self { rules, watches: BTreeMap::new(), deadline }
    }

    /// The watch that delivers the deployments which the resources of `watch` may depend on.
    fn deployment_watch(&self, watch: &WatchId) -> Option<WatchId> {
        let kind = self.rules.kinds().iter().find(|kind| kind.role == KindRole::Deployment)?;
        Some(WatchId { target: watch.target.clone(), resource: kind.resource() })
    }

    /// Whether it wants the objects of `resource`, which is `PLURAL.GROUP`.
    pub fn watches_resource(&self, resource: &str) -> bool {
        self.rules.kinds().iter().any(|kind| kind.resource() == resource)
    }

    pub fn begin_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().begin_list();
    }

    /// Drops the resources that the list did not bring.
    pub fn end_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().end_list();
    }

    /// Records one object of a list or of a watch event.
    pub fn record(&mut self, watch: &WatchId, json: &str, deleted: bool) {
        let Some(resources) = self.watches.get_mut(watch) else { return };
        let Some(mut resource) = self.rules.read(&RawObject::json(json, "")) else { return };
        resource.forget_error_text();
        let id = resource.id();
        let key = format!("{}/{}", id.namespace, id.name).into_boxed_str();
        let earlier = resources.remove(&key);
        if !deleted && !resource.is_canary() {
            resources.insert(key, TrackedResource::new(resource, earlier.as_ref(), self.deadline, now()));
        }
    }

    /// Drops the resources of every watch for which `keep` is false.
    pub fn retain(&mut self, keep: &dyn Fn(&WatchId) -> bool) {
        self.watches.retain(|watch, _| keep(watch));
    }

    /// Judges every resource now. The messages hold no text from the objects.
    /// `unfiltered` says that no label selector hides any object.
    pub fn verdicts(&self, is_fresh: &dyn Fn(&WatchId) -> bool, unfiltered: bool) -> Vec<Workload> {
        let fresh_watches = self.watches.iter().filter(|(watch, _)| is_fresh(watch));
        let fresh_resources = fresh_watches.flat_map(|(_, resources)| resources.iter().map(|(_, tracked)| tracked));
        let deployments = DeploymentIndex::new(fresh_resources, self.deadline, now());

        let mut workloads = Vec::new();
        for (watch, resources) in &self.watches {
            let watch_is_fresh = is_fresh(watch);
            let is_complete = unfiltered && self.deployment_watch(watch).is_some_and(|watch| is_fresh(&watch));
            for (_, tracked) in resources.iter() {
                let mut workload = Workload::new(tracked.id(), &deployments.judge(tracked, is_complete));
                if !watch_is_fresh {
                    workload.verdict = Verdict::Unknown;
                    workload.cause = Cause::None;
                    workload.message = "its watch is not open".into();
                }
                workloads.push(workload);
            }
        }
        workloads
    }
}
