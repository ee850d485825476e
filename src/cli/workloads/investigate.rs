//! Gathers evidence for `probe workloads`: the Deployments of all resources, and more for those that are not settled.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream};

use super::Args;
use crate::{
    cli::print,
    k8s::{api::Api, error::ApiError},
    review::accounts::AccountReviewer,
    spec::names::Target,
    text::counted,
    workloads::{
        Depth, Investigation, KindRole, ResourceId, WorkloadRules,
        evidence::{Evidence, Fact, Source},
        rollout::{self, Rollout},
        runtime_client::{Route, RuntimeClient},
        tracking::{DeploymentIndex, Surroundings, TrackedResource},
    },
};

/// How many resources get their pods and Events read in one run, the worst first.
const MOST_INVESTIGATED: usize = 100;
const AT_ONCE: usize = 8;

/// The Deployments that run the resources.
#[derive(Default)]
pub(super) struct Rollouts {
    by_key: HashMap<Box<str>, Rollout>,
    /// The namespaces in which they could not be listed, where the empty name stands for all.
    unlisted: HashMap<String, ApiError>,
    operator_is_down: bool,
}

impl Rollouts {
    pub async fn fetch(api: &Api, operators: &[&dyn WorkloadRules], targets: &BTreeSet<Target>) -> Self {
        let lists = operators.iter().flat_map(|rules| {
            targets.iter().map(async |target| (target, Rollout::list(api, target, rules.rollout_selector()).await))
        });
        let mut rollouts = Self::default();
        for (target, listed) in join_all(lists).await {
            match listed {
                Ok(found) => rollouts.by_key.extend(found),
                Err(error) => _ = rollouts.unlisted.insert(target.as_str().into(), error),
            }
        }
        rollouts
    }

    fn error_for(&self, id: ResourceId) -> Option<&ApiError> {
        self.unlisted.get(id.namespace).or(self.unlisted.get(Target::Cluster.as_str()))
    }

    pub fn of(&self, id: ResourceId) -> Rollout {
        if self.error_for(id).is_some() {
            return Rollout::Unknown;
        }
        self.by_key.get(&rollout::key(id.namespace, id.name)).copied().unwrap_or(Rollout::Absent)
    }

    /// Calls `work` with what the index needs of these.
    pub fn with_surroundings<T>(&self, work: impl FnOnce(Surroundings) -> T) -> T {
        work(Surroundings { rollout_of: &|id| self.of(id), operator_is_down: self.operator_is_down })
    }

    /// Why this resource's Deployment was not looked at, if it has one and it was not.
    pub fn not_checked(&self, id: ResourceId) -> Option<Fact> {
        let error = self.error_for(id).filter(|_| id.kind.role == KindRole::Deployment)?;
        let why = if error.is(403) { "that takes `list` on deployments.apps".into() } else { error.to_string() };
        Some(Fact::not_checked("Deployment", why))
    }

    /// Looks whether the operator runs, if a resource has lost its pods. Its status would then stay as it is.
    pub async fn check_operator(&mut self, api: &Api, operators: &[&dyn WorkloadRules], resources: &[TrackedResource]) {
        let has_lost_pods = |tracked: &TrackedResource| {
            tracked.id().kind.role == KindRole::Deployment
                && tracked.resource.says_it_serves()
                && matches!(self.of(tracked.id()), Rollout::Absent | Rollout::Stopped | Rollout::NotReady(_))
        };
        if !resources.iter().any(has_lost_pods) {
            return;
        }
        for rules in operators {
            let found = Rollout::list(api, &Target::Cluster, rules.operator_selector()).await.unwrap_or_default();
            let is_down = |(_, rollout): &(_, Rollout)| matches!(rollout, Rollout::Stopped | Rollout::NotReady(_));
            self.operator_is_down |= !found.is_empty() && found.iter().all(is_down);
        }
    }
}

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
    pub async fn investigate(
        &self,
        resources: &mut [TrackedResource],
        related: &[TrackedResource],
        rollouts: &Rollouts,
    ) {
        for source in [Source::Runtime, Source::Cluster] {
            if source == Source::Runtime && !self.args.calls_job_managers() {
                continue;
            }
            let mut due = self.find_due(resources, related, rollouts, source);
            if source == Source::Cluster && due.len() > MOST_INVESTIGATED {
                let over_budget = due.split_off(MOST_INVESTIGATED);
                if self.args.wait.is_none() {
                    let count = counted(over_budget.len(), "more resource");
                    print::note(format_args!(
                        "not checked: the pods and Events of {count}; narrow it with -n or a name"
                    ));
                }
            }
            let looks = stream::iter(due).map(async |at| (at, self.look(&resources[at], source, rollouts).await));
            for (at, evidence) in looks.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
                resources[at].set_evidence(source, Some(evidence));
            }
        }
    }

    /// The positions of the resources to look at, the worst first.
    fn find_due(
        &self,
        resources: &[TrackedResource],
        related: &[TrackedResource],
        rollouts: &Rollouts,
        source: Source,
    ) -> Vec<usize> {
        let now = self.args.now();
        // A resource that was asked for by name takes its verdict from those that it depends on.
        let named = resources.iter().filter(|tracked| !self.args.names.is_empty() && self.args.is_wanted(tracked));
        let depended_on: BTreeSet<_> = named.flat_map(|tracked| tracked.resource.related_names()).collect();
        let is_wanted =
            |tracked: &TrackedResource| self.args.is_wanted(tracked) || depended_on.contains(tracked.id().name);
        rollouts.with_surroundings(|surroundings| {
            let index =
                DeploymentIndex::new(related.iter().chain(resources), self.args.deadline, now).within(surroundings);
            let mut due = Vec::new();
            for (at, tracked) in resources.iter().enumerate().filter(|(_, tracked)| is_wanted(tracked)) {
                let is_due = tracked.evidence(source).is_none_or(|evidence| evidence.is_due(source, now));
                let explains = self.args.explain && source == Source::Cluster;
                if is_due && (explains || index.wants(tracked, source, false)) {
                    due.push((index.judge(tracked, false).verdict, at));
                }
            }
            due.sort_unstable();
            due.into_iter().map(|(_, at)| at).collect()
        })
    }

    async fn look(&self, tracked: &TrackedResource, source: Source, rollouts: &Rollouts) -> Evidence {
        let investigation = Investigation {
            api: self.api,
            runtime: Some(&self.runtime),
            // It would use the caller's own rights, where `--as` asks for another's.
            impersonator: self.args.connection.as_user.is_none().then_some(&self.impersonator),
            depth: if self.args.explain { Depth::Explain } else { Depth::Command },
            may_list_pods: true,
            may_list_events: true,
            earlier: tracked.evidence(source).cloned(),
            rollout: rollouts.of(tracked.id()),
            now: self.args.now(),
        };
        tracked.resource.investigate(source, investigation).await
    }
}
