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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::Cause;

    fn failed(maybe_stale: bool) -> Judgement {
        Judgement {
            verdict: Verdict::Failed,
            cause: Cause::User,
            rule: "",
            summary: "",
            detail: None,
            serving: false,
            maybe_stale,
            must_not_move: false,
            stops_operator: false,
        }
    }

    #[test]
    fn a_failure_that_may_be_stale_ends_the_wait_only_once_it_has_lasted() {
        let start = Instant::now();
        let mut timer = FailureTimer::default();
        // The second of the poll, its failure, and whether that ends the wait.
        let polls = [
            (0, Some(failed(true)), false),
            (20, None, false),
            (40, Some(failed(true)), false),
            (70, Some(failed(true)), false),
            (71, Some(failed(true)), true),
            (72, None, false),
            (73, Some(failed(false)), true),
        ];
        for (second, failure, ends) in polls {
            assert_eq!(timer.record(failure.iter(), start + Duration::from_secs(second)), ends, "at {second} s");
        }
    }
}
