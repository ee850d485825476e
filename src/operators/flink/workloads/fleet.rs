//! The sidecar's view: a few facts about each resource, with no error text.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Judgement, Resource, now,
    roll::{Member, Roll},
};
use crate::{
    input::RawObject,
    operators::flink::FlinkKind,
    spec::names::Target,
    state::watches::WatchId,
    workloads::{Cause, Verdict, Workload, WorkloadStore},
};

pub struct Fleet {
    watches: BTreeMap<WatchId, BTreeMap<Box<str>, Box<Member>>>,
    deadline: Duration,
}

impl Fleet {
    pub fn new(deadline: Duration) -> Self {
        Self { watches: BTreeMap::new(), deadline }
    }
}

impl WorkloadStore for Fleet {
    fn follows(&self, resource: &str) -> bool {
        FlinkKind::ALL.iter().any(|kind| kind.resource() == resource)
    }

    fn begin_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().values_mut().for_each(|member| member.listed = false);
    }

    fn end_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().retain(|_, member| member.listed);
    }

    fn see(&mut self, watch: &WatchId, json: &str, deleted: bool) {
        let Some((mut resource, members)) = Resource::read(&RawObject::json(json, "")).zip(self.watches.get_mut(watch))
        else {
            return;
        };
        resource.failure.iter_mut().for_each(|failure| failure.line = None);
        let key = format!("{}/{}", resource.namespace, resource.name).into_boxed_str();
        let earlier = members.remove(&key);
        if !deleted && !resource.canary {
            members.insert(key, Box::new(Member::new(resource, earlier.as_deref(), self.deadline, now())));
        }
    }

    fn retain(&mut self, keep: &dyn Fn(&WatchId) -> bool) {
        self.watches.retain(|watch, _| keep(watch));
    }

    fn verdicts(&self, is_fresh: &dyn Fn(&WatchId) -> bool, unfiltered: bool) -> Vec<Workload> {
        let fresh = self.watches.iter().filter(|(watch, _)| is_fresh(watch));
        let roll =
            Roll::new(fresh.flat_map(|(_, members)| members.values().map(|member| &**member)), self.deadline, now());
        let mut verdicts = Vec::new();
        for (watch, members) in &self.watches {
            let children =
                |target: &Target| WatchId { target: target.clone(), resource: FlinkKind::Deployment.resource() };
            let (fresh, complete) = (is_fresh(watch), unfiltered && is_fresh(&children(&watch.target)));
            verdicts.extend(members.values().map(|member| {
                let judgement = roll.judge(member, complete);
                let Judgement { verdict, cause, .. } = judgement;
                let Resource { kind, namespace, name, .. } = &member.resource;
                let (kind, namespace, name) = (kind.name().into(), namespace.clone(), name.clone());
                // The message holds no error text, because `see` keeps none.
                let workload = Workload { kind, namespace, name, verdict, cause, message: judgement.message() };
                if fresh {
                    return workload;
                }
                let message = "its watch is not open".into();
                Workload { verdict: Verdict::Unknown, cause: Cause::None, message, ..workload }
            }));
        }
        verdicts
    }
}
