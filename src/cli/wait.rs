//! The pace of `--wait`: quick at first, then slower, so that a long wait is light on the API server.

use std::time::{Duration, Instant};

use super::print;
use crate::backoff::Backoff;

const BACKOFF: Backoff = Backoff {
    first: Duration::from_secs(1),
    factor: 2,
    longest: Duration::from_secs(10),
    longest_retry_after: Duration::ZERO,
};
/// The pause doubles only after this many, so that a short wait ends soon after its condition holds.
const PAUSES_PER_STEP: u32 = 5;

/// The time limit of one `--wait`, and the pauses between its attempts.
pub struct Wait {
    started: Instant,
    limit: Duration,
    pauses: u32,
    last_message: String,
}

impl Wait {
    /// Starts the clock. With no limit, the wait is over at once.
    pub fn up_to(limit: Option<Duration>) -> Self {
        Self { started: Instant::now(), limit: limit.unwrap_or_default(), pauses: 0, last_message: String::new() }
    }

    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= self.limit
    }

    /// Sleeps until the next attempt. Prints `message` first, unless it is the same as last time.
    pub async fn pause(&mut self, message: String) {
        if message != self.last_message {
            print::note(&message);
            self.last_message = message;
        }
        let delay = BACKOFF.delay(self.pauses / PAUSES_PER_STEP, None);
        self.pauses = self.pauses.saturating_add(1);
        let time_left = self.limit.saturating_sub(self.started.elapsed());
        tokio::time::sleep(delay.min(time_left)).await;
    }
}
