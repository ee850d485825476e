//! One full pass, for the commands that then exit.

use std::{cell::RefCell, collections::BTreeSet, time::Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::reviewer::{AccessReviewer, TARGETS_AT_ONCE};
use crate::{
    k8s::{api::Api, list::Collection, namespace::get_phase, watched_object::WatchedObject},
    spec::{
        names::{Namespace, Target},
        probe_spec::ProbeSpec,
        settings::ParsedConfig,
    },
    state::{
        Policy, State,
        access::ReviewMode,
        config::OperatorConfig,
        objects::ObjectChecks,
        observation::{Observation, SeenObject, WatchUpdate},
        store::Store,
        watches::{self, WantedWatch, WatchId},
    },
};

pub const REQUESTS_AT_ONCE: usize = 16;

/// Reviews everything in the spec. A failed request is recorded in the state; only bad input is an error.
/// `progress` is told how many targets have just been finished, and how many there are.
pub async fn review_all(
    api: &Api,
    probe_spec: &ProbeSpec,
    policy: Policy,
    mut config: ParsedConfig,
    mode: ReviewMode,
    progress: &dyn Fn(u64, usize),
) -> Result<State> {
    // One pass does not check the operator's port, and must not wait for it.
    config.settings.health_url = None;
    let store = Store::new(State::new(policy, OperatorConfig::new(config)));
    let progress = |finished| progress(finished, store.read().access.targets.len());
    let reviewer = AccessReviewer::new(api, &store, mode, &progress);

    let mut result = reviewer.prepare().await;
    if result.is_ok() {
        reviewer.plan(probe_spec)?;
        if store.read().access.lacks_a_required_kind() {
            result = reviewer.confirm_discovery().await;
            reviewer.plan(probe_spec)?;
        }
    }
    while result.is_ok() && !store.read().access.is_current() {
        result = reviewer.review_stale().await;
    }
    if let Err(error) = result {
        store.observe(Observation::ApiFailed(error));
    } else {
        let unchecked: Vec<_> = store.read().access.needing_existence_check().cloned().collect();
        stream::iter(&unchecked).for_each_concurrent(TARGETS_AT_ONCE, |target| reviewer.recheck_exists(target)).await;
    }
    Ok(store.into_state())
}

/// Records the phase of each namespace that `api` may get. It can be another client than the one under review.
pub async fn look_up_namespaces(api: &Api, state: &mut State, namespaces: BTreeSet<Namespace>) {
    let look_up = async |namespace| (get_phase(api, &namespace).await, Target::In(namespace));
    let mut lookups = stream::iter(namespaces).map(look_up).buffer_unordered(REQUESTS_AT_ONCE);
    while let Some((result, target)) = lookups.next().await {
        if let Ok(phase) = result {
            state.apply(Observation::ExistenceChecked(&target, Some(phase)), Instant::now());
        }
    }
}

/// Lists the objects that the operator reads when it starts, and records those that it cannot read.
/// A collection that cannot be listed stays unchecked.
pub async fn check_objects(api: &Api, state: &mut State, checks: &ObjectChecks) {
    let selector = state.config.disk.selector.clone().unwrap_or_default();
    let wanted = watches::wanted(&state.access);
    let state = RefCell::new(state);
    let check_collection = async |(id, wanted): (WatchId, WantedWatch)| {
        let (Some(check), Some(kind)) = (checks.get(&id.resource), &wanted.need.kind) else { return };
        let observe = |update| state.borrow_mut().apply(Observation::Watch(&id, update), Instant::now());
        let mut collection = Collection::of(&kind.api_version(), &kind.plural, &id.target);
        if !check.ignores_selector {
            collection.selector.clone_from(&selector);
        }
        let mut visit = |json: &str| {
            if let Some(field) = (check.unreadable_field)(json)
                && let Some(WatchedObject { metadata, .. }) = WatchedObject::parse(json)
            {
                observe(WatchUpdate::Object(SeenObject {
                    unreadable_field: Some(field),
                    ..SeenObject::named(metadata.namespace, metadata.name)
                }));
            }
        };
        observe(WatchUpdate::Listing { checks_objects: true });
        if collection.list(api, &mut visit).await.is_ok() {
            observe(WatchUpdate::Listed);
        }
    };
    let possible = wanted.into_iter().filter(|(_, wanted)| wanted.possible);
    stream::iter(possible).for_each_concurrent(REQUESTS_AT_ONCE, check_collection).await;
}
