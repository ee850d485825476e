//! An unbroken run of failed requests.

use std::time::{Duration, Instant};

use crate::k8s::error::ApiError;

#[derive(Clone, Debug)]
pub struct FailureStreak {
    /// The latest failure.
    pub error: ApiError,
    pub since: Instant,
    last_failure: Instant,
}

impl FailureStreak {
    /// Adds a failure to the streak, or begins one.
    pub fn extend(streak: &mut Option<Self>, error: ApiError, now: Instant) {
        let since = streak.as_ref().map_or(now, |streak| streak.since);
        *streak = Some(Self { error, since, last_failure: now });
    }

    /// Whether it has lasted for `grace`. That counts up to the last failure, since time spent backing off proves nothing.
    pub fn outlasts(&self, grace: Duration) -> bool {
        self.last_failure - self.since >= grace
    }
}
