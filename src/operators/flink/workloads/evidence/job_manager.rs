//! Asks the JobManager's REST API about checkpoints and restarts.

use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};

use super::{RESTART_LOOP_HOLDS, SECOND, faults, is_newer, is_older};
use crate::{
    operators::flink::workloads::{
        failure::Failure,
        resource::{FlinkResource, JobState},
    },
    text::{counted, format_duration},
    workloads::{
        Cause, Investigation,
        evidence::{Checkpointing, Counters, Evidence, Fact, Fault},
        rollout::Rollout,
        runtime_client::{CallError, Service},
        time::Millis,
    },
};

const SOURCE: &str = "JobManager";
const FAILURES_TO_BE_FAILING: u64 = 3;
/// Two readings that are further apart say nothing about how often the job restarts.
const RESTARTS_COMPARABLE: Millis = 200 * SECOND;
/// A job that has restarted at least this often on average, and just now, is in a loop.
const LOOP_AVERAGE: Millis = 300 * SECOND;

/// `/jobs/ID/checkpoints`
#[derive(Default, Deserialize)]
pub(super) struct Checkpoints {
    counts: Counts,
    #[serde(default)]
    latest: Latest,
    /// The newest first.
    #[serde(default)]
    history: Vec<Checkpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    restored: u32,
    failed: u64,
}

#[derive(Default, Deserialize)]
struct Latest {
    completed: Option<Checkpoint>,
    failed: Option<Checkpoint>,
    restored: Option<Checkpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Checkpoint {
    id: u64,
    status: String,
    is_savepoint: bool,
    latest_ack_timestamp: Option<Millis>,
    failure_timestamp: Option<Millis>,
    failure_message: Option<String>,
    restore_timestamp: Option<Millis>,
}

/// `/jobs/ID/checkpoints/config`, in milliseconds.
#[derive(Deserialize)]
struct Config {
    interval: u64,
    #[serde(default)]
    timeout: u64,
    #[serde(default)]
    min_pause: u64,
}

#[derive(Deserialize)]
struct Metric {
    value: String,
}

/// What the JobManager answered in one investigation.
#[derive(Default)]
pub(super) struct Answers {
    /// `None` if the job takes no checkpoints.
    pub checkpoints: Option<(Checkpoints, Checkpointing)>,
    /// Flink fetches metrics only when asked, so the first answer is empty and each later one lags.
    pub restarts: Option<u32>,
}

pub async fn gather(resource: FlinkResource, investigation: Investigation<'_>) -> Evidence {
    let answers = ask(&resource, &investigation).await;
    interpret(&resource, answers, investigation.earlier.as_ref(), investigation.rollout, investigation.now)
}

/// `Ok(None)` if the JobManager answers, and has no job of this resource.
async fn ask(resource: &FlinkResource, investigation: &Investigation<'_>) -> Result<Option<Answers>, CallError> {
    let unusable = |why: &str| CallError::Unreadable(why.into());
    let service = Service {
        namespace: resource.namespace.parse().map_err(|_| unusable("its namespace is not valid"))?,
        name: format!("{}-rest", resource.cluster_name().ok_or_else(|| unusable("its name is not valid"))?),
        port: resource.runtime.rest_port,
    };
    let Some(id) = resource.runtime.job_id.map(u128::from_be_bytes) else {
        return get::<serde::de::IgnoredAny>(investigation, &service, "/config").await.map(|_| None);
    };
    let job = format!("/jobs/{id:032x}");
    let mut checkpointing = investigation.earlier.as_ref().and_then(|earlier| earlier.counters.checkpointing);
    let is_first_visit = checkpointing.is_none();
    let mut answers = Answers::default();
    // Flink answers 404 for a job that takes no checkpoints, as for one that it does not know.
    if let Some(checkpoints) = get(investigation, &service, &format!("{job}/checkpoints")).await? {
        if checkpointing.is_none() {
            checkpointing =
                get(investigation, &service, &format!("{job}/checkpoints/config")).await?.as_ref().map(timing);
        }
        answers.checkpoints = checkpointing.map(|checkpointing| (checkpoints, checkpointing));
    }
    // Once there is a checkpoint to restore, Flink's count of restores follows the restarts, and one request will do.
    let has_restore_count = answers.checkpoints.as_ref().is_some_and(|(seen, _)| seen.latest.completed.is_some());
    if has_restore_count && !is_first_visit {
        return Ok(Some(answers));
    }
    let metrics = get::<Vec<Metric>>(investigation, &service, &format!("{job}/metrics?get=numRestarts")).await;
    answers.restarts = metrics.ok().flatten().and_then(|metrics| metrics.first()?.value.parse().ok());
    Ok((answers.checkpoints.is_some() || answers.restarts.is_some()).then_some(answers))
}

/// `None` for a 404.
async fn get<T: DeserializeOwned>(
    investigation: &Investigation<'_>,
    service: &Service,
    path: &str,
) -> Result<Option<T>, CallError> {
    let Some(client) = investigation.runtime else { return Err(CallError::Unreadable("calls to it are off".into())) };
    match client.get(investigation.api, service, path).await {
        Ok(body) => {
            serde_json::from_slice(&body).map_err(|_| CallError::Unreadable("its answer is not Flink's".into()))
        }
        Err(CallError::NotFound) => Ok(None),
        Err(error) => Err(error),
    }
}

fn timing(config: &Config) -> Checkpointing {
    // With no periodic checkpoints, Flink gives the largest possible interval.
    let seconds = |millis: u64| u32::try_from(millis.div_ceil(1000));
    Checkpointing {
        interval_seconds: seconds(config.interval.max(config.min_pause)).unwrap_or(0),
        timeout_seconds: seconds(config.timeout).unwrap_or(u32::MAX),
    }
}

pub(super) fn interpret(
    resource: &FlinkResource,
    answers: Result<Option<Answers>, CallError>,
    earlier: Option<&Evidence>,
    rollout: Rollout,
    now: Millis,
) -> Evidence {
    let before = earlier.map(|earlier| earlier.counters).unwrap_or_default();
    let not_checked = |why: &str| Evidence {
        read_at: now,
        facts: vec![Fact::not_checked(SOURCE, why)],
        counters: Counters { checkpointing: before.checkpointing, ..Counters::default() },
        ..Evidence::default()
    };
    let answers = match answers {
        Ok(Some(answers)) => answers,
        Ok(None) | Err(CallError::NotFound) => {
            return not_checked("it shows neither checkpoints nor restarts for this job");
        }
        Err(CallError::Unreadable(why)) => return not_checked(&why),
        Err(CallError::Unreachable) => {
            let mut evidence = not_checked("this pod cannot reach its REST port");
            let Rollout::Ready(ready_since) = rollout else { return evidence };
            evidence.counters.was_unreachable = true;
            // A pod with no startup probe is Ready before it listens.
            if before.was_unreachable && !is_newer(ready_since, RESTART_LOOP_HOLDS, now) {
                evidence.fault = Some(Box::new(faults::UNREACHABLE.with_cause(Cause::Cluster)));
            }
            return evidence;
        }
    };

    let mut evidence = Evidence { read_at: now, ..Evidence::default() };
    let checkpoints = answers.checkpoints.as_ref();
    let restored_at = checkpoints.and_then(|(seen, _)| seen.latest.restored.as_ref()?.restore_timestamp);
    let started_at = restored_at.max(resource.runtime.running_since);
    // Each restart restores the last checkpoint, and so may the first start. That count does not lag.
    let restores = checkpoints.map(|(seen, _)| seen.counts.restored.saturating_sub(1));
    let restarts = answers.restarts.max(restores).unwrap_or_default();
    evidence.counters = Counters {
        restarts: Some(restarts),
        checkpointing: checkpoints.map(|(_, timing)| *timing),
        ..Counters::default()
    };

    let comparable = earlier.filter(|earlier| now - earlier.read_at < RESTARTS_COMPARABLE).zip(before.restarts);
    let (is_suspect, is_loop) = if let Some((earlier, restarts_before)) = comparable {
        let new = restarts.saturating_sub(restarts_before);
        (new > 0, new >= 3 || new > 0 && earlier.is_suspect && restarts >= 3)
    } else {
        let has_just_restarted = restarts > 0 && is_newer(started_at, RESTART_LOOP_HOLDS, now);
        let is_often = is_newer(resource.applied_at, LOOP_AVERAGE.saturating_mul(restarts.into()), now);
        (has_just_restarted, has_just_restarted && restarts >= 3 && is_often)
    };
    evidence.is_suspect = is_suspect;

    let (mut text, checkpoint_fault) = match checkpoints {
        Some((seen, timing)) if timing.interval_seconds > 0 => {
            read_checkpoints(resource, seen, *timing, started_at, now)
        }
        _ => ("it takes no periodic checkpoints".into(), None),
    };
    if answers.restarts.is_some() || restarts > 0 {
        let at_least = if answers.restarts == Some(restarts) { "" } else { "at least " };
        text = format!("{text}; {at_least}{}", counted(restarts as usize, "restart"));
    }
    let completed_at = checkpoints.and_then(|(seen, _)| seen.latest.completed.as_ref()?.latest_ack_timestamp);
    evidence.facts = vec![Fact::new(SOURCE, completed_at, text)];
    let loop_fault = is_loop.then(|| faults::RESTART_LOOP.with_cause(Cause::Unknown));
    evidence.fault = loop_fault.or(checkpoint_fault).map(Box::new);
    evidence
}

/// The checkpoints in words, and their fault. `started_at` is when the job last began to run.
fn read_checkpoints(
    resource: &FlinkResource,
    seen: &Checkpoints,
    timing: Checkpointing,
    started_at: Option<Millis>,
    now: Millis,
) -> (String, Option<Fault>) {
    let seconds = |seconds: u64| format_duration(Duration::from_secs(seconds));
    let interval = seconds(timing.interval_seconds.into());
    let completed_at = seen.latest.completed.as_ref().and_then(|completed| completed.latest_ack_timestamp);
    let mut text = match completed_at {
        Some(at) => {
            format!("the last checkpoint was {} old, at an interval of {interval}", seconds(now.abs_diff(at) / 1000))
        }
        None => format!("no checkpoint yet, at an interval of {interval}"),
    };
    let failures = failures_in_a_row(seen);
    if failures > 0 {
        text = format!("{text}; {failures} failed since");
    }
    if resource.job != JobState::Running {
        return (text, None);
    }

    // A start has failed checkpoints of its own, until all tasks run.
    let since = completed_at.max(started_at);
    let three_intervals = 3 * Millis::from(timing.interval_seconds) * SECOND;
    let last_failure =
        seen.latest.failed.as_ref().filter(|failed| failed.failure_timestamp.is_none_or(|at| Some(at) >= since));
    let fault = match last_failure {
        Some(failed) if failures >= FAILURES_TO_BE_FAILING && !is_newer(since, three_intervals, now) => {
            let Failure { cause, line, .. } =
                Failure::read(failed.failure_message.as_deref().unwrap_or_default(), None);
            Some(faults::CHECKPOINTS_FAIL.with(cause, line))
        }
        _ => is_older(since, three_intervals + Millis::from(timing.timeout_seconds) * SECOND, now)
            .then(|| faults::CHECKPOINTS_LATE.with_cause(Cause::Unknown)),
    };
    (text, fault)
}

/// How many checkpoints have failed since the last that completed.
fn failures_in_a_row(seen: &Checkpoints) -> u64 {
    let ended = || seen.history.iter().filter(|one| !one.is_savepoint && one.status != "IN_PROGRESS");
    let in_history = ended().take_while(|one| one.status == "FAILED").count() as u64;
    if ended().any(|one| one.status != "FAILED") {
        return in_history;
    }
    // The history keeps only the last ten.
    match (&seen.latest.failed, &seen.latest.completed) {
        (Some(failed), Some(completed)) => failed.id.saturating_sub(completed.id),
        (Some(_), None) => seen.counts.failed,
        (None, _) => in_history,
    }
}
