//! The `watch` tasks: one for each watch that the plan asks for and the reviews allow.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    Sidecar,
    task::{self, AbortOnDrop},
};
use crate::{
    k8s::{
        list::Collection,
        watch::{WatchEvent, Watcher},
        watched_object::WatchedObject,
    },
    spec::{plan::RequiredPermission, profile::ReconcileMarker, selector::Selector},
    state::{
        State,
        objects::ObjectCheck,
        observation::{Observation, SeenObject, WatchUpdate},
        watches::{self, WatchId},
    },
};

pub const PAGE_SIZE: usize = 100;

#[derive(Default)]
pub struct WatchTasks {
    running: BTreeMap<WatchId, (WatchRequest, AbortOnDrop)>,
    /// The revision of the access state that `running` reflects.
    revision: u64,
}

/// What one watch asks for, and what it does with the objects. A change to it replaces the watch.
#[derive(Clone, PartialEq, Eq)]
struct WatchRequest {
    collection: Collection,
    /// What the operator leaves on each new object, if stalls are detected on this kind.
    marker: Option<ReconcileMarker>,
    /// `--workloads` judges this kind.
    has_workloads: bool,
    /// Picks the objects that the operator reconciles, where the API server sends more than those.
    reconciled: Selector,
    /// Picks the objects that an operator that started now would read.
    read_at_start: Selector,
}

impl WatchTasks {
    /// Starts, replaces and stops tasks to match the plan and the reviews.
    pub(super) fn sync(&mut self, sidecar: &Rc<Sidecar>) {
        let store = &sidecar.store;
        let revision = store.read().access.revision;
        if revision == self.revision {
            return;
        }
        self.revision = revision;
        let wanted = watches::wanted(&store.read().access);
        self.running.retain(|id, _| wanted.contains_key(id));
        store.observe(Observation::WatchesPlanned(&wanted));

        for (id, wanted) in wanted {
            let request = if wanted.possible { request(sidecar, &id, &wanted.need) } else { None };
            if self.running.get(&id).map(|(running, _)| running) == request.as_ref() {
                continue;
            }
            if let Some(request) = request {
                store.observe(Observation::Watch(&id, WatchUpdate::Started));
                let task = task::spawn("watch", keep_open(sidecar.clone(), id.clone(), request.clone()));
                self.running.insert(id, (request, AbortOnDrop(task)));
            } else {
                store.observe(Observation::Watch(&id, WatchUpdate::Stopped));
                self.running.remove(&id);
            }
        }
        sidecar.watch_limiter.watches.set(self.running.len().try_into().unwrap_or(u32::MAX));
    }
}

fn request(sidecar: &Sidecar, id: &WatchId, need: &RequiredPermission) -> Option<WatchRequest> {
    let state = sidecar.store.read();
    let mut request = WatchRequest {
        collection: collection(&state, id, need)?,
        marker: need.watch_spec()?.marker.clone(),
        has_workloads: state.workloads.as_ref().is_some_and(|workloads| workloads.watches_resource(&id.resource)),
        reconciled: Selector::default(),
        read_at_start: Selector::default(),
    };
    request.collection.metadata_only = !request.has_workloads;
    if let Some(check) = sidecar.options.object_checks.get(&id.resource) {
        // An object outside the selector can stop the operator too, so we take them all and select here.
        request.reconciled = Selector::parse(&std::mem::take(&mut request.collection.selector))?;
        request.collection.metadata_only = false;
        if !check.ignores_selector {
            request.read_at_start = Selector::parse(state.config.disk.selector.as_deref().unwrap_or_default())?;
        }
    }
    Some(request)
}

/// The objects that a watch is about. A kind with a marker is one that the operator reconciles, so its selector applies.
pub(super) fn collection(state: &State, id: &WatchId, need: &RequiredPermission) -> Option<Collection> {
    let spec = need.watch_spec()?;
    let mut selectors: Vec<_> = spec.selector.iter().map(String::as_str).collect();
    if spec.marker.is_some() {
        selectors.extend(state.config.selectors().map(String::as_str));
    }
    let path = need.kind.as_ref()?.path(&id.target);
    Some(Collection {
        path,
        selector: selectors.join(","),
        field_selector: String::new(),
        metadata_only: true,
        page_size: PAGE_SIZE,
        from_cache: false,
    })
}

async fn keep_open(sidecar: Rc<Sidecar>, id: WatchId, request: WatchRequest) {
    let check = sidecar.options.object_checks.get(&id.resource);
    let mut on_event = |event: WatchEvent| {
        let update = match event {
            WatchEvent::Alive => Some(WatchUpdate::Alive),
            WatchEvent::Failed(error) => Some(WatchUpdate::Failed(error)),
            WatchEvent::Listing => Some(WatchUpdate::Listing { checks_objects: check.is_some() }),
            WatchEvent::Listed => Some(WatchUpdate::Listed),
            WatchEvent::Applied(json) => read_object(&request, check, json, false).map(WatchUpdate::Object),
            WatchEvent::Deleted(json) => read_object(&request, check, json, true).map(WatchUpdate::Object),
        };
        if let Some(update) = update {
            sidecar.store.observe(Observation::Watch(&id, update));
        }
    };
    let watcher = Watcher {
        api: &sidecar.api,
        limiter: &sidecar.watch_limiter,
        collection: &request.collection,
        wants_objects: request.marker.is_some() || request.has_workloads || check.is_some(),
        on_event: &mut on_event,
    };
    watcher.run().await;
}

fn read_object<'a>(
    request: &WatchRequest,
    check: Option<&ObjectCheck>,
    json: &'a str,
    is_deleted: bool,
) -> Option<SeenObject<'a>> {
    let object = WatchedObject::parse(json)?;
    let metadata = &object.metadata;
    let mut seen = SeenObject::named(metadata.namespace.clone(), metadata.name.clone());
    seen.is_gone = is_deleted || !request.reconciled.matches(&metadata.labels);
    seen.workload_json = request.has_workloads.then_some(json);
    if let Some(check) = check
        && !is_deleted
        && request.read_at_start.matches(&metadata.labels)
    {
        seen.unreadable_field = (check.unreadable_field)(json);
    }
    if let Some(marker) = &request.marker {
        let (reconcile, progress) = object.into_events(marker, seen.is_gone);
        seen.reconcile = Some(reconcile);
        seen.progress = Some(progress);
    }
    Some(seen)
}
