//! Gathers evidence for `probe workloads` on the resources that are not settled, within a budget.

use std::{collections::BTreeMap, time::Duration};

use futures_util::{StreamExt, future::join_all, stream};

use super::Args;
use crate::{
    k8s::{
        api::Api,
        pods::{self, Event},
    },
    review::accounts::AccountReviewer,
    workloads::{
        Depth, Investigation, ResourceId, RunState,
        dependencies::Dependencies,
        evidence::{Evidence, Fact, Source},
        rollouts::Rollouts,
        runtime_client::{Route, RuntimeClient},
        time::Millis,
        tracking::{DeploymentIndex, TrackedResource},
        turns::take_turns,
    },
};

/// How many resources get their pods and Events read in one run, the worst first.
const MOST_INVESTIGATED: usize = 100;
const AT_ONCE: usize = 8;
/// From this many resources of one kind and namespace, their Events are listed together. The API server has no index
/// of Events, and reads all of the namespace's from etcd for each request.
const LEAST_TO_SHARE_EVENTS: usize = 5;
/// For this long after a deploy, a status cannot tell a job's first start from a restart after a crash: two minutes to
/// start, and the 150 s for which a restart loop holds. The sidecar watches the restarts, but a command needs the Events.
const NEWLY_DEPLOYED: Millis = 270_000;

pub(super) struct Investigator<'a> {
    args: &'a Args,
    api: &'a Api,
    runtime: RuntimeClient,
    impersonator: AccountReviewer<'a>,
}

impl<'a> Investigator<'a> {
    pub fn new(args: &'a Args, api: &'a Api, is_in_cluster: bool) -> Self {
        let route = if is_in_cluster { Route::Direct } else { Route::Proxy };
        let runtime = RuntimeClient::new(route, Duration::ZERO);
        Self { args, api, runtime, impersonator: AccountReviewer::new(&args.connection) }
    }

    /// Renews the evidence that is due. The jobs' own APIs come first, since what they show may call for more.
    /// The first `selected` of `resources` match the selector, and the rest are deployments that those depend on.
    pub async fn investigate(&self, resources: &mut [TrackedResource], selected: usize, rollouts: &Rollouts) {
        for source in [Source::Runtime, Source::Cluster] {
            if source == Source::Runtime && !self.args.calls_job_managers() {
                continue;
            }
            let mut due = self.find_due(resources, selected, rollouts, source);
            if source == Source::Cluster && due.len() > MOST_INVESTIGATED {
                let over_budget = due.split_off(MOST_INVESTIGATED);
                // With `--wait`, their turn comes in the next round.
                for at in over_budget.into_iter().filter(|_| self.args.wait.is_none()) {
                    resources[at].set_evidence(source, Some(self.over_budget()));
                }
            }
            let events = match source {
                Source::Cluster => self.shared_events(due.iter().map(|&at| resources[at].id())).await,
                Source::Runtime => BTreeMap::new(),
            };
            let looks = stream::iter(due).map(async |at| {
                let events = events.get(&resources[at].id()).map(Vec::as_slice);
                (at, self.look(&resources[at], source, rollouts, events).await)
            });
            for (at, evidence) in looks.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
                resources[at].set_evidence(source, Some(evidence));
            }
        }
    }

    /// The Events of those among `due` that have enough neighbours. If a list fails, each asks for its own.
    async fn shared_events<'r>(
        &self,
        due: impl Iterator<Item = ResourceId<'r>>,
    ) -> BTreeMap<ResourceId<'r>, Vec<Event>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for id in due {
            groups.entry((id.namespace, id.kind)).or_default().push(id.name);
        }
        let lists = groups.into_iter().filter(|(_, names)| names.len() >= LEAST_TO_SHARE_EVENTS);
        let lists = lists.map(async |((namespace, kind), names)| {
            let listed = pods::events_of_each(self.api, &namespace.parse().ok()?, kind.name, names.into_iter()).await;
            Some(listed.ok()?.into_iter().map(move |(name, events)| (ResourceId { namespace, name, kind }, events)))
        });
        join_all(lists).await.into_iter().flatten().flatten().collect()
    }

    fn over_budget(&self) -> Evidence {
        let why =
            format!("one run reads the pods and Events of {MOST_INVESTIGATED} resources; narrow it with -n or a name");
        Evidence { read_at: self.args.now(), facts: vec![Fact::not_checked("cluster", why)], ..Evidence::default() }
    }

    /// The positions of the resources to look at. The namespaces take turns, each with its worst first.
    fn find_due(
        &self,
        resources: &[TrackedResource],
        selected: usize,
        rollouts: &Rollouts,
        source: Source,
    ) -> Vec<usize> {
        let now = self.args.now();
        let wanted = resources[..selected].iter().filter(|tracked| self.args.is_wanted(tracked));
        let depended_on = Dependencies::of(wanted.map(|tracked| &*tracked.resource));
        let is_wanted = |(at, tracked): &(usize, &TrackedResource)| {
            *at < selected && self.args.is_wanted(tracked) || depended_on.includes(tracked.id())
        };
        rollouts.with_surroundings(|surroundings| {
            let index = DeploymentIndex::new(resources.iter(), self.args.deadline, now).within(surroundings);
            let mut due = Vec::new();
            for (at, tracked) in resources.iter().enumerate().filter(is_wanted) {
                let is_due = tracked.evidence(source).is_none_or(|evidence| evidence.is_due(source, now));
                let is_forced = source == Source::Cluster && (self.args.explain || runs_newly_deployed(tracked, now));
                if is_due && (is_forced || index.wants(tracked, source, false)) {
                    due.push((index.judge(tracked, false).verdict, at));
                }
            }
            due.sort_unstable();
            take_turns(due.into_iter().map(|(_, at)| at).collect(), |&at| resources[at].id().namespace)
        })
    }

    async fn look(
        &self,
        tracked: &TrackedResource,
        source: Source,
        rollouts: &Rollouts,
        events: Option<&[Event]>,
    ) -> Evidence {
        let investigation = Investigation {
            api: self.api,
            runtime: Some(&self.runtime),
            // It would use the caller's own rights, where `--as` asks for another's.
            impersonator: self.args.connection.as_user.is_none().then_some(&self.impersonator),
            depth: if self.args.explain { Depth::Explain } else { Depth::Command },
            may_list_pods: true,
            may_list_events: true,
            events,
            earlier: tracked.evidence(source).cloned(),
            rollout: rollouts.of(tracked.id()),
            now: self.args.now(),
        };
        tracked.resource.investigate(source, investigation).await
    }
}

fn runs_newly_deployed(tracked: &TrackedResource, now: Millis) -> bool {
    let resource = &tracked.resource;
    resource.run_state() == RunState::Running
        && resource.deployed_at().is_some_and(|at| now.saturating_sub(at) < NEWLY_DEPLOYED)
}
