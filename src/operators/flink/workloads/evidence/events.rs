//! Reads the Events that the operator has put on a resource.

use super::{POD_GRACE, RESTART_LOOP_HOLDS, SECOND, cluster::PartialEvidence, faults, is_newer, is_older, time};
use crate::{
    k8s::pods::Event,
    operators::flink::workloads::{
        failure::Failure,
        resource::{FlinkResource, JobState},
    },
    workloads::{
        Cause,
        evidence::{Fact, Fault},
        time::Millis,
    },
};

pub const SOURCE: &str = "Events";
const JOB_EXCEPTION: &str = "JobException";
/// The reasons that are worth showing. A tenant can write any other, so no other is repeated.
const REASONS: [&str; 10] = [
    JOB_EXCEPTION,
    "CleanupFailed",
    "ValidationError",
    "UnsupportedFlinkVersion",
    "Suspended",
    "SavepointError",
    "CheckpointError",
    "RestartUnhealthyJob",
    "Missing",
    "Error",
];
const MOST_EVENTS_SHOWN: usize = 3;
const LOOP_WINDOW: Millis = 300 * SECOND;
const EXCEPTIONS_TO_BE_A_LOOP: Millis = 3;
/// Flink gives up on a slot after 5 minutes, and then asks again.
const NO_SLOTS_HOLDS: Millis = 420 * SECOND;

/// An Event, which stands for `count` occurrences from `first` to `last`.
struct Series<'a> {
    reason: &'static str,
    message: &'a str,
    count: u32,
    first: Millis,
    last: Millis,
}

impl<'a> Series<'a> {
    fn of(event: &'a Event) -> Option<Self> {
        let last = time(event.last_timestamp.as_deref()).or(time(event.event_time.as_deref()))?;
        Some(Self {
            reason: REASONS.into_iter().find(|reason| *reason == event.reason)?,
            message: &event.message,
            count: event.count.unwrap_or(1).max(1),
            first: time(event.first_timestamp.as_deref()).unwrap_or(last).min(last),
            last,
        })
    }

    /// About how many occurrences came after `start`, if they were evenly spread.
    fn count_since(&self, start: Millis) -> Millis {
        if self.last < start {
            0
        } else if self.first >= start {
            self.count.into()
        } else {
            1 + Millis::from(self.count - 1).saturating_mul(self.last - start) / (self.last - self.first)
        }
    }

    fn failure(&self) -> Failure {
        if self.reason == JOB_EXCEPTION {
            Failure::thrown_by_job(self.message)
        } else {
            Failure::read(self.message, None)
        }
    }

    fn fact(&self) -> Fact {
        let text = if self.count > 1 { format!("{} ({} times)", self.reason, self.count) } else { self.reason.into() };
        Fact::new(SOURCE, Some(self.last), text).with_detail(self.failure().line)
    }
}

pub fn read(resource: &FlinkResource, events: &[Event], now: Millis) -> PartialEvidence {
    // What came before is about an earlier spec, or an earlier object of this name. An Event's time has no fraction.
    let since = resource.applied_at.max(resource.created).map_or(Millis::MIN, |since| since - since % SECOND);
    let mut series: Vec<_> = events.iter().filter_map(Series::of).filter(|series| series.last >= since).collect();
    series.sort_by_key(|series| std::cmp::Reverse(series.last));
    let mut facts: Vec<_> = series.iter().take(MOST_EVENTS_SHOWN).map(Series::fact).collect();
    if facts.is_empty() {
        facts.push(Fact::new(SOURCE, None, "none reports an exception of the job, or a failed savepoint or clean-up"));
    }
    let fault = if resource.deleted.is_some() {
        failed_cleanup(resource, &series, now)
    } else {
        job_fault(resource, &series, since, now).or_else(|| refusal(resource, &series))
    };
    PartialEvidence { facts, fault }
}

/// A clean-up that fails at first is routine, as when a session cluster is deleted together with its jobs.
fn failed_cleanup(resource: &FlinkResource, series: &[Series], now: Millis) -> Option<Fault> {
    let event = series.iter().find(|series| series.reason == "CleanupFailed")?;
    let failure = event.failure();
    // Jobs still run on the session cluster, or the job through which to delete a savepoint does not.
    let waits_for_tenant = resource.is_session_cluster || event.message.contains("because referenced Flink job");
    let cause = if waits_for_tenant { Cause::User } else { failure.cause };
    is_older(resource.deleted, POD_GRACE, now).then(|| faults::CLEANUP_FAILED.with(cause, failure.line))
}

fn job_fault(resource: &FlinkResource, series: &[Series], since: Millis, now: Millis) -> Option<Fault> {
    let exceptions = series.iter().filter(|series| series.reason == JOB_EXCEPTION);
    let newest = exceptions.clone().next()?;
    let Failure { cause, line, .. } = newest.failure();
    if newest.message.contains("NoResourceAvailableException") && resource.job != JobState::Running {
        return is_newer(Some(newest.last), NO_SLOTS_HOLDS, now).then(|| faults::NO_SLOTS.with(Cause::Cluster, line));
    }
    // Flink deletes a killed TaskManager within seconds, so its pod is seldom seen.
    if let Some(kill) = exceptions.clone().find(|series| series.message.contains("reason=OOMKilled"))
        && is_newer(Some(kill.last), RESTART_LOOP_HOLDS, now)
    {
        return Some(Fault { outlasts_running: true, ..faults::OUT_OF_MEMORY.with(Cause::User, kill.failure().line) });
    }
    let recent: Millis = exceptions.map(|series| series.count_since(since.max(now - LOOP_WINDOW))).sum();
    let is_loop = recent >= EXCEPTIONS_TO_BE_A_LOOP && is_newer(Some(newest.last), RESTART_LOOP_HOLDS, now);
    is_loop.then(|| faults::RESTART_LOOP.with(cause, line))
}

/// The operator says only in an Event that it will not take up an invalid snapshot, or an old Flink.
fn refusal(resource: &FlinkResource, series: &[Series]) -> Option<Fault> {
    let event = series.iter().find(|series| matches!(series.reason, "ValidationError" | "UnsupportedFlinkVersion"))?;
    // A session job whose cluster is not there yet gets the second reason too. And an edit may have fixed the first spec.
    let is_final = !resource.has_status && resource.session_cluster.is_none() && resource.generation <= Some(1);
    is_final.then(|| faults::REFUSED.with(Cause::User, event.failure().line))
}
