//! The `reviews` task asks about permissions: about all that is stale at once, and else one review a tick.
//! The `namespaces` task checks that namespaces exist.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;
use tracing::{Instrument, info, warn};

use super::{Sidecar, polls::ticker, task};
use crate::{
    backoff::Backoff,
    k8s::{self, error::ApiError},
    review::{
        reviewer::{AccessReviewer, TARGETS_AT_ONCE},
        scheduler::{Review, ReviewScheduler},
    },
    spec::names::Target,
    state::{
        State,
        access::ReviewMode,
        observation::{Observation, Stale},
    },
};

const RETRY_DELAY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

enum RoundError {
    Api(ApiError),
    /// No plan can be made from the requirements, which ends the sidecar.
    BadInput(anyhow::Error),
}

impl From<ApiError> for RoundError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// Ends only when the requirements turn out to be unusable for our identity.
pub(super) async fn run(sidecar: &Sidecar) -> Result<()> {
    let options = &sidecar.options;
    let heartbeat = sidecar.http.watchdog.heartbeat("reviews");
    // Between two answers lie at most a wait for a free connection, a few requests and one pause.
    let longest_silence = 6 * sidecar.api.request_timeout() + options.tick + LONGEST_RETRY_AFTER;
    let beat = || heartbeat.beat(longest_silence);
    let on_answer = |_| beat();
    let reviewer = AccessReviewer::new(&sidecar.api, &sidecar.store, ReviewMode::Listed, &on_answer);
    let scheduler = ReviewScheduler::new(options.interval, options.tick);
    let review_loop = ReviewLoop { sidecar, reviewer: &reviewer, scheduler, discovery_read_at: Instant::now() };
    tokio::select! {
        ended = review_loop.run(&beat).instrument(task::span("reviews")) => ended,
        never = check_namespaces(sidecar, &reviewer).instrument(task::span("namespaces")) => match never {},
    }
}

/// Runs beside the reviews, and makes several checks at a time, since one can hang in a webhook.
async fn check_namespaces(sidecar: &Sidecar, reviewer: &AccessReviewer<'_>) -> Infallible {
    let scheduler = ReviewScheduler::new(sidecar.options.interval, sidecar.options.tick);
    let mut ticks = ticker(sidecar.options.tick);
    let mut in_progress = BTreeSet::new();
    let mut checks = FuturesUnordered::new();
    loop {
        let can_start_urgent_check = |state: &State| {
            state.outage.is_none()
                && in_progress.len() < TARGETS_AT_ONCE
                && state.access.needing_existence_check().any(|target| !in_progress.contains(target))
        };
        let mut is_tick = false;
        tokio::select! {
            _ = ticks.tick() => is_tick = true,
            () = sidecar.store.wait_until(can_start_urgent_check) => {}
            Some(target) = checks.next() => {
                in_progress.remove(&target);
            }
        }
        let state = sidecar.store.read();
        if state.outage.is_some() {
            continue;
        }
        let routine =
            if is_tick { scheduler.next_existence_check(&state.access, &in_progress, Instant::now()) } else { None };
        for target in state.access.needing_existence_check().chain(&routine) {
            if in_progress.len() < TARGETS_AT_ONCE && in_progress.insert(target.clone()) {
                let target = target.clone();
                checks.push(async move {
                    reviewer.recheck_exists(&target).await;
                    target
                });
            }
        }
    }
}

struct ReviewLoop<'a> {
    sidecar: &'a Sidecar,
    reviewer: &'a AccessReviewer<'a>,
    scheduler: ReviewScheduler,
    discovery_read_at: Instant,
}

impl ReviewLoop<'_> {
    /// Runs a round at each tick, and whenever something is stale. `beat` tells the watchdog that this loop is alive.
    async fn run(mut self, beat: &dyn Fn()) -> Result<()> {
        let Sidecar { options, store, watch_limiter, .. } = self.sidecar;
        // The delay does not grow, because these rounds alone find out that an outage is over.
        let delay = RETRY_DELAY.min(options.interval);
        let backoff = Backoff { first: delay, factor: 1, longest: delay, longest_retry_after: LONGEST_RETRY_AFTER };
        let mut ticks = ticker(options.tick);
        loop {
            beat();
            let is_tick = tokio::select! {
                biased;
                _ = ticks.tick() => true,
                () = store.wait_until(|state| state.access.has_stale_answers() && !state.config.never_read) => false,
            };
            if store.read().config.never_read {
                continue;
            }
            match self.round(is_tick).await {
                Ok(()) => {
                    let outage_has_ended = store.observe(Observation::ApiAnswered);
                    if outage_has_ended {
                        watch_limiter.api_available.send_replace(true);
                    }
                }
                Err(RoundError::BadInput(error)) => return Err(error),
                Err(RoundError::Api(error)) => {
                    let delay = backoff.delay(0, error.retry_after);
                    watch_limiter.api_available.send_replace(false);
                    store.observe(Observation::ApiFailed(error));
                    beat();
                    sleep(delay).await;
                }
            }
        }
    }

    /// Brings the plan and discovery up to date, makes this tick's routine review, and reviews what is stale.
    async fn round(&mut self, is_tick: bool) -> Result<(), RoundError> {
        let store = &self.sidecar.store;
        if store.read().access.plan.is_none() {
            self.make_first_plan().await?;
        } else {
            // The plan follows the config even while the cluster does not answer.
            if store.read().access.plan_is_stale {
                self.plan()?;
            }
            if store.read().outage.is_some() {
                self.recover_from_outage().await?;
            }
        }
        self.refresh_discovery_if_due().await?;
        if is_tick && store.read().access.is_current() {
            self.routine_review().await?;
        }
        Ok(self.reviewer.review_stale().await?)
    }

    async fn make_first_plan(&self) -> Result<(), RoundError> {
        k8s::reviews::ensure_started(&self.sidecar.api).await?;
        self.reviewer.prepare().await?;
        self.plan()?;
        let state = self.sidecar.store.read();
        if let (Some(identity), Some(plan)) = (&state.identity, &state.access.plan) {
            info!(identity = identity.user, "checking {}", plan.describe_scope());
            for role in &plan.undefined_roles {
                warn!("not checked: the manifests bind {role} but do not hold its rules");
            }
        }
        Ok(())
    }

    /// An outage is over only when a review has been answered. The token may be somebody else's by then.
    async fn recover_from_outage(&self) -> Result<(), RoundError> {
        let identity = k8s::reviews::identity(&self.sidecar.api).await?;
        let has_changed = self.sidecar.store.read().identity.as_ref() != Some(&identity);
        if has_changed {
            self.sidecar.store.observe(Observation::Identity(identity));
            self.plan()?;
        }
        Ok(self.reviewer.review(&Target::Cluster).await?)
    }

    async fn refresh_discovery_if_due(&mut self) -> Result<(), RoundError> {
        let Sidecar { options, store, .. } = self.sidecar;
        let is_stale = store.read().access.discovery_is_stale;
        let is_due = self.discovery_read_at.elapsed() + options.tick / 2 >= options.interval;
        if !is_stale && !is_due {
            return Ok(());
        }
        let has_changed = self.reviewer.refresh_discovery().await?;
        self.discovery_read_at = Instant::now();
        // A routine read may have begun before discovery was marked stale, so it does not clear that mark.
        if is_stale {
            store.observe(Observation::DiscoveryRead);
        }
        if has_changed {
            self.plan()?;
        }
        Ok(())
    }

    async fn routine_review(&mut self) -> Result<(), ApiError> {
        let store = &self.sidecar.store;
        let review = self.scheduler.next_review(&store.read().access, &store.read().waiting, Instant::now());
        match review {
            Some(Review::Rules(target)) => {
                let result = self.reviewer.review(&target).await;
                if result.is_err() {
                    // Every round then tries it again, so the outage lasts for as long as it goes unanswered.
                    store.observe(Observation::Stale(Stale::Permissions(&target)));
                }
                result
            }
            Some(Review::Confirm(target, check)) => self.reviewer.confirm(&target, check).await,
            None => Ok(()),
        }
    }

    fn plan(&self) -> Result<(), RoundError> {
        self.reviewer.plan(&self.sidecar.options.probe_spec).map_err(RoundError::BadInput)
    }
}
