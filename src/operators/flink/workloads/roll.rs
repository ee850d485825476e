//! Many resources together: finds each one's relative, and remembers what only watching can tell.

use std::{collections::HashMap, time::Duration};

use super::{
    Context, Judgement, Millis, Relative, Resource, judge,
    resource::{Job, Stage},
};
use crate::operators::flink::FlinkKind;

/// One restart that we watch happen gets this long before it counts as a loop.
const STUMBLE: Millis = 60_000;

pub struct Member {
    pub resource: Resource,
    unsettled_since: Option<Millis>,
    /// When it last went from running to restarting, and whether that was the first time in a long while.
    stumble: Option<(Millis, bool)>,
    /// Seen since the current list began.
    pub(super) listed: bool,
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
        let deployments = members.filter(|member| member.resource.kind == FlinkKind::Deployment);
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
            (FlinkKind::SessionJob, _) => cluster.as_deref().and_then(find),
            // After an aborted transition, the colour that is in trouble explains it.
            (FlinkKind::BlueGreen, _) if *job == Job::Failing => {
                ["blue", "green"].into_iter().filter_map(colour).min_by_key(|child| child.verdict)
            }
            (FlinkKind::BlueGreen, Stage::ActiveBlue | Stage::SavepointingBlue | Stage::ToGreen) => colour("blue"),
            (FlinkKind::BlueGreen, _) => colour("green"),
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
