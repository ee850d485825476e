//! Decides when a Failed verdict ends `probe workloads --wait` early.

use std::time::{Duration, Instant};

use super::{Judgement, Verdict};

/// How long a failure that may belong to the previous spec must last before it ends a wait.
const STALE_FAILURE_GRACE: Duration = Duration::from_secs(30);

/// Remembers since when some resource has been Failed.
#[derive(Default)]
pub struct FailureTimer {
    failed_since: Option<Instant>,
}

impl FailureTimer {
    /// Records the judgements of one poll, and returns whether it is pointless to wait any longer.
    pub fn record<'a>(&mut self, judgements: impl Iterator<Item = &'a Judgement>, now: Instant) -> bool {
        let failed: Vec<_> = judgements.filter(|judgement| judgement.verdict == Verdict::Failed).collect();
        if failed.is_empty() {
            self.failed_since = None;
            return false;
        }
        let failed_since = *self.failed_since.get_or_insert(now);
        failed.iter().any(|judgement| !judgement.maybe_stale) || now - failed_since > STALE_FAILURE_GRACE
    }
}
