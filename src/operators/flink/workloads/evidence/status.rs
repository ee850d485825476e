//! The facts that take no request: what the resource's status and the JobManager's Deployment say.

use crate::{
    operators::flink::{
        FlinkKind,
        workloads::resource::{FlinkResource, JobManagerStatus},
    },
    workloads::{evidence::Fact, rollout::Rollout},
};

/// What the JobManager's Deployment shows.
pub fn rollout_fact(resource: &FlinkResource, rollout: Rollout) -> Option<Fact> {
    const SOURCE: &str = "Deployment";
    if resource.kind != FlinkKind::Deployment {
        return None;
    }
    Some(match rollout {
        Rollout::Unknown => return None,
        Rollout::Absent if resource.job_manager == JobManagerStatus::Absent && !resource.has_status => return None,
        Rollout::Absent => Fact::new(SOURCE, None, "the JobManager has no Deployment"),
        Rollout::Stopped => Fact::new(SOURCE, None, "the JobManager is scaled to zero, or being deleted"),
        Rollout::Ready(since) => Fact::new(SOURCE, since, "the JobManager is ready"),
        Rollout::NotReady(since) => Fact::new(SOURCE, since, "the JobManager has no ready pod"),
    })
}

/// What the status itself says, in the operator's own words.
pub fn status_fact(resource: &FlinkResource) -> Fact {
    let states = [
        ("job", resource.job.as_str()),
        ("JobManager", resource.job_manager.as_str()),
        ("reconciliation", resource.reconciliation.as_str()),
        ("snapshot", resource.snapshot.as_str()),
        ("blue/green", resource.blue_green.as_str()),
    ];
    let mut parts: Vec<_> =
        states.iter().filter(|(_, state)| !state.is_empty()).map(|(of, state)| format!("{of} {state}")).collect();
    // A deletion raises the generation too.
    parts.extend((resource.spec_pending && resource.deleted.is_none()).then(|| "an edit is waiting".into()));
    parts.extend(resource.deleted.is_some().then(|| "being deleted".into()));
    let text = if parts.is_empty() { "the operator has written none".into() } else { parts.join(", ") };
    let at = resource.deleted.or(resource.runtime.running_since).or(resource.state_changed_at).or(resource.applied_at);
    Fact::new("status", at, text).with_detail(resource.failure.as_ref().and_then(|failure| failure.line.clone()))
}
