//! The `stall-check` tasks: each reads the objects that wait for the operator, to confirm or rule out a stall.

use std::{rc::Rc, time::Duration};

use tokio::time::timeout;

use super::{Sidecar, task, watches};
use crate::{
    k8s::{
        list::Collection,
        stall_check::{self, MarkerWrite},
    },
    spec::{names::Target, profile::ReconcileMarker, rules::Permission},
    state::{
        access::AccessDecision,
        observation::Observation,
        stalls::{Generations, StallCheck, StallCheckResult},
    },
};

/// A check may list many pages.
const CHECK_DEADLINE: Duration = Duration::from_mins(5);

/// Each check is a task of its own, so that a webhook that hangs in one namespace delays no other.
pub(super) fn start_check(sidecar: &Rc<Sidecar>, check: StallCheck) {
    let sidecar = sidecar.clone();
    task::spawn("stall-check", async move {
        let outcome = timeout(CHECK_DEADLINE, run_check(&sidecar, &check)).await.ok().flatten();
        sidecar.store.observe(Observation::StallChecked(&check, outcome));
    });
}

/// `None` if a request fails, or the kind is no longer watched.
async fn run_check(sidecar: &Sidecar, check: &StallCheck) -> Option<(Generations, Option<StallCheckResult>)> {
    let StallCheck { id, object } = check;
    let need = sidecar.store.read().watches.get(&id.watch)?.need.clone();
    let kind = need.kind.as_ref()?;
    let marker = need.watch_spec()?.marker.as_ref()?;
    let subresource =
        if *marker == ReconcileMarker::Status && kind.verbs_of("status").is_some() { "status" } else { "" };

    let watched = watches::collection(&sidecar.store.read(), &id.watch, &need)?;
    let collection = Collection { path: kind.path(&Target::In(id.namespace.clone())), metadata_only: false, ..watched };
    let mut verbs = Vec::new();
    for verb in ["patch", "update"] {
        let write = Permission { verb: verb.into(), subresource: subresource.into(), ..need.permission.clone() };
        if sidecar.store.read().access.targets.get(&id.watch.target)?.decision(&write) != AccessDecision::Denied {
            verbs.push(verb);
        }
    }
    let uid = object.as_ref().map(|(_, uid)| uid.as_str());
    stall_check::run(&sidecar.api, &collection, &MarkerWrite { marker, subresource, verbs }, uid).await.ok()
}
