//! One full pass, for the commands that then exit.

use std::{cell::RefCell, time::Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use crate::{
    k8s::{api::Api, list::Collection, stall_check::WatchedObject},
    review::reviewer::{AccessReviewer, TARGETS_AT_ONCE},
    spec::{probe_spec::ProbeSpec, settings::ParsedConfig},
    state::{
        State,
        access::ReviewMode,
        config::OperatorConfig,
        failure_streak::FailureStreak,
        objects::ObjectChecks,
        watches,
        watches::{Wanted, WatchId},
    },
};

pub const REQUESTS_AT_ONCE: usize = 16;

/// Trouble with the cluster becomes a fact; only bad input is an error.
/// `progress` is told how many places have just been finished, and how many there are.
pub async fn once(
    api: &Api,
    probe_spec: &ProbeSpec,
    mut parsed: ParsedConfig,
    mode: ReviewMode,
    progress: &dyn Fn(u64, usize),
) -> Result<State> {
    // One pass does not sample the operator's port, and must not wait for it.
    parsed.settings.health_url = None;
    let state = RefCell::new(State { config: OperatorConfig::new(parsed), ..State::default() });
    let progress = |finished| progress(finished, state.borrow().access.targets.len());
    let reviewer = AccessReviewer::new(api, &state, mode, &progress);
    let mut result = reviewer.begin().await;
    if result.is_ok() {
        reviewer.plan(probe_spec)?;
        if state.borrow().access.lacks_a_required_kind() {
            result = reviewer.confirm_discovery().await;
            reviewer.plan(probe_spec)?;
        }
    }
    while result.is_ok() && !state.borrow().access.is_current() {
        result = reviewer.review_stale().await;
    }
    if result.is_ok() {
        let unlocated: Vec<_> = state.borrow().access.unlocated().cloned().collect();
        stream::iter(&unlocated).for_each_concurrent(TARGETS_AT_ONCE, |target| reviewer.look(target)).await;
    }
    let mut state = state.take();
    if let Err(error) = result {
        FailureStreak::extend(&mut state.outage, error, Instant::now());
    }
    Ok(state)
}

/// Lists the objects that the operator reads when it starts, and notes those that it cannot read.
/// A collection that cannot be listed stays unchecked.
pub async fn check_objects(api: &Api, state: &mut State, checks: &ObjectChecks) {
    let selector = state.config.disk.selector.clone().unwrap_or_default();
    let wanted = watches::wanted(&state.access);
    let objects = &RefCell::new(&mut state.objects);
    let check_collection = async |(id, wanted): (WatchId, Wanted)| {
        let Some((check, kind)) = checks.get(&id.resource).zip(wanted.need.kind.as_ref()) else { return };
        let mut collection = Collection::of(&kind.api_version(), &kind.plural, &id.target);
        if !check.ignores_selector {
            collection.selector.clone_from(&selector);
        }
        let mut visit = |json: &str| {
            if let Some(field) = (check.unreadable_field)(json)
                && let Some(WatchedObject { metadata, .. }) = WatchedObject::parse(json)
            {
                objects.borrow_mut().record(&id, &metadata.namespace, &metadata.name, Some(field));
            }
        };
        objects.borrow_mut().begin_list(&id);
        if collection.list(api, &mut visit).await.is_ok() {
            objects.borrow_mut().end_list(&id);
        }
    };
    let possible = wanted.into_iter().filter(|(_, wanted)| wanted.possible);
    stream::iter(possible).for_each_concurrent(REQUESTS_AT_ONCE, check_collection).await;
}
