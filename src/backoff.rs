//! How long to wait before a failed request is tried again.

use std::time::Duration;

/// A delay that grows with each failure in a row.
pub struct Backoff {
    pub first: Duration,
    /// Each further failure multiplies the delay by this.
    pub factor: u32,
    pub longest: Duration,
    /// The server's `Retry-After` is honoured up to this length.
    pub longest_retry_after: Duration,
}

impl Backoff {
    /// The delay after a failure that had `earlier_failures` directly before it.
    pub fn delay(&self, earlier_failures: u32, retry_after: Option<Duration>) -> Duration {
        let own = self.first.saturating_mul(self.factor.saturating_pow(earlier_failures)).min(self.longest);
        let asked = retry_after.unwrap_or_default().min(self.longest_retry_after);
        own.max(asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_grows_to_its_limit_and_honours_retry_after() {
        let seconds = Duration::from_secs;
        let backoff = Backoff { first: seconds(1), factor: 2, longest: seconds(8), longest_retry_after: seconds(60) };
        // Earlier failures, `Retry-After`, and the delay.
        let table =
            [(0, None, 1), (2, None, 4), (1000, None, 8), (0, Some(20), 20), (3, Some(2), 8), (0, Some(999), 60)];
        for (failures, retry_after, expected) in table {
            assert_eq!(backoff.delay(failures, retry_after.map(seconds)), seconds(expected));
        }
    }
}
