//! Starts and stops one task for each watch that the ledger allows.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Instant};

use tokio::task::{JoinHandle, spawn_local};

use super::Sidecar;
use crate::{
    cluster::{
        inquest,
        list::Collection,
        watch::{Signal, Watch},
    },
    judge::{
        Facts,
        stall::Touch,
        watches::{self, Phase, WatchId, WatchState},
        workloads::Workloads,
    },
    requirements::plan::Need,
};

pub const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct Watches {
    running: BTreeMap<WatchId, Running>,
    /// Of the ledger that `running` reflects.
    revision: u64,
}

struct Running {
    collection: Collection,
    _task: Task,
}

/// Runs until this is dropped.
pub struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Watches {
    pub(super) fn reconcile(&mut self, sidecar: &Rc<Sidecar>) {
        let facts = &mut *sidecar.facts.borrow_mut();
        if std::mem::replace(&mut self.revision, facts.ledger.revision) == facts.ledger.revision {
            return;
        }
        let wanted = watches::wanted(&facts.ledger);
        self.running.retain(|id, _| wanted.contains_key(id));
        facts.watches.retain(|id, _| wanted.contains_key(id));
        if let Some(workloads) = &sidecar.options.workloads {
            workloads.borrow_mut().retain(&|id| wanted.contains_key(id));
        }
        for (id, wanted) in wanted {
            let collection = collection(facts, &id, &wanted.need).filter(|_| wanted.possible);
            let collection =
                collection.map(|some| Collection { metadata_only: follower(sidecar, &id).is_none(), ..some });
            let state = facts.watches.entry(id.clone()).or_insert_with(|| WatchState::new(wanted.need.clone()));
            state.need = wanted.need;
            if self.running.get(&id).map(|running| &running.collection) == collection.as_ref() {
                continue;
            }
            state.failing = None;
            state.phase = if collection.is_some() { Phase::Listing } else { Phase::Waiting };
            self.running.remove(&id);
            if let Some(collection) = collection {
                let task = Task(spawn_local(keep_open(sidecar.clone(), id.clone(), collection.clone())));
                self.running.insert(id, Running { collection, _task: task });
            }
        }
        sidecar.traffic.watches.set(self.running.len().try_into().unwrap_or(u32::MAX));
    }
}

/// A kind that the operator marks is one that it reconciles, so its selector applies.
pub(super) fn collection(facts: &Facts, id: &WatchId, need: &Need) -> Option<Collection> {
    let follow = need.follow()?;
    let selectors = follow.selector.iter().chain(facts.config.selectors().filter(|_| follow.mark.is_some()));
    let selector = selectors.map(String::as_str).collect::<Vec<_>>().join(",");
    Some(Collection { path: need.kind.as_ref()?.path(&id.place), selector, metadata_only: true, page_size: PAGE_SIZE })
}

fn follower<'a>(sidecar: &'a Sidecar, id: &WatchId) -> Option<&'a RefCell<Box<dyn Workloads>>> {
    sidecar.options.workloads.as_ref().filter(|workloads| workloads.borrow().follows(&id.resource))
}

async fn keep_open(sidecar: Rc<Sidecar>, id: WatchId, collection: Collection) {
    let mark = sidecar.facts.borrow().watches.get(&id).and_then(|state| state.need.follow()?.mark.clone());
    let follower = follower(&sidecar, &id);
    let mut signal = |signal: Signal| {
        match (follower.map(RefCell::borrow_mut), &signal) {
            (Some(mut workloads), Signal::Listing) => workloads.begin_list(&id),
            (Some(mut workloads), Signal::Listed) => workloads.end_list(&id),
            (Some(mut workloads), Signal::Applied(object)) => workloads.see(&id, object, false),
            (Some(mut workloads), Signal::Deleted(object)) => workloads.see(&id, object, true),
            _ => {}
        }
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
            Signal::Listing => facts.stalls.begin_list(&id),
            Signal::Listed => facts.stalls.end_list(&id),
            Signal::Applied(object) | Signal::Deleted(object) => {
                if let Some(mut sighting) = mark.as_ref().and_then(|mark| inquest::sighting(object, mark)) {
                    if matches!(signal, Signal::Deleted(_)) {
                        sighting.state = Touch::Gone;
                    }
                    facts.stalls.see(&id, sighting, now);
                }
            }
        }
        if state.phase != before {
            sidecar.changed.notify_one();
        }
    };
    let (api, traffic) = (&sidecar.api, &sidecar.traffic);
    Watch {
        api,
        traffic,
        collection: &collection,
        wants_objects: mark.is_some() || follower.is_some(),
        signal: &mut signal,
    }
    .run()
    .await;
}
