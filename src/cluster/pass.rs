//! One full pass, for the commands that then exit.

use std::{cell::RefCell, time::Instant};

use anyhow::Result;

use super::{api::Api, survey::Survey};
use crate::{
    judge::{Facts, config::Config, ledger::Trust, trouble::Failing},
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
    let mut facts = facts.take();
    if let Err(trouble) = result {
        Failing::extend(&mut facts.outage, trouble, Instant::now());
    }
    Ok(facts)
}
