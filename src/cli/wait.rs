//! The pace of `--wait`: quick at first, then slower, so that a long wait is light on the API server.

use std::time::{Duration, Instant};

use super::print;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Wait {
    started: Instant,
    limit: Duration,
    told: String,
}

impl Wait {
    pub fn up_to(limit: Option<Duration>) -> Self {
        Self { started: Instant::now(), limit: limit.unwrap_or_default(), told: String::new() }
    }

    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= self.limit
    }

    /// Says `why` if it is news.
    pub async fn pause(&mut self, why: String) {
        if why != self.told {
            print::note(&why);
            self.told = why;
        }
        let elapsed = self.started.elapsed();
        let pause = (elapsed / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        tokio::time::sleep(pause.min(self.limit.saturating_sub(elapsed))).await;
    }
}
