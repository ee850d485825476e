//! The sidecar's store of watched resources. It keeps no error text, so none can leave through the port.

mod writes;

use std::{collections::BTreeMap, time::Duration};

pub use self::writes::{Write, WriteCounts};
use super::{
    Cause, KindRole, ResourceId, Verdict, Workload, WorkloadRules,
    evidence::{Evidence, Source},
    rollout::{self, Rollout},
    time::{Millis, now},
    tracking::{DeploymentIndex, Surroundings, TrackedResource},
    turns::take_turns,
};
use crate::{index::Index, input::RawObject, spec::names::Target, state::watches::WatchId};

/// The resources of one operator, as its watches have delivered them. No probe depends on their verdicts.
pub struct WorkloadStore {
    rules: &'static dyn WorkloadRules,
    /// Each watch's resources, by [`rollout::key`]. They are boxed, because the map's nodes are half empty.
    watches: BTreeMap<WatchId, Index<Box<str>, Box<TrackedResource>>>,
    /// The Deployments that run them, by the same key.
    rollouts: BTreeMap<WatchId, Index<Box<str>, Rollout>>,
    deadline: Duration,
    /// Set under `--publish`.
    pub writes: Option<WriteCounts>,
    /// Grows with each object and each piece of evidence that comes.
    pub revision: u64,
}

/// What the rest of the sidecar knows that bears on verdicts.
pub struct View<'a> {
    /// Whether what a watch has delivered still counts.
    pub is_fresh: Box<dyn Fn(&WatchId) -> bool + 'a>,
    /// No label selector hides any object.
    pub is_unfiltered: bool,
    pub operator_is_down: bool,
}

/// A resource whose evidence is to be renewed.
pub struct Due {
    pub watch: WatchId,
    key: Box<str>,
    /// Evidence that arrives after the resource was deployed anew is about the old one.
    deployed_at: Option<Millis>,
    pub rollout: Rollout,
}

impl WorkloadStore {
    /// An empty store. `deadline` is how long a resource may be in progress.
    pub fn new(rules: &'static dyn WorkloadRules, deadline: Duration, publishes: bool) -> Self {
        let writes = publishes.then(WriteCounts::default);
        Self { rules, watches: BTreeMap::new(), rollouts: BTreeMap::new(), deadline, writes, revision: 0 }
    }

    /// The watch that delivers the deployments which the resources of `watch` may depend on.
    fn deployment_watch(&self, watch: &WatchId) -> Option<WatchId> {
        let kind = self.rules.kinds().iter().find(|kind| kind.role == KindRole::Deployment)?;
        Some(WatchId { target: watch.target.clone(), resource: kind.resource() })
    }

    /// Whether it wants the objects of `resource`, which is `PLURAL.GROUP`.
    pub fn watches_resource(&self, resource: &str) -> bool {
        resource == rollout::RESOURCE || self.rules.kinds().iter().any(|kind| kind.resource() == resource)
    }

    pub fn begin_list(&mut self, watch: &WatchId) {
        if watch.resource == rollout::RESOURCE {
            self.rollouts.entry(watch.clone()).or_default().begin_list();
        } else {
            self.watches.entry(watch.clone()).or_default().begin_list();
        }
    }

    /// Drops the objects that the list did not bring.
    pub fn end_list(&mut self, watch: &WatchId) {
        self.rollouts.get_mut(watch).map(Index::end_list);
        self.watches.get_mut(watch).map(Index::end_list);
    }

    /// Records one object of a list or of a watch event.
    pub fn record(&mut self, watch: &WatchId, json: &str, deleted: bool) {
        self.revision += 1;
        if let Some(rollouts) = self.rollouts.get_mut(watch) {
            match Rollout::read(json) {
                Some((key, _)) if deleted => _ = rollouts.remove(&key),
                Some((key, rollout)) => rollouts.insert(key, rollout),
                None => {}
            }
        }
        let Some(resources) = self.watches.get_mut(watch) else { return };
        let Some(mut resource) = self.rules.read(&RawObject::json(json, "")) else { return };
        resource.forget_error_text();
        let key = rollout::key(resource.id().namespace, resource.id().name);
        let mut earlier = resources.remove(&key).map(|boxed| *boxed);
        if deleted || resource.is_canary() {
            return;
        }
        let publication = (self.writes.is_some() && resource.id().kind.is_published).then(|| {
            let has_new_stamp = earlier.as_ref().is_none_or(|earlier| earlier.resource.stamp() != resource.stamp());
            let mut publication = earlier.as_mut().and_then(|earlier| earlier.publication.take()).unwrap_or_default();
            publication.record_object(json, resource.stamp(), has_new_stamp);
            publication
        });
        let mut tracked = TrackedResource::new(resource, earlier, self.deadline, now());
        tracked.publication = publication;
        resources.insert(key, Box::new(tracked));
    }

    pub fn get(&self, due: &Due) -> Option<&TrackedResource> {
        Some(self.watches.get(&due.watch)?.get(&due.key)?)
    }

    /// Replaces a resource's evidence from one source.
    pub fn record_evidence(&mut self, due: &Due, source: Source, mut evidence: Option<Evidence>) {
        self.revision += 1;
        let tracked = self.watches.get_mut(&due.watch).and_then(|resources| resources.get_mut(&due.key));
        if let Some(tracked) = tracked.filter(|tracked| tracked.resource.deployed_at() == due.deployed_at) {
            evidence.iter_mut().for_each(Evidence::forget_foreign_text);
            tracked.set_evidence(source, evidence);
        }
    }

    /// Drops the objects of every watch for which `keep` is false.
    pub fn retain(&mut self, keep: &dyn Fn(&WatchId) -> bool) {
        self.watches.retain(|watch, _| keep(watch));
        self.rollouts.retain(|watch, _| keep(watch));
    }

    /// Calls `visit` with each resource, its watch, an index to judge it by, and whether that index is complete.
    fn for_each<'a>(
        &'a self,
        view: &View,
        mut visit: impl FnMut(&'a WatchId, &'a TrackedResource, &DeploymentIndex, bool),
    ) {
        let is_usable = |(watch, rollouts): &(&WatchId, &Index<_, _>)| (view.is_fresh)(watch) && rollouts.has_listed();
        let usable: BTreeMap<_, _> =
            self.rollouts.iter().filter(is_usable).map(|(watch, rollouts)| (watch.target.as_str(), rollouts)).collect();
        let rollout_of = |id: ResourceId| match usable.get(id.namespace).or(usable.get(Target::Cluster.as_str())) {
            Some(rollouts) => rollouts.get(&rollout::key(id.namespace, id.name)).copied().unwrap_or(Rollout::Absent),
            None => Rollout::Unknown,
        };
        let fresh_watches = self.watches.iter().filter(|(watch, _)| (view.is_fresh)(watch));
        let fresh = fresh_watches.flat_map(|(_, resources)| resources.iter().map(|(_, tracked)| &**tracked));
        let surroundings = Surroundings { rollout_of: &rollout_of, operator_is_down: view.operator_is_down };
        let index = DeploymentIndex::new(fresh, self.deadline, now()).within(surroundings);
        for (watch, resources) in &self.watches {
            let is_complete =
                view.is_unfiltered && self.deployment_watch(watch).is_some_and(|watch| (view.is_fresh)(&watch));
            for (_, tracked) in resources.iter() {
                visit(watch, tracked, &index, is_complete);
            }
        }
    }

    /// Judges every resource now. The messages hold no text from the objects.
    pub fn verdicts(&self, view: &View) -> Vec<Workload> {
        let mut workloads = Vec::new();
        self.for_each(view, |watch, tracked, index, is_complete| {
            let mut workload = Workload::new(tracked.id(), &index.judge(tracked, is_complete));
            if !(view.is_fresh)(watch) {
                workload.verdict = Verdict::Unknown;
                workload.cause = Cause::None;
                workload.message = "its watch is not open".into();
            } else if workload.verdict.is_good() {
                workload.evidence = tracked.gathered_facts(now()).collect();
            } else {
                workload.evidence = index.facts(tracked);
            }
            workloads.push(workload);
        });
        workloads
    }

    /// At most `limit` resources that are due for a look at `source`, and those whose evidence from it is of no more use.
    ///
    /// The namespaces take turns, and the one that has waited longest goes first. Within one, a resource in trouble
    /// comes before a healthy one, and then the oldest evidence first.
    pub fn due(&self, view: &View, source: Source, limit: usize) -> (Vec<Due>, Vec<Due>) {
        let now = now();
        let (mut due, mut settled) = (Vec::new(), Vec::new());
        let mut last_looks = BTreeMap::<_, Option<Millis>>::new();
        self.for_each(view, |watch, tracked, index, is_complete| {
            let evidence = tracked.evidence(source);
            let read_at = evidence.map(|evidence| evidence.read_at);
            let last_look = last_looks.entry(tracked.id().namespace).or_default();
            *last_look = read_at.max(*last_look);
            if evidence.is_some_and(|evidence| !evidence.is_due(source, now)) {
                return;
            }
            let rollout = index.rollout_of(tracked);
            if (view.is_fresh)(watch) && index.wants(tracked, source, is_complete) {
                let is_routine = evidence.is_none_or(|evidence| evidence.fault.is_none() && !evidence.is_suspect);
                let urgency = (source == Source::Runtime && is_routine, read_at);
                due.push((urgency, watch, tracked, rollout));
            } else if evidence.is_some() {
                settled.push(Due::new(watch, tracked, rollout));
            }
        });
        due.sort_by_key(|&((is_routine, read_at), _, tracked, _)| {
            (is_routine, last_looks.get(tracked.id().namespace), read_at)
        });
        let chosen = take_turns(due, |(_, _, tracked, _)| tracked.id().namespace).into_iter().take(limit);
        (chosen.map(|(_, watch, tracked, rollout)| Due::new(watch, tracked, rollout)).collect(), settled)
    }
}

impl Due {
    fn new(watch: &WatchId, tracked: &TrackedResource, rollout: Rollout) -> Self {
        let key = rollout::key(tracked.id().namespace, tracked.id().name);
        Self { watch: watch.clone(), key, deployed_at: tracked.resource.deployed_at(), rollout }
    }
}
