//! One list of the Deployments that run the resources, for a command. The sidecar watches them in `store`.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::join_all;

use super::{
    KindRole, ResourceId, WorkloadRules,
    evidence::Fact,
    fetch::Filter,
    rollout::{self, Rollout},
    tracking::{Surroundings, TrackedResource},
};
use crate::{
    k8s::{api::Api, error::ApiError},
    spec::names::Target,
};

#[derive(Default)]
pub struct Rollouts {
    by_key: HashMap<Box<str>, Rollout>,
    /// The namespaces in which they could not be listed, where the empty name stands for all.
    unlisted: HashMap<String, ApiError>,
    operator_is_down: bool,
}

impl Rollouts {
    /// With a `name`, it knows only about the resource of that name.
    pub async fn fetch(
        api: &Api,
        operators: &[&dyn WorkloadRules],
        targets: &BTreeSet<Target>,
        name: Option<&str>,
    ) -> Self {
        let lists = operators.iter().flat_map(|rules| {
            let filter = Filter { selector: rules.rollout_selector(), name };
            targets.iter().map(move |target| async move { (target, Rollout::list(api, target, filter).await) })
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
            let filter = Filter { selector: rules.operator_selector(), name: None };
            let found = Rollout::list(api, &Target::Cluster, filter).await.unwrap_or_default();
            let is_down = |(_, rollout): &(_, Rollout)| matches!(rollout, Rollout::Stopped | Rollout::NotReady(_));
            self.operator_is_down |= !found.is_empty() && found.iter().all(is_down);
        }
    }
}
