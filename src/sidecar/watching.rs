//! Starts and stops one task for each watch that the ledger allows.

use std::{collections::BTreeMap, rc::Rc, time::Instant};

use tokio::task::JoinHandle;

use super::Sidecar;
use crate::{
    cluster::{
        list::Collection,
        watch::{Signal, Watch},
    },
    judge::watches::{self, Phase, Wanted, WatchId},
    requirements::profile::{Level, Origin},
};

const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct Watches {
    running: BTreeMap<WatchId, Running>,
    /// Of the ledger that `running` reflects.
    revision: u64,
}

struct Running {
    collection: Collection,
    task: JoinHandle<()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Watches {
    pub(super) fn reconcile(&mut self, sidecar: &Rc<Sidecar>) {
        if self.running.values().any(|running| running.task.is_finished()) {
            sidecar.board.vitals.stopped("watch");
        }
        let facts = &mut *sidecar.facts.borrow_mut();
        if std::mem::replace(&mut self.revision, facts.ledger.revision) == facts.ledger.revision {
            return;
        }
        let wanted = watches::wanted(&facts.ledger);
        self.running.retain(|id, _| wanted.contains_key(id));
        facts.watches.retain(|id, _| wanted.contains_key(id));
        for (id, wanted) in wanted {
            let collection = collection(&id, &wanted);
            let state = facts.watches.entry(id.clone()).or_default();
            state.required = wanted.need.level == Level::Required;
            if self.running.get(&id).map(|running| &running.collection) == collection.as_ref() {
                continue;
            }
            state.failing = None;
            state.phase = if collection.is_some() { Phase::Listing } else { Phase::Waiting };
            self.running.remove(&id);
            if let Some(collection) = collection {
                let task = tokio::task::spawn_local(keep_open(sidecar.clone(), id.clone(), collection.clone()));
                self.running.insert(id, Running { collection, task });
            }
        }
        sidecar.traffic.watches.set(self.running.len().try_into().unwrap_or(u32::MAX));
    }
}

fn collection(id: &WatchId, wanted: &Wanted) -> Option<Collection> {
    let Origin::Watch(follow) = &wanted.need.source.origin else { return None };
    let kind = wanted.need.kind.as_ref().filter(|_| wanted.possible)?;
    let selector = follow.selector.clone().unwrap_or_default();
    Some(Collection { path: kind.path(&id.place), selector, metadata_only: true, page_size: PAGE_SIZE })
}

async fn keep_open(sidecar: Rc<Sidecar>, id: WatchId, collection: Collection) {
    let mut signal = |signal: Signal| {
        let (facts, now) = (&mut *sidecar.facts.borrow_mut(), Instant::now());
        let Some(state) = facts.watches.get_mut(&id) else { return };
        let before = state.phase;
        match signal {
            Signal::Alive => state.prove(now),
            Signal::Failed(mut trouble) => {
                // Only a review may call something denied, and only discovery may call a kind gone.
                if trouble.is(403) {
                    trouble.message = "the API server would not start the watch".into();
                }
                if before != Phase::Failing && (trouble.is(403) || trouble.is(404)) {
                    facts.ledger.mark_stale(&id.place);
                    sidecar.rediscover.set(trouble.is(404) || sidecar.rediscover.get());
                    sidecar.review_now.notify_one();
                }
                state.fail(trouble, now);
            }
            _ => {}
        }
        if state.phase != before {
            sidecar.changed.notify_one();
        }
    };
    let (api, traffic) = (&sidecar.api, &sidecar.traffic);
    Watch { api, traffic, collection: &collection, wants_objects: false, signal: &mut signal }.run().await;
}
