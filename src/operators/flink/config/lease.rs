//! The rules for leader election that span several keys.

use std::time::Duration;

use super::{
    RawConfig,
    keys::{LEADER_ELECTION, PREFIX},
    values,
};
use crate::{
    operators::fabric8,
    spec::{names::object_name, settings::ConfigError},
    text::format_duration,
};

/// The name of the Lease, if leader election is on. Adds an error for each broken rule.
pub fn read(parsed: &mut RawConfig) -> Option<String> {
    if !parsed.is_on(LEADER_ELECTION) {
        return None;
    }
    parsed.errors.extend(timing_errors(parsed).unwrap_or_default());
    let key = "leader-election.lease-name";
    let Some(value) = parsed.value(key) else {
        parsed.errors.push(ConfigError::stops_start(
            "leader election is on but its Lease has no name",
            format!("set {PREFIX}{key}"),
        ));
        return None;
    };
    let name = object_name(&value.text).ok();
    if name.is_none() {
        let summary = format!("{}: {PREFIX}{key} is not a valid name, so the operator will never lead", value.origin);
        parsed.errors.push(ConfigError { summary, fix: value.fix("write a lower-case object name") });
    }
    name
}

/// Checks the three timings. fabric8 requires lease-duration > renew-deadline > 2.2 × retry-period.
/// `None` if one of them is no duration, which is an error of its own.
fn timing_errors(parsed: &RawConfig) -> Option<Vec<ConfigError>> {
    let lease = Timing::read(parsed, "lease-duration", 15)?;
    let renew = Timing::read(parsed, "renew-deadline", 10)?;
    let retry = Timing::read(parsed, "retry-period", 2)?;

    let mut errors = Vec::new();
    let fix = "choose timings with lease-duration > renew-deadline > 2.2 times retry-period";
    if lease.duration <= renew.duration {
        let cause = format!("{PREFIX}leader-election.{} is not longer than {}", lease.description, renew.description);
        errors.push(ConfigError::stops_start(&cause, fix));
    }
    if renew.duration <= fabric8::longest_retry(retry.duration) {
        let cause =
            format!("{PREFIX}leader-election.{} is not longer than 2.2 times {}", renew.description, retry.description);
        errors.push(ConfigError::stops_start(&cause, fix));
    }
    Some(errors)
}

/// One of the durations of leader election.
struct Timing {
    duration: Duration,
    /// `renew-deadline (10s, the default)`
    description: String,
}

impl Timing {
    fn read(parsed: &RawConfig, name: &str, default_seconds: u64) -> Option<Self> {
        let (duration, origin) = match parsed.value(&format!("leader-election.{name}")) {
            Some(value) => (values::duration(&value.text)?, value.origin.as_str()),
            None => (Duration::from_secs(default_seconds), "the default"),
        };
        Some(Self { duration, description: format!("{name} ({}, {origin})", format_duration(duration)) })
    }
}
