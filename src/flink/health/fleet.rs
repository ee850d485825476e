//! Many resources together: finds each one's relative, and remembers what only watching can tell.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{
    Context, Judgement, Millis, Relative, Resource, judge, now,
    resource::{Job, Stage},
};
use crate::{
    flink::Kind,
    input::Object,
    judge::{
        watches::WatchId,
        workloads::{Verdict, Workload, Workloads},
    },
    requirements::names::Place,
};

/// One restart that we watch happen gets this long before it counts as a loop.
const STUMBLE: Millis = 60_000;

pub struct Member {
    pub resource: Resource,
    unsettled_since: Option<Millis>,
    /// When it last went from running to restarting, and whether that was the first time in a long while.
    stumble: Option<(Millis, bool)>,
    /// Seen since the current list began.
    listed: bool,
}

impl Member {
    /// `earlier` is the same object as we last saw it.
    pub fn new(resource: Resource, earlier: Option<&Self>, deadline: Duration, now: Millis) -> Self {
        let earlier = earlier.filter(|earlier| earlier.resource.created == resource.created);
        let settled = judge(&resource, &Context { now, deadline, ..Context::default() }).verdict.is_good();
        let same_spec = earlier.filter(|earlier| earlier.resource.generation == resource.generation);
        let unsettled_since = (!settled).then(|| same_spec.and_then(|earlier| earlier.unsettled_since).unwrap_or(now));
        let stumble = earlier.and_then(|earlier| {
            let fell = earlier.resource.job == Job::Running && matches!(resource.job, Job::Restarting | Job::Failing);
            let long_ago = |(at, _): (Millis, bool)| u128::from(now.abs_diff(at)) > deadline.as_millis();
            if fell { Some((now, earlier.stumble.is_none_or(long_ago))) } else { earlier.stumble }
        });
        Self { resource, unsettled_since, stumble, listed: true }
    }

    /// For an object that is seen once, of which watching tells nothing.
    pub fn unwatched(resource: Resource) -> Self {
        Self { resource, unsettled_since: None, stumble: None, listed: true }
    }
}

/// Judges members among their relatives.
pub struct Roll<'a> {
    deployments: HashMap<(&'a str, &'a str), &'a Member>,
    deadline: Duration,
    now: Millis,
}

impl<'a> Roll<'a> {
    pub fn new(members: impl Iterator<Item = &'a Member>, deadline: Duration, now: Millis) -> Self {
        let deployments = members.filter(|member| member.resource.kind == Kind::Deployment);
        let keyed =
            deployments.map(|member| ((member.resource.namespace.as_str(), member.resource.name.as_str()), member));
        Self { deployments: keyed.collect(), deadline, now }
    }

    /// `complete` says that the roll holds every FlinkDeployment of the member's namespace.
    pub fn judge(&self, member: &Member, complete: bool) -> Judgement {
        let Resource { kind, namespace, name, stage, job, cluster, .. } = &member.resource;
        let find = |name: &str| self.deployments.get(&(namespace, name)).map(|relative| self.judge(relative, complete));
        let colour = |colour| find(&format!("{name}-{colour}"));
        let relative = match (kind, stage) {
            (Kind::SessionJob, _) => cluster.as_deref().and_then(find),
            // After an aborted transition, the colour that is in trouble explains it.
            (Kind::BlueGreen, _) if *job == Job::Failing => {
                ["blue", "green"].into_iter().filter_map(colour).min_by_key(|child| child.verdict)
            }
            (Kind::BlueGreen, Stage::ActiveBlue | Stage::SavepointingBlue | Stage::ToGreen) => colour("blue"),
            (Kind::BlueGreen, _) => colour("green"),
            _ => None,
        };
        let context = Context {
            now: self.now,
            deadline: self.deadline,
            watched_since: member.unsettled_since,
            first_stumble: member.stumble.is_some_and(|(at, first)| first && self.now < at + STUMBLE),
            relative: relative
                .as_ref()
                .map_or(if complete { Relative::Absent } else { Relative::NotLookedFor }, Relative::Found),
        };
        judge(&member.resource, &context)
    }
}

/// The sidecar's view: a few facts about each resource, with no error text.
pub struct Fleet {
    watches: BTreeMap<WatchId, BTreeMap<Box<str>, Box<Member>>>,
    deadline: Duration,
}

impl Fleet {
    pub fn new(deadline: Duration) -> Self {
        Self { watches: BTreeMap::new(), deadline }
    }
}

impl Workloads for Fleet {
    fn follows(&self, resource: &str) -> bool {
        Kind::ALL.iter().any(|kind| kind.resource() == resource)
    }

    fn begin_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().values_mut().for_each(|member| member.listed = false);
    }

    fn end_list(&mut self, watch: &WatchId) {
        self.watches.entry(watch.clone()).or_default().retain(|_, member| member.listed);
    }

    fn see(&mut self, watch: &WatchId, json: &str, deleted: bool) {
        let Some((mut resource, members)) = Resource::read(&Object::json(json, "")).zip(self.watches.get_mut(watch))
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
            let children = |place: &Place| WatchId { place: place.clone(), resource: Kind::Deployment.resource() };
            let (fresh, complete) = (is_fresh(watch), unfiltered && is_fresh(&children(&watch.place)));
            verdicts.extend(members.values().map(|member| {
                let Judgement { verdict, cause, summary, .. } = roll.judge(member, complete);
                let Resource { kind, namespace, name, .. } = &member.resource;
                let (kind, namespace, name) = (kind.name().into(), namespace.clone(), name.clone());
                let workload = Workload { kind, namespace, name, verdict, cause, message: summary.into() };
                if fresh {
                    return workload;
                }
                let message = "its watch is not open".into();
                Workload { verdict: Verdict::Unknown, cause: crate::judge::workloads::Cause::None, message, ..workload }
            }));
        }
        verdicts
    }
}
