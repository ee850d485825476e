//! An unbroken run of failed requests.

use std::time::{Duration, Instant};

use crate::k8s::error::ApiError;

#[derive(Clone, Debug)]
pub struct FailureStreak {
    pub error: ApiError,
    pub since: Instant,
    last: Instant,
}

impl FailureStreak {
    pub fn extend(run: &mut Option<Self>, error: ApiError, now: Instant) {
        *run = Some(Self { error, since: run.as_ref().map_or(now, |run| run.since), last: now });
    }

    /// Counts up to the last failure, not to now: time spent backing off proves nothing.
    pub fn outlasts(&self, grace: Duration) -> bool {
        self.last - self.since >= grace
    }
}
