//! Weighs untouched objects against everything else that we know.

use std::time::Instant;

use super::{
    Facts, Policy,
    election::Leader,
    finding::{Finding, Reason, Severity},
    ledger::Group,
    restart,
    stall::QueueId,
    watches::Phase,
};
use crate::{
    requirements::profile::{Level, Mark},
    text::{some_of, span},
};

/// Holds the clock of every queue that the operator has a reason to leave alone.
pub(super) fn excuse(facts: &mut Facts, policy: &Policy, now: Instant) {
    facts.stalls.queues.retain(|id, _| facts.watches.contains_key(&id.watch));
    let working = facts.outage.is_none() && facts.operator_is_up() && facts.leader(&policy.pod, now) != Leader::Nobody;
    let leader_since = facts.election.as_ref().map(|election| election.holder_since);
    let scales = facts.ledger.scales();
    let marks_status = |id: &QueueId| {
        facts
            .watches
            .get(&id.watch)
            .and_then(|watch| watch.need.follow())
            .is_some_and(|follow| follow.mark == Some(Mark::Status))
    };
    let lacks_permission = |id: &QueueId| {
        let refused = facts.ledger.places.get(&id.watch.place).map(|standing| scales.refused(standing));
        refused.iter().flatten().any(|(need, level)| {
            let leaves_the_mark =
                need.source.either.is_some() || need.permission.subresource == "status" && marks_status(id);
            *level == Level::Required || leaves_the_mark && need.permission.kind() == id.watch.resource
        })
    };
    let is_expected = |id: &QueueId| {
        let Some(watch) = facts.watches.get(&id.watch).filter(|watch| watch.phase == Phase::Open) else { return false };
        let Some(follow) = watch.need.follow() else { return false };
        let has_controller = watch.need.certain || facts.stalls.traced.contains(&id.watch.resource);
        has_controller
            && [&facts.config.disk, &facts.config.running].iter().all(|settings| settings.has(&follow.marked_when))
            && facts.config.surely_covers(&id.namespace, now)
    };
    let excuses: Vec<_> =
        facts.stalls.queues.keys().map(|id| (lacks_permission(id), !working || !is_expected(id))).collect();
    for (queue, (unpermitted, unexpected)) in facts.stalls.queues.values_mut().zip(excuses) {
        queue.after_repair |= unpermitted;
        if unpermitted || unexpected {
            queue.excuse(now);
        } else if let Some(since) = leader_since {
            queue.excuse_until(since);
        }
    }
}

/// The finding, and whether a restart might cure it. `advice` says whether to restart the operator.
pub(super) fn stalled(
    facts: &Facts,
    policy: &Policy,
    groups: &[Group],
    advice: &str,
    now: Instant,
) -> Option<(Finding, bool)> {
    let stalled: Vec<_> =
        facts.stalls.queues.iter().filter_map(|(id, queue)| Some((id, queue, queue.stalled()?))).collect();
    let (first, _, name) = stalled.first()?;
    let objects = stalled.iter().map(|(id, _, name)| format!("{} {}/{name}", id.watch.resource, id.namespace));
    let mut summary = format!("the operator has not touched {} for {}", some_of(objects, 2), span(policy.stall_after));
    let annotate = format!(
        "annotate the object to wake the operator: kubectl -n {} annotate --overwrite {} {name} woken=\"$(date +%s)\"",
        first.namespace, first.watch.resource
    );

    // With no version given, the verb that this version uses for its finalizer may be the one that is missing.
    let suspects = restart::suspects(groups, |need| {
        need.source.either.is_some() && stalled.iter().any(|(id, ..)| id.watch.resource == need.permission.kind())
    });
    let is_leader = facts.leader(&policy.pod, now) == Leader::ThisPod;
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
