//! Weighs untouched objects against everything else that we know.

use std::time::Instant;

use crate::{
    health::{
        finding::{Finding, Reason, Severity},
        restart,
    },
    spec::profile::{Level, ReconcileMarker},
    state::{Policy, State, access::NamespaceGroup, election::Leader, stalls::QueueId, watches::WatchPhase},
    text::{format_duration, truncated_list},
};

/// Holds the clock of every queue that the operator has a reason to leave alone.
pub fn reset_timer(state: &mut State, policy: &Policy, now: Instant) {
    state.stalls.queues.retain(|id, _| state.watches.contains_key(&id.watch));
    let working = state.outage.is_none() && state.operator_is_up() && state.leader(&policy.pod, now) != Leader::Nobody;
    let leader_since = state.election.as_ref().map(|election| election.holder_since);
    let features = state.access.features();
    let marks_status = |id: &QueueId| {
        state
            .watches
            .get(&id.watch)
            .and_then(|watch| watch.need.follow())
            .is_some_and(|follow| follow.mark == Some(ReconcileMarker::Status))
    };
    let lacks_permission = |id: &QueueId| {
        let refused =
            state.access.targets.get(&id.watch.target).map(|namespace_access| features.refused(namespace_access));
        refused.iter().flatten().any(|(need, level)| {
            let leaves_the_mark =
                need.source.either.is_some() || need.permission.subresource == "status" && marks_status(id);
            *level == Level::Required || leaves_the_mark && need.permission.kind() == id.watch.resource
        })
    };
    let is_expected = |id: &QueueId| {
        let Some(watch) = state.watches.get(&id.watch).filter(|watch| watch.phase == WatchPhase::Open) else {
            return false;
        };
        let Some(follow) = watch.need.follow() else { return false };
        let has_controller = watch.need.in_all_versions || state.stalls.traced.contains(&id.watch.resource);
        has_controller
            && [&state.config.disk, &state.config.running].iter().all(|settings| settings.has(&follow.marked_when))
            && state.config.surely_covers(&id.namespace, now)
    };
    let excuses: Vec<_> =
        state.stalls.queues.keys().map(|id| (lacks_permission(id), !working || !is_expected(id))).collect();
    for (queue, (unpermitted, unexpected)) in state.stalls.queues.values_mut().zip(excuses) {
        queue.after_repair |= unpermitted;
        if unpermitted || unexpected {
            queue.reset_timer(now);
        } else if let Some(since) = leader_since {
            queue.excuse_until(since);
        }
    }
}

/// The finding, and whether a restart might cure it. `advice` says whether to restart the operator.
pub fn stalled(
    state: &State,
    policy: &Policy,
    groups: &[NamespaceGroup],
    advice: &str,
    now: Instant,
) -> Option<(Finding, bool)> {
    let stalled: Vec<_> =
        state.stalls.queues.iter().filter_map(|(id, queue)| Some((id, queue, queue.stalled()?))).collect();
    let (first, _, name) = stalled.first()?;
    let objects = stalled.iter().map(|(id, _, name)| format!("{} {}/{name}", id.watch.resource, id.namespace));
    let mut summary = format!(
        "the operator has not touched {} for {}",
        truncated_list(objects, 2),
        format_duration(policy.stall_after)
    );
    let annotate = format!(
        "annotate the object to wake the operator: kubectl -n {} annotate --overwrite {} {name} woken=\"$(date +%s)\"",
        first.namespace, first.watch.resource
    );

    // With no version given, the verb that this version uses for its finalizer may be the one that is missing.
    let suspects = restart::suspects(groups, |need| {
        need.source.either.is_some() && stalled.iter().any(|(id, ..)| id.watch.resource == need.permission.kind())
    });
    let is_leader = state.leader(&policy.pod, now) == Leader::ThisPod;
    let fix = if !is_leader {
        summary = format!("{summary}; this pod is not known to be the leader");
        format!("ask the sidecar of the pod that holds the Lease, or {annotate}")
    } else if !suspects.is_empty() {
        summary = format!("{summary}; possible cause: {}", suspects.join("; "));
        format!("give --operator-version to settle that, grant what is lacking, then {annotate}")
    } else if stalled.iter().all(|(_, queue, _)| queue.after_repair) {
        format!("it came while a permission was lacking, so {annotate}")
    } else {
        format!("{annotate}; if that does nothing, {advice}")
    };
    let mut namespaces: Vec<_> = stalled.iter().map(|(id, ..)| id.namespace.clone()).collect();
    namespaces.sort();
    namespaces.dedup();
    let curable =
        suspects.is_empty() && stalled.iter().any(|(_, queue, _)| queue.is_worth_a_restart(policy.restart_after, now));
    Some((
        Finding { namespaces, ..Finding::new(Reason::OperatorStalled, Severity::error_if(is_leader), summary, fix) },
        curable,
    ))
}
