//! Reads the objects that wait for the operator, to confirm or rule out a stall.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{task::spawn_local, time::timeout};

use super::Sidecar;
use crate::{
    cluster::{
        inquest::{self, MarkWrite},
        list::Collection,
    },
    judge::{
        ledger::Verdict,
        stall::{Generations, Inquest, Testimony},
    },
    requirements::{names::Place, profile::Mark, rules::Permission},
};

/// How many checks begin in one turn.
const CHECKS_AT_ONCE: usize = 16;
/// A check may list many pages.
const CHECK_DEADLINE: Duration = Duration::from_mins(5);

/// Each check is a task of its own, so that a webhook that hangs in one namespace delays no other.
pub(super) fn start_due_checks(sidecar: &Rc<Sidecar>) {
    let stall_after = sidecar.options.policy.stall_after;
    let due = sidecar.facts.borrow_mut().stalls.start_inquests(CHECKS_AT_ONCE, stall_after, Instant::now());
    for inquest in due {
        let sidecar = sidecar.clone();
        spawn_local(async move {
            let result = timeout(CHECK_DEADLINE, check(&sidecar, &inquest)).await.ok().flatten();
            sidecar.facts.borrow_mut().stalls.hear(&inquest, result, stall_after, Instant::now());
            sidecar.changed.notify_one();
        });
    }
}

/// `None` if a request fails, or the kind is no longer watched.
async fn check(sidecar: &Sidecar, inquest: &Inquest) -> Option<(Generations, Option<Testimony>)> {
    let Inquest { queue, object } = inquest;
    let need = sidecar.facts.borrow().watches.get(&queue.watch)?.need.clone();
    let (kind, mark) = (need.kind.as_ref()?, need.follow()?.mark.as_ref()?);
    let subresource = if *mark == Mark::Status && kind.verbs_of("status").is_some() { "status" } else { "" };
    let (collection, verbs) = {
        let facts = sidecar.facts.borrow();
        let reconciled = super::watching::collection(&facts, &queue.watch, &need)?;
        let path = kind.path(&Place::In(queue.namespace.clone()));
        let standing = facts.ledger.places.get(&queue.watch.place)?;
        let is_not_denied = |verb: &&str| {
            let write = Permission { verb: (*verb).into(), subresource: subresource.into(), ..need.permission.clone() };
            standing.verdict(&write) != Verdict::Denied
        };
        let verbs = ["patch", "update"].into_iter().filter(is_not_denied).collect();
        (Collection { path, metadata_only: false, ..reconciled }, verbs)
    };
    let uid = object.as_ref().map(|(_, uid)| uid.as_str());
    inquest::hold(&sidecar.api, &collection, &MarkWrite { mark, subresource, verbs }, uid).await.ok()
}
