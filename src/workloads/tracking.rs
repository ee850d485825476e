//! Adds what one object cannot show: how it has changed while we watched, its evidence, and what it depends on.

use std::{collections::HashMap, time::Duration};

use super::{
    JudgeContext, Judgement, KindRole, Related, ResourceId, RunState, WorkloadResource,
    evidence::{Evidence, ShownFact, Source},
    publication::{Publication, Subject},
    rollout::{self, Rollout},
    time::Millis,
};

/// One restart that we watch happen gets this long before it counts as a loop.
const FIRST_RESTART_GRACE: Millis = 60_000;

/// A resource, and what we have learned by watching it.
pub struct TrackedResource {
    pub resource: Box<dyn WorkloadResource>,
    /// Since when this generation has been without a good verdict.
    unsettled_since: Option<Millis>,
    last_restart: Option<Restart>,
    /// The last look at each [`Source`].
    evidence: [Option<Box<Evidence>>; 2],
    /// Set under `--publish`.
    pub(super) publication: Option<Box<Publication>>,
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
    pub fn new(resource: Box<dyn WorkloadResource>, earlier: Option<Self>, deadline: Duration, now: Millis) -> Self {
        // An object that was deleted and created again has no history.
        let earlier = earlier.filter(|earlier| earlier.resource.created() == resource.created());

        let verdict = resource.judge(&JudgeContext { now, deadline, ..JudgeContext::default() }).verdict;
        let unsettled_since = if verdict.is_good() {
            None
        } else {
            let same_spec = earlier.as_ref().filter(|earlier| earlier.resource.generation() == resource.generation());
            Some(same_spec.and_then(|earlier| earlier.unsettled_since).unwrap_or(now))
        };

        let earlier = earlier.filter(|earlier| earlier.resource.deployed_at() == resource.deployed_at());
        let mut last_restart = earlier.as_ref().and_then(|earlier| earlier.last_restart);
        let was_running = earlier.as_ref().is_some_and(|earlier| earlier.resource.run_state() == RunState::Running);
        if was_running && resource.run_state() == RunState::Restarting {
            let is_first = last_restart.is_none_or(|last| u128::from(now.abs_diff(last.at)) > deadline.as_millis());
            last_restart = Some(Restart { at: now, is_first });
        }
        let has_come_up =
            resource.says_it_serves() && earlier.as_ref().is_some_and(|earlier| !earlier.resource.says_it_serves());
        let mut evidence = earlier.map(|earlier| earlier.evidence).unwrap_or_default();
        // What kept it from running is over, and must not be blamed for its next restart.
        evidence[Source::Cluster as usize]
            .take_if(|look| has_come_up && look.fault.as_ref().is_some_and(|fault| !fault.outlasts_running));
        Self { resource, unsettled_since, last_restart, evidence, publication: None }
    }

    /// A resource that is seen only once, and so has no history.
    pub fn unwatched(resource: Box<dyn WorkloadResource>) -> Self {
        Self { resource, unsettled_since: None, last_restart: None, evidence: [None, None], publication: None }
    }

    pub fn id(&self) -> ResourceId<'_> {
        self.resource.id()
    }

    pub fn evidence(&self, source: Source) -> Option<&Evidence> {
        self.evidence[source as usize].as_deref()
    }

    pub fn set_evidence(&mut self, source: Source, evidence: Option<Evidence>) {
        self.evidence[source as usize] = evidence.map(Box::new);
    }

    pub fn gathered_facts(&self, now: Millis) -> impl Iterator<Item = ShownFact> {
        let looks = self.evidence.iter().flatten();
        looks.flat_map(move |look| look.facts.iter().map(move |fact| ShownFact::new(fact, look.read_at, now)))
    }
}

/// Continues the history of the resources of an `earlier` list with those of a new one.
pub fn continue_history(
    earlier: Vec<TrackedResource>,
    resources: Vec<Box<dyn WorkloadResource>>,
    deadline: Duration,
    now: Millis,
) -> Vec<TrackedResource> {
    let key = |id: ResourceId| (id.kind, rollout::key(id.namespace, id.name));
    let mut earlier: HashMap<_, _> = earlier.into_iter().map(|tracked| (key(tracked.id()), tracked)).collect();
    let continued = resources.into_iter().map(|resource| {
        let before = earlier.remove(&key(resource.id()));
        TrackedResource::new(resource, before, deadline, now)
    });
    continued.collect()
}

/// What is known of the cluster around the resources.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub rollout_of: &'a dyn Fn(ResourceId) -> Rollout,
    pub operator_is_down: bool,
}

/// Finds deployments by name, so that a resource can be judged together with the one that it depends on.
pub struct DeploymentIndex<'a> {
    /// By API version, namespace and name.
    deployments: HashMap<(&'a str, &'a str, &'a str), &'a TrackedResource>,
    /// `None` for resources from files.
    surroundings: Option<Surroundings<'a>>,
    deadline: Duration,
    now: Millis,
}

impl<'a> DeploymentIndex<'a> {
    pub fn new(resources: impl Iterator<Item = &'a TrackedResource> + Clone, deadline: Duration, now: Millis) -> Self {
        let has_role = |role| move |tracked: &&TrackedResource| tracked.id().kind.role == role;
        let entry = |tracked: &'a TrackedResource| {
            let id = tracked.id();
            ((id.kind.api_version, id.namespace, id.name), tracked)
        };
        // The sidecar builds one every few seconds, and most installs have nothing that would look into it.
        let is_needed = resources.clone().any(|tracked| has_role(KindRole::DependsOnDeployment)(&tracked));
        let deployments = if is_needed {
            resources.filter(has_role(KindRole::Deployment)).map(entry).collect()
        } else {
            HashMap::new()
        };
        Self { deployments, surroundings: None, deadline, now }
    }

    #[must_use]
    pub fn within(self, surroundings: Surroundings<'a>) -> Self {
        Self { surroundings: Some(surroundings), ..self }
    }

    /// Judges one resource. `is_complete` says that the index holds every deployment of its namespace.
    pub fn judge(&self, tracked: &TrackedResource, is_complete: bool) -> Judgement {
        self.with_context(tracked, is_complete, |context| tracked.resource.judge(context))
    }

    /// What to publish about a resource, unless it is too malformed to have a stamp.
    pub(super) fn subject<'r>(&self, tracked: &'r TrackedResource, is_complete: bool) -> Option<Subject<'r>> {
        let resource = &tracked.resource;
        let stamp = Some(resource.stamp()).filter(|stamp| !stamp.is_empty())?;
        let is_recent = |since: Millis| u128::from(self.now.abs_diff(since)) <= self.deadline.as_millis();
        self.with_context(tracked, is_complete, |context| {
            let &JudgeContext { now, deadline, unsettled_since, in_first_restart, .. } = context;
            let alone = JudgeContext { now, deadline, unsettled_since, in_first_restart, ..JudgeContext::default() };
            Some(Subject {
                stamp,
                judgement: resource.judge(context),
                by_status: resource.judge(&alone),
                has_status: resource.has_status(),
                created: resource.created(),
                is_within_deadline: unsettled_since.is_some_and(is_recent),
            })
        })
    }

    /// Whether a look at `source` can add anything to the resource's verdict.
    pub fn wants(&self, tracked: &TrackedResource, source: Source, is_complete: bool) -> bool {
        let resource = &tracked.resource;
        self.with_context(tracked, is_complete, |context| resource.wants(source, &resource.judge(context), context))
    }

    /// The evidence on a resource, followed by that on the deployments which it depends on.
    pub fn facts(&self, tracked: &TrackedResource) -> Vec<ShownFact> {
        let rollout = tracked.resource.rollout_fact(self.rollout_of(tracked));
        let rollout = rollout.map(|fact| ShownFact::new(&fact, self.now, self.now));
        let mut facts: Vec<_> = rollout.into_iter().chain(tracked.gathered_facts(self.now)).collect();
        for deployment in self.related(tracked) {
            let of_deployment =
                |fact: ShownFact| ShownFact { source: format!("{} of {}", fact.source, deployment.id().name), ..fact };
            facts.extend(self.facts(deployment).into_iter().map(of_deployment));
        }
        facts
    }

    pub fn rollout_of(&self, tracked: &TrackedResource) -> Rollout {
        match self.surroundings {
            Some(surroundings) if tracked.id().kind.role == KindRole::Deployment => {
                (surroundings.rollout_of)(tracked.id())
            }
            _ => Rollout::Unknown,
        }
    }

    fn related(&self, tracked: &TrackedResource) -> Vec<&TrackedResource> {
        let id = tracked.id();
        let names = tracked.resource.related_names();
        let find = |name: &String| self.deployments.get(&(id.kind.api_version, id.namespace, name.as_str())).copied();
        names.iter().filter_map(find).collect()
    }

    fn with_context<T>(
        &self,
        tracked: &TrackedResource,
        is_complete: bool,
        work: impl FnOnce(&JudgeContext) -> T,
    ) -> T {
        let related = self.related(tracked).into_iter().map(|deployment| self.judge(deployment, is_complete));
        let worst_related = related.min_by_key(|judgement| judgement.verdict);
        let related = match &worst_related {
            Some(judgement) => Related::Found(judgement),
            None if is_complete => Related::Absent,
            None => Related::Unknown,
        };
        let last_restart = tracked.last_restart;
        work(&JudgeContext {
            now: self.now,
            deadline: self.deadline,
            unsettled_since: tracked.unsettled_since,
            in_first_restart: last_restart
                .is_some_and(|last| last.is_first && self.now < last.at + FIRST_RESTART_GRACE),
            last_repeated_restart: last_restart.filter(|last| !last.is_first).map(|last| last.at),
            related,
            rollout: self.rollout_of(tracked),
            operator_is_down: self.surroundings.is_some_and(|surroundings| surroundings.operator_is_down),
            cluster: tracked.evidence(Source::Cluster),
            runtime: tracked.evidence(Source::Runtime),
        })
    }
}
