//! Reads the objects that wait for the operator, to confirm or rule out a stall.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{task::spawn_local, time::timeout};

use super::Sidecar;
use crate::{
    k8s::{list::Collection, stall_check, stall_check::MarkWrite},
    spec::{names::Target, profile::ReconcileMarker, rules::Permission},
    state::{
        access::AccessDecision,
        stalls::{Generations, StallCheck, StallCheckResult},
    },
};

/// How many checks begin in one turn.
const CHECKS_AT_ONCE: usize = 16;
/// A check may list many pages.
const CHECK_DEADLINE: Duration = Duration::from_mins(5);

/// Each check is a task of its own, so that a webhook that hangs in one namespace delays no other.
pub(super) fn start_due_checks(sidecar: &Rc<Sidecar>) {
    let stall_after = sidecar.options.policy.stall_after;
    let due = sidecar.state.borrow_mut().stalls.start_inquests(CHECKS_AT_ONCE, stall_after, Instant::now());
    for stall_check in due {
        let sidecar = sidecar.clone();
        spawn_local(async move {
            let result = timeout(CHECK_DEADLINE, check(&sidecar, &stall_check)).await.ok().flatten();
            sidecar.state.borrow_mut().stalls.record_result(&stall_check, result, stall_after, Instant::now());
            sidecar.changed.notify_one();
        });
    }
}

/// `None` if a request fails, or the kind is no longer watched.
async fn check(sidecar: &Sidecar, stall_check: &StallCheck) -> Option<(Generations, Option<StallCheckResult>)> {
    let StallCheck { queue, object } = stall_check;
    let need = sidecar.state.borrow().watches.get(&queue.watch)?.need.clone();
    let (kind, mark) = (need.kind.as_ref()?, need.follow()?.mark.as_ref()?);
    let subresource = if *mark == ReconcileMarker::Status && kind.verbs_of("status").is_some() { "status" } else { "" };
    let (collection, verbs) = {
        let state = sidecar.state.borrow();
        let reconciled = super::watching::collection(&state, &queue.watch, &need)?;
        let path = kind.path(&Target::In(queue.namespace.clone()));
        let namespace_access = state.access.targets.get(&queue.watch.target)?;
        let is_not_denied = |verb: &&str| {
            let write = Permission { verb: (*verb).into(), subresource: subresource.into(), ..need.permission.clone() };
            namespace_access.verdict(&write) != AccessDecision::Denied
        };
        let verbs = ["patch", "update"].into_iter().filter(is_not_denied).collect();
        (Collection { path, metadata_only: false, ..reconciled }, verbs)
    };
    let uid = object.as_ref().map(|(_, uid)| uid.as_str());
    stall_check::hold(&sidecar.api, &collection, &MarkWrite { mark, subresource, verbs }, uid).await.ok()
}
