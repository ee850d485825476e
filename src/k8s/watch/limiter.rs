//! Limits the load that all watches together put on the API server.

use std::{cell::Cell, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use crate::k8s::api::throttle::Throttle;

const MAX_CONCURRENT_STARTS: usize = 8;
/// Watches that have ended together resume this far apart...
const RESUME_GAP: Duration = Duration::from_millis(20);
/// ...or closer, so that all of them are back in this time. That is well within the default grace period.
const ALL_RESUME_WITHIN: Duration = Duration::from_secs(15);
/// A watch can fail this often before the reviews notice an outage and have it wait.
const FAILURES_IN_AN_OUTAGE: u32 = 2;
/// Watches that keep failing try again this far apart, in a queue of their own.
const RETRY_GAP: Duration = Duration::from_millis(50);

pub struct WatchLimiter {
    /// How many watches there are.
    pub watches: Cell<u32>,
    /// False while access reviews fail. Watches then wait, so that only the reviews poll a server that is down.
    pub api_available: watch::Sender<bool>,
    pub(super) starts: Throttle,
    next_resume_at: Cell<Instant>,
    next_retry_at: Cell<Instant>,
}

impl Default for WatchLimiter {
    fn default() -> Self {
        Self {
            watches: Cell::new(0),
            api_available: watch::Sender::new(true),
            starts: Throttle::new(MAX_CONCURRENT_STARTS),
            next_resume_at: Cell::new(Instant::now()),
            next_retry_at: Cell::new(Instant::now()),
        }
    }
}

impl WatchLimiter {
    /// Waits until a watch that has ended may start again. One that has ended alone does not wait.
    pub(super) async fn wait_for_turn(&self, consecutive_failures: u32) {
        let (next_at, gap) = if consecutive_failures > FAILURES_IN_AN_OUTAGE {
            (&self.next_retry_at, RETRY_GAP)
        } else {
            (&self.next_resume_at, RESUME_GAP.min(ALL_RESUME_WITHIN / self.watches.get().max(1)))
        };
        let turn = next_at.get().max(Instant::now());
        next_at.set(turn + gap);
        sleep_until(turn).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    /// How long it takes, in paused time, until `ended` of all `watches` have had their turn.
    async fn time_to_resume(watches: u32, ended: u32, failures: u32) -> Duration {
        let (limiter, start) = (WatchLimiter::default(), Instant::now());
        limiter.watches.set(watches);
        join_all((0..ended).map(|_| limiter.wait_for_turn(failures))).await;
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn watches_resume_spread_out_and_within_the_grace() {
        assert_eq!(time_to_resume(6000, 1, 0).await, Duration::ZERO);
        assert_eq!(time_to_resume(600, 600, 1).await.as_secs(), 11);
        assert_eq!(time_to_resume(6000, 6000, 1).await.as_secs(), 14);
    }

    #[tokio::test(start_paused = true)]
    async fn watches_that_keep_failing_make_20_attempts_a_second_and_delay_no_other() {
        assert_eq!(time_to_resume(6000, 201, 3).await.as_secs(), 10);

        let (limiter, start) = (WatchLimiter::default(), Instant::now());
        let renewal = async {
            limiter.wait_for_turn(0).await;
            start.elapsed()
        };
        let (_, waited) = tokio::join!(biased; join_all((0..100).map(|_| limiter.wait_for_turn(3))), renewal);
        assert_eq!(waited, Duration::ZERO);
    }
}
