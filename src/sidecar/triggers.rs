//! Where the account may watch RBAC objects, a change that concerns us is reviewed at once.
//!
//! This only makes polling quicker, so nothing that goes wrong here is a finding.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::Duration};

use super::{Sidecar, watching::Task};
use crate::{
    k8s::{
        list::Collection,
        watch::{Watch, WatchEvent},
    },
    spec::{names::Target, rules::Permission},
    state::bindings::Bindings,
};

const GROUP: &str = "rbac.authorization.k8s.io";
const KINDS: [(&str, &str); 4] = [
    ("Role", "roles"),
    ("RoleBinding", "rolebindings"),
    ("ClusterRole", "clusterroles"),
    ("ClusterRoleBinding", "clusterrolebindings"),
];
/// The authorizer learns of a change from a watch like ours, so it can be a moment behind us. We look twice.
const LOOKS_AFTER: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(500)];

#[derive(Default)]
pub struct Triggers {
    tasks: BTreeMap<&'static str, Task>,
    bindings: Rc<RefCell<Bindings>>,
}

impl Triggers {
    pub(super) fn reconcile(&mut self, sidecar: &Rc<Sidecar>) {
        let rules = &sidecar.state.borrow().access.cluster_rules;
        for (kind, plural) in KINDS {
            if ["list", "watch"].iter().all(|verb| rules.grant(&Permission::new(verb, GROUP, plural))) {
                self.tasks.entry(kind).or_insert_with(|| {
                    Task(tokio::task::spawn_local(follow(sidecar.clone(), self.bindings.clone(), kind, plural)))
                });
            } else if self.tasks.remove(kind).is_some() {
                sidecar.rbac_watches.borrow_mut().remove(kind);
            }
        }
    }
}

async fn follow(sidecar: Rc<Sidecar>, bindings: Rc<RefCell<Bindings>>, kind: &'static str, plural: &str) {
    let mut listing = false;
    let mut signal = |signal: WatchEvent| match signal {
        WatchEvent::Listing => {
            listing = true;
            bindings.borrow_mut().forget(kind);
        }
        WatchEvent::Listed => listing = false,
        WatchEvent::Alive => drop(sidecar.rbac_watches.borrow_mut().insert(kind)),
        WatchEvent::Failed(_) => drop(sidecar.rbac_watches.borrow_mut().remove(kind)),
        WatchEvent::Applied(json) | WatchEvent::Deleted(json) => {
            let state = sidecar.state.borrow();
            let Some((object, identity)) = serde_json::from_str(json).ok().zip(state.identity.as_ref()) else { return };
            let targets = bindings.borrow_mut().see(kind, object, matches!(signal, WatchEvent::Deleted(_)), identity);
            if !listing && targets.iter().any(|target| state.access.targets.contains_key(target)) {
                tokio::task::spawn_local(review(sidecar.clone(), targets));
            }
        }
    };
    let everything = Collection::of(&format!("{GROUP}/v1"), plural, &Target::Cluster);
    let collection =
        Collection { metadata_only: !kind.ends_with("Binding"), page_size: super::watching::PAGE_SIZE, ..everything };
    let (api, limiter) = (&sidecar.api, &sidecar.limiter);
    Watch { api, limiter, collection: &collection, wants_objects: true, signal: &mut signal }.run().await;
}

async fn review(sidecar: Rc<Sidecar>, targets: Vec<Target>) {
    for delay in LOOKS_AFTER {
        tokio::time::sleep(delay).await;
        let access = &mut sidecar.state.borrow_mut().access;
        for target in &targets {
            access.mark_stale(target);
        }
        sidecar.review_now.notify_one();
    }
}
