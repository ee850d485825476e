//! Adds what one object cannot show: how it has changed while we watched, and the deployment that it depends on.

use std::{collections::HashMap, time::Duration};

use super::{JudgeContext, Judgement, KindRole, Related, ResourceId, RunState, WorkloadResource, time::Millis};

/// One restart that we watch happen gets this long before it counts as a loop.
const FIRST_RESTART_GRACE: Millis = 60_000;

/// A resource, and what we have learned by watching it.
pub struct TrackedResource {
    pub resource: Box<dyn WorkloadResource>,
    /// Since when this generation has been without a good verdict.
    unsettled_since: Option<Millis>,
    last_restart: Option<Restart>,
}

/// A change from running to restarting.
#[derive(Clone, Copy)]
struct Restart {
    at: Millis,
    /// We saw no other restart within the deadline before it.
    is_first: bool,
}

impl TrackedResource {
    /// `earlier` is the resource of the same name as we last saw it, whose history this one continues.
    pub fn new(resource: Box<dyn WorkloadResource>, earlier: Option<&Self>, deadline: Duration, now: Millis) -> Self {
        // An object that was deleted and created again has no history.
        let earlier = earlier.filter(|earlier| earlier.resource.created() == resource.created());

        let verdict = resource.judge(&JudgeContext { now, deadline, ..JudgeContext::default() }).verdict;
        let unsettled_since = if verdict.is_good() {
            None
        } else {
            let same_spec = earlier.filter(|earlier| earlier.resource.generation() == resource.generation());
            Some(same_spec.and_then(|earlier| earlier.unsettled_since).unwrap_or(now))
        };

        let mut last_restart = earlier.and_then(|earlier| earlier.last_restart);
        let was_running = earlier.is_some_and(|earlier| earlier.resource.run_state() == RunState::Running);
        if was_running && resource.run_state() == RunState::Restarting {
            let is_first = last_restart.is_none_or(|last| u128::from(now.abs_diff(last.at)) > deadline.as_millis());
            last_restart = Some(Restart { at: now, is_first });
        }
        Self { resource, unsettled_since, last_restart }
    }

    /// A resource that is seen only once, and so has no history.
    pub fn unwatched(resource: Box<dyn WorkloadResource>) -> Self {
        Self { resource, unsettled_since: None, last_restart: None }
    }

    pub fn id(&self) -> ResourceId<'_> {
        self.resource.id()
    }
}

/// Continues the history of the resources of an `earlier` list with those of a new one.
pub fn continue_history(
    earlier: &[TrackedResource],
    resources: Vec<Box<dyn WorkloadResource>>,
    deadline: Duration,
    now: Millis,
) -> Vec<TrackedResource> {
    let position_of: HashMap<_, _> = earlier.iter().enumerate().map(|(at, tracked)| (tracked.id(), at)).collect();
    let mut tracked = Vec::with_capacity(resources.len());
    for resource in resources {
        let position = position_of.get(&resource.id()).copied();
        tracked.push(TrackedResource::new(resource, position.map(|at| &earlier[at]), deadline, now));
    }
    tracked
}

/// Finds deployments by name, so that a resource can be judged together with the one that it depends on.
pub struct DeploymentIndex<'a> {
    /// By API version, namespace and name.
    deployments: HashMap<(&'a str, &'a str, &'a str), &'a TrackedResource>,
    deadline: Duration,
    now: Millis,
}

impl<'a> DeploymentIndex<'a> {
    pub fn new(resources: impl Iterator<Item = &'a TrackedResource>, deadline: Duration, now: Millis) -> Self {
        let indexed: Vec<_> = resources.filter(|tracked| tracked.id().kind.role == KindRole::Deployment).collect();
        let entry = |tracked: &'a TrackedResource| {
            let id = tracked.id();
            ((id.kind.api_version, id.namespace, id.name), tracked)
        };
        Self { deployments: indexed.into_iter().map(entry).collect(), deadline, now }
    }

    /// Judges one resource. `is_complete` says that the index holds every deployment of its namespace.
    pub fn judge(&self, tracked: &TrackedResource, is_complete: bool) -> Judgement {
        let id = tracked.id();
        let related_names = tracked.resource.related_names();
        let worst_related = related_names
            .iter()
            .filter_map(|name| self.deployments.get(&(id.kind.api_version, id.namespace, name.as_str())))
            .map(|deployment| self.judge(deployment, is_complete))
            .min_by_key(|judgement| judgement.verdict);
        let related = match &worst_related {
            Some(judgement) => Related::Found(judgement),
            None if is_complete => Related::Absent,
            None => Related::Unknown,
        };
        let in_first_restart =
            tracked.last_restart.is_some_and(|last| last.is_first && self.now < last.at + FIRST_RESTART_GRACE);
        tracked.resource.judge(&JudgeContext {
            now: self.now,
            deadline: self.deadline,
            unsettled_since: tracked.unsettled_since,
            in_first_restart,
            related,
        })
    }
}
