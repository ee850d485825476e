//! One full pass, for the commands that then exit.

use std::{cell::RefCell, time::Instant};

use anyhow::Result;
use futures_util::{StreamExt, stream};

use super::{
    api::Api,
    inquest::Object,
    list::Collection,
    survey::{PLACES_AT_ONCE, Survey},
};
use crate::{
    judge::{
        Facts,
        config::Config,
        ledger::Trust,
        objects::ObjectChecks,
        trouble::Failing,
        watches::{self, Wanted, WatchId},
    },
    requirements::{intent::Intent, settings::Reading},
};

pub const REQUESTS_AT_ONCE: usize = 16;

/// Trouble with the cluster becomes a fact; only bad input is an error.
/// `progress` is told how many places have just been finished, and how many there are.
pub async fn once(
    api: &Api,
    intent: &Intent,
    mut reading: Reading,
    trust: Trust,
    progress: &dyn Fn(u64, usize),
) -> Result<Facts> {
    // One pass does not sample the operator's port, and must not wait for it.
    reading.settings.health_url = None;
    let facts = RefCell::new(Facts { config: Config::new(reading), ..Facts::default() });
    let progress = |finished| progress(finished, facts.borrow().ledger.places.len());
    let survey = Survey::new(api, &facts, trust, &progress);
    let mut result = survey.begin().await;
    if result.is_ok() {
        survey.plan(intent)?;
        if facts.borrow().ledger.lacks_a_required_kind() {
            result = survey.confirm_discovery().await;
            survey.plan(intent)?;
        }
    }
    while result.is_ok() && !facts.borrow().ledger.is_current() {
        result = survey.catch_up().await;
    }
    if result.is_ok() {
        let unlocated: Vec<_> = facts.borrow().ledger.unlocated().cloned().collect();
        stream::iter(&unlocated).for_each_concurrent(PLACES_AT_ONCE, |place| survey.look(place)).await;
    }
    let mut facts = facts.take();
    if let Err(trouble) = result {
        Failing::extend(&mut facts.outage, trouble, Instant::now());
    }
    Ok(facts)
}

/// Lists the objects that the operator reads when it starts, and notes those that it cannot read.
/// A collection that cannot be listed stays unchecked.
pub async fn check_objects(api: &Api, facts: &mut Facts, checks: &ObjectChecks) {
    let selector = facts.config.disk.selector.clone().unwrap_or_default();
    let wanted = watches::wanted(&facts.ledger);
    let objects = &RefCell::new(&mut facts.objects);
    let check_collection = async |(id, wanted): (WatchId, Wanted)| {
        let Some((check, kind)) = checks.get(&id.resource).zip(wanted.need.kind.as_ref()) else { return };
        let mut collection = Collection::of(&kind.api_version(), &kind.plural, &id.place);
        if !check.ignores_selector {
            collection.selector.clone_from(&selector);
        }
        let mut visit = |json: &str| {
            if let Some(field) = (check.unreadable_field)(json)
                && let Some(Object { metadata, .. }) = Object::parse(json)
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
