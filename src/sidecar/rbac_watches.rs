//! The `rbac-watch` tasks: where the account may watch Roles and bindings, a change that concerns us is reviewed at once.
//!
//! This only makes polling quicker, so nothing that goes wrong here is a finding.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use super::{
    Sidecar,
    task::{self, AbortOnDrop},
    watches::PAGE_SIZE,
};
use crate::{
    k8s::{
        list::Collection,
        watch::{WatchEvent, Watcher},
    },
    spec::{
        manifests::RbacObject,
        names::Target,
        rules::{Permission, RoleRef},
    },
    state::{
        observation::{Observation, Stale},
        rbac::RbacUpdate,
        store::Store,
    },
};

const GROUP: &str = "rbac.authorization.k8s.io";
/// Each kind, with its plural.
const KINDS: [(&str, &str); 4] = [
    ("Role", "roles"),
    ("RoleBinding", "rolebindings"),
    ("ClusterRole", "clusterroles"),
    ("ClusterRoleBinding", "clusterrolebindings"),
];
/// The authorizer learns of a change from a watch like ours, and can be a moment behind us. So we review twice.
const REVIEW_DELAYS: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

#[derive(Default)]
pub struct RbacWatchTasks {
    running: BTreeMap<&'static str, AbortOnDrop>,
}

impl RbacWatchTasks {
    /// Keeps a task for each kind that we may list and watch cluster-wide.
    pub(super) fn sync(&mut self, sidecar: &Rc<Sidecar>) {
        for (kind, plural) in KINDS {
            let may = |verb| sidecar.store.read().access.cluster_rules.grant(&Permission::new(verb, GROUP, plural));
            if may("list") && may("watch") {
                let start = || AbortOnDrop(task::spawn("rbac-watch", keep_open(sidecar.clone(), kind, plural)));
                self.running.entry(kind).or_insert_with(start);
            } else if self.running.remove(kind).is_some() {
                sidecar.store.observe(Observation::RbacWatch(kind, RbacUpdate::Closed));
            }
        }
    }
}

fn is_binding(kind: &str) -> bool {
    kind.ends_with("Binding")
}

async fn keep_open(sidecar: Rc<Sidecar>, kind: &'static str, plural: &str) {
    let store = &sidecar.store;
    let observe = |update| {
        store.observe(Observation::RbacWatch(kind, update));
    };
    let mut is_listing = false;
    let mut on_event = |event: WatchEvent| match event {
        WatchEvent::Listing => {
            is_listing = true;
            observe(RbacUpdate::Listing);
        }
        WatchEvent::Listed => {
            is_listing = false;
            observe(RbacUpdate::Listed);
        }
        WatchEvent::Alive => observe(RbacUpdate::Open),
        WatchEvent::Failed(_) => observe(RbacUpdate::Closed),
        // A list brings no review, and nothing is kept of a role.
        WatchEvent::Applied(_) if is_listing && !is_binding(kind) => {}
        WatchEvent::Applied(json) | WatchEvent::Deleted(json) => {
            let Ok(object) = serde_json::from_str(json) else { return };
            let mut affected = record_change(store, kind, object, matches!(event, WatchEvent::Deleted(_)));
            affected.retain(|target| store.read().access.targets.contains_key(target));
            if !is_listing && !affected.is_empty() {
                task::spawn("rbac-watch", review_soon(sidecar.clone(), affected));
            }
        }
    };
    let everything = Collection::of(&format!("{GROUP}/v1"), plural, &Target::Cluster);
    let watcher = Watcher {
        api: &sidecar.api,
        limiter: &sidecar.watch_limiter,
        collection: &Collection { metadata_only: !is_binding(kind), page_size: PAGE_SIZE, ..everything },
        wants_objects: true,
        on_event: &mut on_event,
    };
    watcher.run().await;
}

/// Records a changed Role or binding. Returns the targets where it may have changed our permissions.
fn record_change(store: &Store, kind: &'static str, object: RbacObject, is_deleted: bool) -> Vec<Target> {
    let target = object.namespace().map_or(Target::Cluster, Target::In);
    if !is_binding(kind) {
        let role = RoleRef { kind: kind.into(), name: object.metadata.name };
        return store.read().rbac_watches.targets_bound_to(&role, &target);
    }
    let is_ours = !is_deleted && store.read().identity.as_ref().is_some_and(|identity| object.binds(identity));
    let key = (target.clone(), object.metadata.name);
    let was_ours = store.read().rbac_watches.is_our_binding(kind, &key);
    store.observe(Observation::RbacWatch(kind, RbacUpdate::Binding(key, is_ours.then_some(object.role_ref))));
    if is_ours || was_ours { vec![target] } else { Vec::new() }
}

async fn review_soon(sidecar: Rc<Sidecar>, targets: Vec<Target>) {
    for delay in REVIEW_DELAYS {
        tokio::time::sleep(delay).await;
        for target in &targets {
            sidecar.store.observe(Observation::Stale(Stale::Permissions(target)));
        }
    }
}
