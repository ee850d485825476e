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
    k8s::{error::ApiError, reviews},
    review::{
        reviewer::{AccessReviewer, TARGETS_AT_ONCE},
        scheduler::{Review, ReviewScheduler},
    },
    spec::names::Target,
    state::{access::ReviewMode, failure_streak::FailureStreak},
};

const RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

enum RoundError {
    Cluster(ApiError),
    Input(anyhow::Error),
}

impl From<ApiError> for RoundError {
    fn from(error: ApiError) -> Self {
        Self::Cluster(error)
    }
}

struct Reviewer<'a> {
    sidecar: &'a Sidecar,
    reviewer: &'a AccessReviewer<'a>,
    scheduler: ReviewScheduler,
    discovered: Instant,
}

/// Ends only when the requirements turn out to be unusable for our identity.
pub(super) async fn run(sidecar: Rc<Sidecar>) -> Result<()> {
    let (options, heartbeat) = (&sidecar.options, sidecar.http.watchdog.heartbeat("reviews"));
    // Between two answers lie at most a wait for a free connection, a few requests and one pause.
    let patience = 6 * sidecar.api.request_timeout() + options.tick + LONGEST_RETRY_AFTER;
    let progress = |finished| {
        heartbeat.beat(patience);
        sidecar.changed.notify_one();
        if finished > 0 {
            sidecar.look_now.notify_one();
        }
    };
    let reviewer = AccessReviewer::new(&sidecar.api, &sidecar.state, ReviewMode::Listed, &progress);
    let beat = || heartbeat.beat(patience);
    tokio::select! {
        ended = review(&sidecar, &reviewer, &beat) => ended,
        never = look_for_namespaces(&sidecar, &reviewer) => match never {},
    }
}

/// Checks that namespaces exist, beside the reviews and several at a time, since a check can hang in a webhook.
async fn look_for_namespaces(sidecar: &Sidecar, reviewer: &AccessReviewer<'_>) -> Infallible {
    let scheduler = ReviewScheduler::new(sidecar.options.interval, sidecar.options.tick);
    let mut ticks = interval(sidecar.options.tick);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut under_way = BTreeSet::new();
    let mut looks = FuturesUnordered::new();
    loop {
        let mut on_tick = false;
        tokio::select! {
            _ = ticks.tick() => on_tick = true,
            () = sidecar.look_now.notified() => {}
            Some(target) = looks.next() => {
                under_way.remove(&target);
                sidecar.changed.notify_one();
            }
        }
        let state = sidecar.state.borrow();
        if state.outage.is_some() {
            continue;
        }
        let routine = on_tick.then(|| scheduler.look(&state.access, &under_way, Instant::now())).flatten();
        for target in state.access.unlocated().chain(&routine) {
            if under_way.len() < TARGETS_AT_ONCE && under_way.insert(target.clone()) {
                let target = target.clone();
                looks.push(async move {
                    reviewer.look(&target).await;
                    target
                });
            }
        }
    }
}

/// `beat` tells the watchdog that this loop is alive.
async fn review(sidecar: &Sidecar, reviewer: &AccessReviewer<'_>, beat: &dyn Fn()) -> Result<()> {
    let options = &sidecar.options;
    let scheduler = ReviewScheduler::new(options.interval, options.tick);
    let mut reviewer = Reviewer { sidecar, reviewer, scheduler, discovered: Instant::now() };
    let mut ticks = interval(options.tick);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        beat();
        let on_tick = tokio::select! { biased; _ = ticks.tick() => true, () = sidecar.review_now.notified() => false };
        if sidecar.state.borrow().config.never_read {
            continue;
        }
        match reviewer.round(on_tick).await {
            Ok(()) => {
                if sidecar.state.borrow_mut().outage.take().is_some() {
                    sidecar.limiter.api_answers.send_replace(true);
                    sidecar.changed.notify_one();
                }
            }
            Err(RoundError::Input(error)) => return Err(error),
            Err(RoundError::Cluster(error)) => {
                let asked = error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
                sidecar.limiter.api_answers.send_replace(false);
                FailureStreak::extend(&mut sidecar.state.borrow_mut().outage, error, Instant::now());
                beat();
                sidecar.changed.notify_one();
                sleep(asked.max(RETRY.min(options.interval))).await;
            }
        }
    }
}

impl Reviewer<'_> {
    async fn round(&mut self, on_tick: bool) -> Result<(), RoundError> {
        let (sidecar, reviewer) = (self.sidecar, self.reviewer);
        let (planned, recovering) = {
            let state = sidecar.state.borrow();
            (state.access.plan.is_some(), state.outage.is_some())
        };
        // The plan follows the config even while the cluster does not answer.
        if planned && sidecar.state.borrow().access.plan_is_stale {
            self.plan()?;
        }
        let mut replan = !planned;
        if !planned {
            reviews::ensure_started(&sidecar.api).await?;
            reviewer.begin().await?;
        } else if recovering {
            // An outage is over only when a review has been answered, and the token may now be somebody else's.
            let identity = Some(reviews::identity(&sidecar.api).await?);
            replan = std::mem::replace(&mut sidecar.state.borrow_mut().identity, identity.clone()) != identity;
            reviewer.review(&Target::Cluster).await?;
        }
        if replan {
            self.plan()?;
        }
        let is_due = self.discovered.elapsed() + sidecar.options.tick / 2 >= sidecar.options.interval;
        let was_stale = sidecar.state.borrow().access.discovery_is_stale;
        if is_due || was_stale {
            let changed = reviewer.rediscover().await?;
            self.discovered = Instant::now();
            if was_stale {
                sidecar.state.borrow_mut().access.discovery_is_stale = false;
                sidecar.changed.notify_one();
            }
            if changed {
                self.plan()?;
            }
        }
        if on_tick && sidecar.state.borrow().access.is_current() {
            self.spend_tick().await?;
        }
        self.reviewer.review_stale().await?;
        if !sidecar.state.borrow().access.is_current() {
            sidecar.review_now.notify_one();
        }
        Ok(())
    }

    async fn spend_tick(&mut self) -> Result<(), ApiError> {
        let review = self.scheduler.review(&self.sidecar.state.borrow().access, Instant::now());
        match review {
            // Stale, it is tried again in every round, so the outage lasts for as long as this place goes unanswered.
            Some(Review::Visit(target)) => self
                .reviewer
                .review(&target)
                .await
                .inspect_err(|_| self.sidecar.state.borrow_mut().access.mark_stale(&target))?,
            Some(Review::Confirm(target, check)) => self.reviewer.confirm(&target, check).await?,
            None => {}
        }
        Ok(())
    }

    fn plan(&self) -> Result<(), RoundError> {
        let Sidecar { options, state, changed, .. } = self.sidecar;
        let first = state.borrow().access.plan.is_none();
        self.reviewer.plan(&options.probe_spec).map_err(RoundError::Input)?;
        changed.notify_one();
        let state = state.borrow();
        if first && let Some((identity, plan)) = state.identity.as_ref().zip(state.access.plan.as_ref()) {
            info!(identity = identity.user, "checking {}", plan.extent());
            plan.unseen_roles
                .iter()
                .for_each(|role| warn!("not checked: the manifests bind {role} but do not hold its rules"));
        }
        Ok(())
    }
}
