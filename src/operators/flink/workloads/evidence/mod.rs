//! Evidence about a Flink resource from outside its status, and how it changes the verdict.
//!
//! `cluster` gathers what the API server knows, and `pods`, `events`, `log` and `account` each read one part of that.
//! `job_manager` asks Flink's REST API. Each yields facts, and at most one [`Fault`]. `faults` lists those.
//! `status` puts the resource's own status into words.

mod account;
mod cluster;
mod events;
mod faults;
mod job_manager;
mod log;
mod pods;
mod status;
#[cfg(test)]
mod tests;

pub use self::{
    cluster::gather as gather_from_cluster,
    job_manager::gather as gather_from_job_manager,
    status::{rollout_fact, status_fact},
};
use super::{
    resource::{FlinkResource, JobState},
    rule_input::RuleInput,
};
use crate::{
    operators::flink::FlinkKind,
    workloads::{
        Cause, JudgeContext, Judgement, Verdict,
        evidence::{Fault, Source},
        rollout::Rollout,
        time::{Millis, parse_time},
    },
};

const SECOND: Millis = 1000;
/// A job that last failed longer ago than this is out of its restart loop. Flink waits a minute at most between two.
const RESTART_LOOP_HOLDS: Millis = 150 * SECOND;
/// How long a JobManager may be replaced, or a TaskManager wait for a node, before that is a fault.
const POD_GRACE: Millis = 90 * SECOND;
/// A first start is over after this long, so a later change to RUNNING was a restart.
const FIRST_START: Millis = 120 * SECOND;

/// A timestamp of a pod or an Event, if it is there and valid.
fn time(text: Option<&str>) -> Option<Millis> {
    parse_time(text?).ok()
}

/// Whether `time` is known, and at least `length` ago.
fn is_older(time: Option<Millis>, length: Millis, now: Millis) -> bool {
    time.is_some_and(|time| now.saturating_sub(time) >= length)
}

/// Whether `time` is known, and less than `length` ago.
fn is_newer(time: Option<Millis>, length: Millis, now: Millis) -> bool {
    time.is_some() && !is_older(time, length, now)
}

/// Whether this source can add anything to `judgement`.
pub fn wants(resource: &FlinkResource, source: Source, judgement: &Judgement, context: &JudgeContext) -> bool {
    let is_good = judgement.verdict.is_good();
    if resource.unreadable || resource.stops_operator.is_some() || is_good && judgement.verdict != Verdict::Healthy {
        return false;
    }
    match source {
        Source::Cluster => {
            let running_since = resource.runtime.running_since;
            let has_just_restarted = is_newer(running_since, RESTART_LOOP_HOLDS, context.now)
                && is_older(resource.applied_at, FIRST_START, running_since.unwrap_or_default());
            !is_good || has_just_restarted || context.runtime.is_some_and(|evidence| evidence.is_suspect)
        }
        Source::Runtime => {
            let is_running = resource.job == JobState::Running;
            let may_be_cut_off = !is_good && matches!(context.rollout, Rollout::Ready(_));
            let has_no_pod = matches!(context.rollout, Rollout::Absent | Rollout::NotReady(_) | Rollout::Stopped);
            resource.cluster_name().is_some()
                && resource.deleted.is_none()
                && !has_no_pod
                && (is_running || may_be_cut_off || matches!(resource.job, JobState::Restarting | JobState::Failing))
        }
    }
}

/// Corrects the judgement that the status alone gives.
pub fn refine(resource: &FlinkResource, context: &JudgeContext, by_status: Judgement) -> Judgement {
    if !matches!(by_status.verdict, Verdict::Healthy | Verdict::Progressing | Verdict::Degraded | Verdict::Terminating)
    {
        return by_status;
    }
    let says_healthy = by_status.verdict == Verdict::Healthy;
    // The status of a job whose JobManager is gone stays as it was until the operator looks.
    let status_is_stale = says_healthy && has_no_job_manager(resource, context);
    let serving = by_status.serving && !status_is_stale;
    let still_stands = |fault: &&Fault| fault.outlasts_running || !serving || resource.deleted.is_some();
    let gathered = |source| context.evidence(source)?.fault.as_deref().filter(still_stands).cloned();

    let mut fault = gathered(Source::Cluster);
    if resource.deleted.is_none() {
        let watched_loop = is_newer(context.last_repeated_restart, RESTART_LOOP_HOLDS, context.now);
        fault = fault
            .or_else(|| if status_is_stale { missing_job_manager(context) } else { None })
            .or_else(|| gathered(Source::Runtime))
            .or_else(|| watched_loop.then(|| faults::RESTART_LOOP.with_cause(Cause::Unknown)))
            .or_else(|| is_unobserved(resource, context).then(|| faults::NOT_OBSERVED.with_cause(Cause::Unknown)));
    }
    match fault {
        Some(fault)
            if fault.rule == faults::RESTART_LOOP.rule && (RuleInput { resource, context }).edit_waits_for_job() =>
        {
            let blocked = faults::EDIT_BLOCKED.with(fault.cause, fault.detail);
            with_fault(Judgement { serving, ..by_status }, blocked, resource)
        }
        Some(fault) => with_fault(Judgement { serving, ..by_status }, fault, resource),
        None if status_is_stale => Judgement {
            verdict: Verdict::Progressing,
            rule: "jobmanager-not-ready",
            summary: "the status says that it runs, but its JobManager is not ready",
            serving,
            ..by_status
        },
        None => by_status,
    }
}

fn has_no_job_manager(resource: &FlinkResource, context: &JudgeContext) -> bool {
    resource.kind == FlinkKind::Deployment
        && matches!(context.rollout, Rollout::Absent | Rollout::Stopped | Rollout::NotReady(_))
}

/// Whether a job that has run stays RECONCILING beside a ready JobManager. The operator then cannot reach that, or gets
/// only errors from it, as when it has lost its leadership.
fn is_unobserved(resource: &FlinkResource, context: &JudgeContext) -> bool {
    resource.stable
        && resource.job == JobState::Reconciling
        && is_older(resource.state_changed_at.or(context.unsettled_since), POD_GRACE, context.now)
        && matches!(context.rollout, Rollout::Ready(since) if is_older(since, POD_GRACE, context.now))
}

/// The fault of a status that says RUNNING with no JobManager, unless its pod may just be being replaced.
fn missing_job_manager(context: &JudgeContext) -> Option<Fault> {
    let cause = match context.rollout {
        Rollout::NotReady(since) if is_newer(since, POD_GRACE, context.now) => return None,
        // A working operator would have changed the status by now.
        Rollout::NotReady(Some(_)) => Cause::Operator,
        _ if context.operator_is_down => Cause::Operator,
        _ => Cause::Unknown,
    };
    Some(faults::NO_JOB_MANAGER.with_cause(cause))
}

fn with_fault(by_status: Judgement, fault: Fault, resource: &FlinkResource) -> Judgement {
    if by_status.verdict == Verdict::Degraded {
        let knows_cause = by_status.cause != Cause::Unknown;
        // What is wrong with an edit comes first, since it is what keeps the fix from being applied.
        if resource.spec_pending && resource.deleted.is_none() {
            let cause = if knows_cause { by_status.cause } else { fault.cause };
            return Judgement { cause, detail: by_status.detail.or(fault.detail), ..by_status };
        }
        if knows_cause && fault.cause == Cause::Unknown {
            return by_status;
        }
    }
    Judgement {
        verdict: Verdict::Degraded,
        cause: fault.cause,
        rule: fault.rule,
        summary: fault.summary,
        detail: fault.detail,
        must_not_move: by_status.must_not_move || fault.outlasts_running || resource.deleted.is_some(),
        ..by_status
    }
}
