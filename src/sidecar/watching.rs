//! Starts and stops one task for each watch that the ledger allows.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Instant};

use tokio::task::{JoinHandle, spawn_local};

use super::Sidecar;
use crate::{
    k8s::{
        error::ApiError,
        list::Collection,
        stall_check::WatchedObject,
        watch::{Watch, WatchEvent},
    },
    spec::{plan::RequiredPermission, profile::ReconcileMarker, selector::Selector},
    state::{
        State,
        objects::ObjectCheck,
        stalls::ReconcileState,
        watches,
        watches::{WatchId, WatchPhase, WatchState},
    },
    workloads::WorkloadStore,
};

pub const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct Watches {
    running: BTreeMap<WatchId, Running>,
    /// Of the ledger that `running` reflects.
    revision: u64,
}

struct Running {
    spec: WatchRequest,
    _task: Task,
}

/// What one watch asks for, and what it does with the objects. A change to it replaces the watch.
#[derive(Clone, PartialEq, Eq)]
struct WatchRequest {
    collection: Collection,
    mark: Option<ReconcileMarker>,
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
        let state = &mut *sidecar.state.borrow_mut();
        if std::mem::replace(&mut self.revision, state.access.revision) == state.access.revision {
            return;
        }
        let wanted = watches::wanted(&state.access);
        self.running.retain(|id, _| wanted.contains_key(id));
        state.watches.retain(|id, _| wanted.contains_key(id));
        state.objects.retain(|id| wanted.get(id).is_some_and(|wanted| wanted.possible));
        if let Some(workloads) = &sidecar.options.workloads {
            workloads.borrow_mut().retain(&|id| wanted.contains_key(id));
        }
        for (id, wanted) in wanted {
            let spec = spec(sidecar, state, &id, &wanted.need).filter(|_| wanted.possible);
            let state = state.watches.entry(id.clone()).or_insert_with(|| WatchState::new(wanted.need.clone()));
            state.need = wanted.need;
            if self.running.get(&id).map(|running| &running.spec) == spec.as_ref() {
                continue;
            }
            state.failing = None;
            state.was_interrupted |= spec.is_none();
            state.phase = if spec.is_some() { WatchPhase::Listing } else { WatchPhase::Waiting };
            self.running.remove(&id);
            if let Some(spec) = spec {
                let task = Task(spawn_local(keep_open(sidecar.clone(), id.clone(), spec.clone())));
                self.running.insert(id, Running { spec, _task: task });
            }
        }
        sidecar.limiter.watches.set(self.running.len().try_into().unwrap_or(u32::MAX));
    }
}

fn spec(sidecar: &Sidecar, state: &State, id: &WatchId, need: &RequiredPermission) -> Option<WatchRequest> {
    let mut collection = collection(state, id, need)?;
    collection.metadata_only = follower(sidecar, id).is_none();
    let (mut reconciled, mut read_at_start) = (Selector::default(), Selector::default());
    if let Some(check) = sidecar.options.object_checks.get(&id.resource) {
        // An object outside the selector can stop the operator too, so we take them all and select here.
        reconciled = Selector::parse(&std::mem::take(&mut collection.selector))?;
        collection.metadata_only = false;
        if !check.ignores_selector {
            read_at_start = Selector::parse(state.config.disk.selector.as_deref().unwrap_or_default())?;
        }
    }
    Some(WatchRequest { collection, mark: need.follow()?.mark.clone(), reconciled, read_at_start })
}

/// A kind that the operator marks is one that it reconciles, so its selector applies.
pub(super) fn collection(state: &State, id: &WatchId, need: &RequiredPermission) -> Option<Collection> {
    let follow = need.follow()?;
    let selectors = follow.selector.iter().chain(state.config.selectors().filter(|_| follow.mark.is_some()));
    let selector = selectors.map(String::as_str).collect::<Vec<_>>().join(",");
    Some(Collection { path: need.kind.as_ref()?.path(&id.target), selector, metadata_only: true, page_size: PAGE_SIZE })
}

fn follower<'a>(sidecar: &'a Sidecar, id: &WatchId) -> Option<&'a RefCell<Box<dyn WorkloadStore>>> {
    sidecar.options.workloads.as_ref().filter(|workloads| workloads.borrow().follows(&id.resource))
}

async fn keep_open(sidecar: Rc<Sidecar>, id: WatchId, spec: WatchRequest) {
    let check = sidecar.options.object_checks.get(&id.resource);
    let workloads = follower(&sidecar, &id);
    let handler = Handler { sidecar: &sidecar, id: &id, spec: &spec, check, workloads };
    Watch {
        api: &sidecar.api,
        limiter: &sidecar.limiter,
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
    spec: &'a WatchRequest,
    check: Option<&'a ObjectCheck>,
    workloads: Option<&'a RefCell<Box<dyn WorkloadStore>>>,
}

impl Handler<'_> {
    fn handle(&self, signal: WatchEvent) {
        let state = &mut *self.sidecar.state.borrow_mut();
        let Some(watch) = state.watches.get_mut(self.id) else { return };
        let before = watch.phase;
        match signal {
            WatchEvent::Alive => watch.prove(Instant::now()),
            WatchEvent::Failed(error) => self.fail(state, error),
            WatchEvent::Listing => self.begin_list(state),
            WatchEvent::Listed => self.end_list(state),
            WatchEvent::Applied(json) => self.see(state, json, false),
            WatchEvent::Deleted(json) => self.see(state, json, true),
        }
        if state.watches.get(self.id).is_some_and(|state| state.phase != before) {
            self.sidecar.changed.notify_one();
        }
    }

    fn fail(&self, state: &mut State, mut error: ApiError) {
        let Some(watch) = state.watches.get_mut(self.id) else { return };
        // Only a review may call something denied, and only discovery may call a kind gone.
        if error.is(403) {
            error.message = "the API server would not start the watch".into();
        }
        if watch.phase != WatchPhase::Failing && (error.is(403) || error.is(404)) {
            state.access.mark_stale(&self.id.target);
            state.access.discovery_is_stale |= error.is(404);
            self.sidecar.review_now.notify_one();
        }
        watch.fail(error, Instant::now());
    }

    fn begin_list(&self, state: &mut State) {
        state.stalls.begin_list(self.id);
        if self.check.is_some() {
            state.objects.begin_list(self.id);
        }
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().begin_list(self.id);
        }
    }

    fn end_list(&self, state: &mut State) {
        state.stalls.end_list(self.id);
        if state.watches.get_mut(self.id).is_some_and(|state| std::mem::take(&mut state.was_interrupted)) {
            state.stalls.note_repair(self.id);
        }
        state.objects.end_list(self.id);
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().end_list(self.id);
        }
    }

    fn see(&self, state: &mut State, json: &str, deleted: bool) {
        let Some(object) = WatchedObject::parse(json) else { return };
        let metadata = &object.metadata;
        if let Some(check) = self.check {
            let is_read = !deleted && self.spec.read_at_start.matches(&metadata.labels);
            let field = if is_read { (check.unreadable_field)(json) } else { None };
            state.objects.record(self.id, &metadata.namespace, &metadata.name, field);
        }
        let is_gone = deleted || !self.spec.reconciled.matches(&metadata.labels);
        if let Some(workloads) = self.workloads {
            workloads.borrow_mut().see(self.id, json, is_gone);
        }
        if let Some(mark) = &self.spec.mark {
            let mut object_event = object.object_event(mark);
            if is_gone {
                object_event.state = ReconcileState::Gone;
            }
            state.stalls.see(self.id, object_event, Instant::now());
        }
    }
}
