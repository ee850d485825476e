//! Starts and stops one task for each watch that the ledger allows.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Instant};

use tokio::task::{JoinHandle, spawn_local};

use super::Sidecar;
use crate::{
    cluster::{
        inquest::Object,
        list::Collection,
        watch::{Signal, Watch},
    },
    judge::{
        Facts,
        objects::ObjectCheck,
        stall::Touch,
        trouble::Trouble,
        watches::{self, Phase, WatchId, WatchState},
        workloads::Workloads,
    },
    requirements::{plan::Need, profile::Mark, selector::Selector},
};

pub const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct Watches {
    running: BTreeMap<WatchId, Running>,
    /// Of the ledger that `running` reflects.
    revision: u64,
}

struct Running {
    spec: WatchSpec,
    _task: Task,
}

/// What one watch asks for, and what it does with the objects. A change to it replaces the watch.
#[derive(Clone, PartialEq, Eq)]
struct WatchSpec {
    collection: Collection,
    mark: Option<Mark>,
    /// Picks the objects that the operator reconciles, where the API server sends more than those.
    reconciled: Selector,
    /// Picks the objects that an operator that started now would read.
    read_at_start: Selector,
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
        facts.objects.retain(|id| wanted.get(id).is_some_and(|wanted| wanted.possible));
        if let Some(workloads) = &sidecar.options.workloads {
            workloads.borrow_mut().retain(&|id| wanted.contains_key(id));
        }
        for (id, wanted) in wanted {
            let spec = spec(sidecar, facts, &id, &wanted.need).filter(|_| wanted.possible);
            let state = facts.watches.entry(id.clone()).or_insert_with(|| WatchState::new(wanted.need.clone()));
            state.need = wanted.need;
            if self.running.get(&id).map(|running| &running.spec) == spec.as_ref() {
                continue;
            }
            state.failing = None;
            state.was_interrupted |= spec.is_none();
            state.phase = if spec.is_some() { Phase::Listing } else { Phase::Waiting };
            self.running.remove(&id);
            if let Some(spec) = spec {
                let task = Task(spawn_local(keep_open(sidecar.clone(), id.clone(), spec.clone())));
                self.running.insert(id, Running { spec, _task: task });
            }
        }
        sidecar.traffic.watches.set(self.running.len().try_into().unwrap_or(u32::MAX));
    }
}

fn spec(sidecar: &Sidecar, facts: &Facts, id: &WatchId, need: &Need) -> Option<WatchSpec> {
    let mut collection = collection(facts, id, need)?;
    collection.metadata_only = follower(sidecar, id).is_none();
    let (mut reconciled, mut read_at_start) = (Selector::default(), Selector::default());
    if let Some(check) = sidecar.options.object_checks.get(&id.resource) {
        // An object outside the selector can stop the operator too, so we take them all and select here.
        reconciled = Selector::parse(&std::mem::take(&mut collection.selector))?;
        collection.metadata_only = false;
        if !check.ignores_selector {
            read_at_start = Selector::parse(facts.config.disk.selector.as_deref().unwrap_or_default())?;
        }
    }
    Some(WatchSpec { collection, mark: need.follow()?.mark.clone(), reconciled, read_at_start })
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

async fn keep_open(sidecar: Rc<Sidecar>, id: WatchId, spec: WatchSpec) {
    let check = sidecar.options.object_checks.get(&id.resource);
    let workloads = follower(&sidecar, &id);
    let handler = Handler { sidecar: &sidecar, id: &id, spec: &spec, check, workloads };
    Watch {
        api: &sidecar.api,
        traffic: &sidecar.traffic,
        collection: &spec.collection,
        wants_objects: spec.mark.is_some() || workloads.is_some() || check.is_some(),
        signal: &mut |signal| handler.handle(signal),
    }
    .run()
    .await;
}

/// Turns what one watch reports into facts.
struct Handler<'a> {
    sidecar: &'a Sidecar,
    id: &'a WatchId,
    spec: &'a WatchSpec,
    check: Option<&'a ObjectCheck>,
    workloads: Option<&'a RefCell<Box<dyn Workloads>>>,
}

impl Handler<'_> {
    fn handle(&self, signal: Signal) {
        let facts = &mut *self.sidecar.facts.borrow_mut();
        let Some(state) = facts.watches.get_mut(self.id) else { return };
        let before = state.phase;
        match signal {
            Signal::Alive => state.prove(Instant::now()),
            Signal::Failed(trouble) => self.fail(facts, trouble),
            Signal::Listing => self.begin_list(facts),
            Signal::Listed => self.end_list(facts),
            Signal::Applied(json) => self.see(facts, json, false),
            Signal::Deleted(json) => self.see(facts, json, true),
        }
        if facts.watches.get(self.id).is_some_and(|state| state.phase != before) {
            self.sidecar.changed.notify_one();
        }
    }

    fn fail(&self, facts: &mut Facts, mut trouble: Trouble) {
        let Some(state) = facts.watches.get_mut(self.id) else { return };
        // Only a review may call something denied, and only discovery may call a kind gone.
        if trouble.is(403) {
            trouble.message = "the API server would not start the watch".into();
        }
        if state.phase != Phase::Failing && (trouble.is(403) || trouble.is(404)) {
            facts.ledger.mark_stale(&self.id.place);
            facts.ledger.discovery_is_stale |= trouble.is(404);
            self.sidecar.review_now.notify_one();
        }
        state.fail(trouble, Instant::now());
    }

    fn begin_list(&self, facts: &mut Facts) {
        facts.stalls.begin_list(self.id);
        if self.check.is_some() {
            facts.objects.begin_list(self.id);
        }
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().begin_list(self.id);
        }
    }

    fn end_list(&self, facts: &mut Facts) {
        facts.stalls.end_list(self.id);
        if facts.watches.get_mut(self.id).is_some_and(|state| std::mem::take(&mut state.was_interrupted)) {
            facts.stalls.note_repair(self.id);
        }
        facts.objects.end_list(self.id);
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().end_list(self.id);
        }
    }

    fn see(&self, facts: &mut Facts, json: &str, deleted: bool) {
        let Some(object) = Object::parse(json) else { return };
        let metadata = &object.metadata;
        if let Some(check) = self.check {
            let is_read = !deleted && self.spec.read_at_start.matches(&metadata.labels);
            let field = if is_read { (check.unreadable_field)(json) } else { None };
            facts.objects.record(self.id, &metadata.namespace, &metadata.name, field);
        }
        let is_gone = deleted || !self.spec.reconciled.matches(&metadata.labels);
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().see(self.id, json, is_gone);
        }
        if let Some(mark) = &self.spec.mark {
            let mut sighting = object.sighting(mark);
            if is_gone {
                sighting.state = Touch::Gone;
            }
            facts.stalls.see(self.id, sighting, Instant::now());
        }
    }
}
