//! Re-checks permissions for ever: a burst over what is stale, then one review a tick.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::{info, warn};

use super::Sidecar;
use crate::{
    cluster::{
        reviews,
        survey::{PLACES_AT_ONCE, Survey},
    },
    judge::{
        ledger::Trust,
        pacer::{Pacer, Review},
        trouble::{Failing, Trouble},
    },
    requirements::names::Place,
};

const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

enum Setback {
    Cluster(Trouble),
    Input(anyhow::Error),
}

impl From<Trouble> for Setback {
    fn from(trouble: Trouble) -> Self {
        Self::Cluster(trouble)
    }
}

struct Reviewer<'a> {
    sidecar: &'a Sidecar,
    survey: &'a Survey<'a>,
    pacer: Pacer,
    discovered: Instant,
}

/// Ends only when the requirements turn out to be unusable for our identity.
pub(super) async fn run(sidecar: Rc<Sidecar>) -> Result<()> {
    let (options, pulse) = (&sidecar.options, sidecar.board.vitals.pulse("reviews"));
    // Between two answers lie at most a wait for a free connection, a few requests and one pause.
    let patience = 6 * sidecar.api.request_timeout() + options.tick + LONGEST_RETRY_AFTER;
    let progress = |finished| {
        pulse.beat(patience);
        sidecar.changed.notify_one();
        if finished > 0 {
            sidecar.look_now.notify_one();
        }
    };
    let survey = Survey::new(&sidecar.api, &sidecar.facts, Trust::Listed, &progress);
    let beat = || pulse.beat(patience);
    tokio::select! {
        ended = review(&sidecar, &survey, &beat) => ended,
        never = look_for_namespaces(&sidecar, &survey) => match never {},
    }
}

/// Checks that namespaces exist, beside the reviews and several at a time, since a check can hang in a webhook.
async fn look_for_namespaces(sidecar: &Sidecar, survey: &Survey<'_>) -> Infallible {
    let pacer = Pacer::new(sidecar.options.interval, sidecar.options.tick);
    let mut ticks = interval(sidecar.options.tick);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut under_way = BTreeSet::new();
    let mut looks = FuturesUnordered::new();
    loop {
        let mut on_tick = false;
        tokio::select! {
            _ = ticks.tick() => on_tick = true,
            () = sidecar.look_now.notified() => {}
            Some(place) = looks.next() => {
                under_way.remove(&place);
                sidecar.changed.notify_one();
            }
        }
        let facts = sidecar.facts.borrow();
        if facts.outage.is_some() {
            continue;
        }
        let routine = on_tick.then(|| pacer.look(&facts.ledger, &under_way, Instant::now())).flatten();
        for place in facts.ledger.unlocated().chain(&routine) {
            if under_way.len() < PLACES_AT_ONCE && under_way.insert(place.clone()) {
                let place = place.clone();
                looks.push(async move {
                    survey.look(&place).await;
                    place
                });
            }
        }
    }
}

/// `beat` tells the watchdog that this loop is alive.
async fn review(sidecar: &Sidecar, survey: &Survey<'_>, beat: &dyn Fn()) -> Result<()> {
    let options = &sidecar.options;
    let pacer = Pacer::new(options.interval, options.tick);
    let mut reviewer = Reviewer { sidecar, survey, pacer, discovered: Instant::now() };
    let mut ticks = interval(options.tick);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        beat();
        let on_tick = tokio::select! { biased; _ = ticks.tick() => true, () = sidecar.review_now.notified() => false };
        if sidecar.facts.borrow().config.never_read {
            continue;
        }
        match reviewer.round(on_tick).await {
            Ok(()) => {
                if sidecar.facts.borrow_mut().outage.take().is_some() {
                    sidecar.traffic.api_answers.send_replace(true);
                    sidecar.changed.notify_one();
                }
            }
            Err(Setback::Input(error)) => return Err(error),
            Err(Setback::Cluster(trouble)) => {
                let asked = trouble.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                sidecar.traffic.api_answers.send_replace(false);
                Failing::extend(&mut sidecar.facts.borrow_mut().outage, trouble, Instant::now());
                beat();
                sidecar.changed.notify_one();
                sleep(asked.max(RETRY.min(options.interval))).await;
            }
        }
    }
}

impl Reviewer<'_> {
    async fn round(&mut self, on_tick: bool) -> Result<(), Setback> {
        let (sidecar, survey) = (self.sidecar, self.survey);
        let (planned, recovering) = {
            let facts = sidecar.facts.borrow();
            (facts.ledger.plan.is_some(), facts.outage.is_some())
        };
        // The plan follows the config even while the cluster does not answer.
        if planned && sidecar.facts.borrow().ledger.plan_is_stale {
            self.plan()?;
        }
        let mut replan = !planned;
        if !planned {
            reviews::ensure_started(&sidecar.api).await?;
            survey.begin().await?;
        } else if recovering {
            // An outage is over only when a review has been answered, and the token may now be somebody else's.
            let identity = Some(reviews::identity(&sidecar.api).await?);
            replan = std::mem::replace(&mut sidecar.facts.borrow_mut().identity, identity.clone()) != identity;
            survey.review(&Place::Cluster).await?;
        }
        if replan {
            self.plan()?;
        }
        let is_due = self.discovered.elapsed() + sidecar.options.tick / 2 >= sidecar.options.interval;
        let was_stale = sidecar.facts.borrow().ledger.discovery_is_stale;
        if is_due || was_stale {
            let changed = survey.rediscover().await?;
            self.discovered = Instant::now();
            if was_stale {
                sidecar.facts.borrow_mut().ledger.discovery_is_stale = false;
                sidecar.changed.notify_one();
            }
            if changed {
                self.plan()?;
            }
        }
        if on_tick && sidecar.facts.borrow().ledger.is_current() {
            self.spend_tick().await?;
        }
        self.survey.catch_up().await?;
        if !sidecar.facts.borrow().ledger.is_current() {
            sidecar.review_now.notify_one();
        }
        Ok(())
    }

    async fn spend_tick(&mut self) -> Result<(), Trouble> {
        let review = self.pacer.review(&self.sidecar.facts.borrow().ledger, Instant::now());
        match review {
            // Stale, it is tried again in every round, so the outage lasts for as long as this place goes unanswered.
            Some(Review::Visit(place)) => self
                .survey
                .review(&place)
                .await
                .inspect_err(|_| self.sidecar.facts.borrow_mut().ledger.mark_stale(&place))?,
            Some(Review::Confirm(place, check)) => self.survey.confirm(&place, check).await?,
            None => {}
        }
        Ok(())
    }

    fn plan(&self) -> Result<(), Setback> {
        let Sidecar { options, facts, changed, .. } = self.sidecar;
        let first = facts.borrow().ledger.plan.is_none();
        self.survey.plan(&options.intent).map_err(Setback::Input)?;
        changed.notify_one();
        let facts = facts.borrow();
        if first && let Some((identity, plan)) = facts.identity.as_ref().zip(facts.ledger.plan.as_ref()) {
            info!(identity = identity.user, "checking {}", plan.extent());
            plan.unseen_roles
                .iter()
                .for_each(|role| warn!("not checked: the manifests bind {role} but do not hold its rules"));
        }
        Ok(())
    }
}
