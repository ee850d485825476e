//! The `OperatorStalled` finding.

use std::{collections::BTreeSet, time::Instant};

use super::{
    access::lacking_for_some_versions,
    finding::{Finding, Reason, Severity},
    liveness,
    restart::RestartSafety,
};
use crate::{
    state::{State, access::NamespaceGroup, election::Leader},
    text::{format_duration, truncated_list},
};

pub(super) fn finding(
    state: &State,
    groups: &[NamespaceGroup],
    restart: &RestartSafety,
    now: Instant,
) -> Option<Finding> {
    let stalled: Vec<_> =
        state.stalls.stalled().filter_map(|(id, pending)| Some((id, pending.stalled_object()?))).collect();
    let (first, name) = stalled.first()?;
    let objects = stalled.iter().map(|(id, name)| format!("{} {}/{name}", id.watch.resource, id.namespace));
    let mut summary = format!(
        "the operator has not touched {} for {}",
        truncated_list(objects, 2),
        format_duration(state.policy.stall_after)
    );
    let annotate = format!(
        "annotate the object to wake the operator: kubectl -n {} annotate --overwrite {} {name} woken=\"$(date +%s)\"",
        first.namespace, first.watch.resource
    );

    let lacking_verbs = lacking_finalizer_verbs(state, groups);
    let is_leader = state.leader(now) == Leader::ThisPod;
    let fix = if !is_leader {
        summary = format!("{summary}; this pod is not known to be the leader");
        format!("ask the sidecar of the pod that holds the Lease, or {annotate}")
    } else if !lacking_verbs.is_empty() {
        summary = format!("{summary}; possible cause: {}", lacking_verbs.join("; "));
        format!("give --operator-version to settle that, grant what is lacking, then {annotate}")
    } else if state.stalls.stalled().all(|(_, pending)| pending.lacked_permission) {
        format!("it came while a permission was lacking, so {annotate}")
    } else {
        format!("{annotate}; if that does nothing, {}", liveness::advice(&state.restarts.for_stall, restart))
    };
    let namespaces: BTreeSet<_> = stalled.iter().map(|(id, _)| id.namespace.clone()).collect();
    let finding = Finding::new(Reason::OperatorStalled, Severity::error_if(is_leader), summary, fix);
    Some(Finding { namespaces: namespaces.into_iter().collect(), ..finding })
}

/// Whether a stall has lasted for `--restart-after`.
pub(super) fn is_long(state: &State, now: Instant) -> bool {
    state.stalls.pending.values().any(|pending| pending.has_stalled_for(state.policy.restart_after, now))
}

/// Whether a stall gives `/livez` a reason to ask for a restart.
pub(super) fn restart_may_help(state: &State, groups: &[NamespaceGroup], now: Instant) -> bool {
    is_long(state, now) && lacking_finalizer_verbs(state, groups).is_empty()
}

/// With no version given, the verb with which this version adds its finalizer may be one that is denied.
fn lacking_finalizer_verbs(state: &State, groups: &[NamespaceGroup]) -> Vec<String> {
    lacking_for_some_versions(groups, |need| {
        need.source.either.is_some()
            && state.stalls.stalled().any(|(id, _)| id.watch.resource == need.permission.kind())
    })
}
