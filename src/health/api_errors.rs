//! The finding for requests that fail, which say nothing about permissions.

use std::time::Duration;

use super::finding::{Finding, Severity};
use crate::state::failure_streak::FailureStreak;

/// It is a warning until the failures have lasted for `grace`.
pub(super) fn finding(failures: &FailureStreak, grace: Duration) -> Finding {
    failures.error.finding(Severity::error_if(failures.outlasts(grace)))
}
