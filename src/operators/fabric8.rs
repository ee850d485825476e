//! The rules of fabric8, the Kubernetes client that Java operators share.

use std::time::Duration;

/// The retry period of leader election with the most jitter, which the renew deadline must exceed: 2.2 times as long.
pub fn longest_retry(retry_period: Duration) -> Duration {
    // fabric8 rounds the jitter up to a whole millisecond.
    let jitter = (retry_period.as_millis() * 12).div_ceil(10).try_into().unwrap_or(u64::MAX);
    retry_period.saturating_add(Duration::from_millis(jitter))
}
