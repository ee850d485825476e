//! The decision table. The first row that matches wins; docs/workloads.md has the same rows.

#![expect(clippy::redundant_closure_for_method_calls, reason = "the rows read alike")]

use super::{
    failure::FailureKind,
    resource::{
        BlueGreenState, DesiredJobState, FlinkResource, JobManagerStatus, JobState, ReconciliationState, SnapshotState,
    },
    rule_input::RuleInput,
};
use crate::{
    operators::flink::FlinkKind,
    workloads::{
        Cause, JudgeContext, Judgement, Related, Verdict,
        Verdict::{Completed, Degraded, Failed, Healthy, Progressing, Suspended, Terminating, Unknown},
    },
};

/// One row of the table.
pub struct VerdictRule {
    /// Printed as `rule` in JSON. `next_step` chooses its advice by it.
    pub name: &'static str,
    when: fn(&RuleInput) -> bool,
    pub verdict: Verdict,
    pub blame: Blame,
    summary: &'static str,
    pub effect: Effect,
}

/// Where a rule takes its cause from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Fixed(Cause),
    /// From `status.error`.
    ByError,
    /// From the related FlinkDeployment if that is Degraded or Failed, and otherwise from `status.error`.
    ByRelated,
}

/// What a rule adds to its judgement, besides the verdict and the cause.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    None,
    /// Another cluster would not cure the problem, even if the job is not serving.
    MustNotMove,
    /// The job is not serving, whatever its own status says.
    NotServing,
    /// The judgement of the related FlinkDeployment replaces the rule's own.
    CopyRelated,
}

use Blame::{ByError, ByRelated};
const NOBODY: Blame = Blame::Fixed(Cause::None);
const USER: Blame = Blame::Fixed(Cause::User);
const OPERATOR: Blame = Blame::Fixed(Cause::Operator);
const UNKNOWN: Blame = Blame::Fixed(Cause::Unknown);

const fn rule(
    name: &'static str,
    verdict: Verdict,
    blame: Blame,
    when: fn(&RuleInput) -> bool,
    summary: &'static str,
) -> VerdictRule {
    VerdictRule { name, when, verdict, blame, summary, effect: Effect::None }
}

impl VerdictRule {
    const fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }
}

/// Also the fallback, should no row of a table match.
const UNREADABLE: VerdictRule = rule(
    "unreadable",
    Unknown,
    NOBODY,
    |input| input.resource.unreadable,
    "the object does not have the shape of its kind",
);

/// The rules that come first for every kind.
#[rustfmt::skip]
pub const EVERY_KIND: &[VerdictRule] = &[
    rule("stops-operator", Failed, USER,
        |input| input.resource.stops_operator.is_some(),
        "the operator cannot read it, and stops on it for every tenant; correct or delete it"),
    UNREADABLE,
    rule("deletion-stuck", Degraded, UNKNOWN,
        |input| input.is_late(input.resource.deleted),
        "its deletion does not finish").with(Effect::MustNotMove),
    rule("deleting", Terminating, NOBODY,
        |input| input.resource.deleted.is_some(),
        "it is being deleted"),
];

/// FlinkDeployments and FlinkSessionJobs.
#[rustfmt::skip]
pub const JOBS: &[VerdictRule] = &[
    rule("invalid-first-spec", Failed, USER,
        |input| input.is_spec_invalid() && !input.was_deployed(),
        "the spec is invalid"),
    rule("invalid-edit", Degraded, USER,
        |input| input.is_spec_invalid(),
        "the new spec is invalid, so the old one stays").with(Effect::MustNotMove),
    rule("suspended", Suspended, NOBODY,
        |input| input.is_suspended(),
        "suspended, as the spec asks"),
    rule("upgrade-blocked", Degraded, OPERATOR,
        |input| input.has_failure(FailureKind::NoCheckpoint)
            && (input.resource.spec_pending || input.job_is(JobState::Running)),
        "no edit can be applied without a manual restore").with(Effect::MustNotMove),
    rule("finished-for-good", Completed, NOBODY,
        |input| input.has_failure(FailureKind::NoCheckpoint) && input.job_is(JobState::Finished),
        "the job finished, and edits will be ignored"),
    rule("no-checkpoint", Failed, USER,
        |input| input.has_failure(FailureKind::NoCheckpoint),
        "no checkpoint was retained, so a manual restore is needed"),
    rule("state-lost", Failed, UNKNOWN,
        |input| input.has_failure(FailureKind::StateLost) && !input.is_serving(),
        "its state is lost, so a manual restore is needed"),
    rule("job-failed", Failed, ByError,
        |input| input.job_is(JobState::Failed) && !input.has_change_in_progress(),
        "the job failed"),
    rule("jobmanager-error", Degraded, ByError,
        |input| input.resource.job_manager == JobManagerStatus::Error && !input.waits_for_flink_volume(),
        "the JobManager cannot run"),
    rule("rolled-back", Degraded, USER,
        |input| input.resource.reconciliation == ReconciliationState::RolledBack && input.is_serving(),
        "the new spec did not come up, and the old one runs again"),
    rule("rolling-back", Degraded, ByError,
        |input| matches!(input.resource.reconciliation,
            ReconciliationState::RollingBack | ReconciliationState::RolledBack),
        "the new spec did not come up, and is being rolled back"),
    rule("error", Degraded, ByError,
        |input| input.has_current_error(),
        "the operator reports an error"),
    rule("unrecognised", Unknown, NOBODY,
        |input| input.is_unrecognised(),
        "it has a state that this version does not know"),
    rule("cluster-down", Degraded, ByRelated,
        |input| input.has_lost_its_cluster(),
        "its session cluster is down").with(Effect::NotServing),
    rule("jobmanager-gone", Degraded, UNKNOWN,
        |input| input.has_lost_its_job_manager(),
        "the JobManager is gone"),
    rule("edit-blocked", Degraded, UNKNOWN,
        |input| input.edit_waits_for_job() && input.is_in_restart_loop(),
        "the job fails and restarts, and the edit is blocked: a savepoint needs a running job").with(Effect::MustNotMove),
    rule("edit-blocked", Degraded, UNKNOWN,
        |input| input.edit_waits_for_job()
            && (input.is_late(input.context.unsettled_since) || !input.is_restarting() && input.is_overdue()),
        "the edit is blocked: a savepoint needs a running job, and this one does not run").with(Effect::MustNotMove),
    rule("restart-loop", Degraded, UNKNOWN,
        |input| input.is_in_restart_loop(),
        "the job fails and restarts").with(Effect::MustNotMove),
    rule("edit-waiting", Progressing, NOBODY,
        |input| input.edit_waits_for_job(),
        "the edit may be blocked until the job runs, since it needs a savepoint").with(Effect::MustNotMove),
    rule("savepoint-stuck", Degraded, UNKNOWN,
        |input| input.edit_waits_for_savepoint() && input.is_savepoint_late(input.context.unsettled_since),
        "the new spec still waits for a savepoint, past the job's checkpoint timeout"),
    rule("taking-savepoint", Progressing, NOBODY,
        |input| input.edit_waits_for_savepoint(),
        "the new spec waits for a savepoint of the running job"),
    rule("spec-ignored", Degraded, OPERATOR,
        |input| input.resource.spec_pending && input.is_late(input.context.unsettled_since),
        "the operator does not take up the new spec"),
    rule("new-spec", Progressing, NOBODY,
        |input| input.resource.spec_pending,
        "the operator has not taken up the new spec yet"),
    rule("change-stuck", Degraded, UNKNOWN,
        |input| input.is_changing() && input.is_overdue(),
        "an upgrade, suspension or cancellation does not finish"),
    rule("changing", Progressing, NOBODY,
        |input| input.is_changing(),
        "it is being deployed, upgraded, suspended or cancelled"),
    rule("finished", Completed, NOBODY,
        |input| input.job_is(JobState::Finished),
        "the job finished"),
    rule("restarting", Progressing, NOBODY,
        |input| input.is_restarting(),
        "the job is restarting").with(Effect::MustNotMove),
    rule("running", Healthy, NOBODY,
        |input| input.is_serving() && input.failure().is_none(),
        "running"),
    rule("running-after-error", Healthy, NOBODY,
        |input| input.is_serving(),
        "running, after an earlier error"),
    rule("no-cluster", Degraded, UNKNOWN,
        |input| input.waits_for_cluster() && input.is_overdue(),
        "it was never submitted: its session cluster is missing or not ready"),
    rule("flink-too-old", Degraded, USER,
        |input| input.has_unsupported_flink_version() && input.is_overdue(),
        "the operator does not support its flinkVersion"),
    rule("never-seen", Degraded, OPERATOR,
        |input| !input.resource.has_status && input.is_overdue(),
        "the operator has never written a status"),
    rule("start-stuck", Degraded, UNKNOWN,
        |input| input.is_overdue(),
        "it does not come up; look at its pods"),
    rule("starting", Progressing, NOBODY,
        |_| true,
        "it is coming up"),
];

/// FlinkStateSnapshots.
#[rustfmt::skip]
pub const SNAPSHOTS: &[VerdictRule] = &[
    rule("snapshot-taken", Completed, NOBODY,
        |input| input.resource.snapshot == SnapshotState::Completed,
        "the snapshot was taken"),
    rule("snapshot-failed", Failed, ByError,
        |input| input.resource.snapshot == SnapshotState::Failed,
        "the snapshot failed"),
    rule("snapshot-no-target", Failed, USER,
        |input| input.resource.snapshot == SnapshotState::Abandoned && input.has_failure(FailureKind::NoTarget),
        "the job to snapshot does not exist"),
    rule("snapshot-abandoned", Failed, UNKNOWN,
        |input| input.resource.snapshot == SnapshotState::Abandoned,
        "the snapshot was abandoned"),
    rule("snapshot-unknown", Unknown, NOBODY,
        |input| !matches!(input.resource.snapshot,
            SnapshotState::Absent | SnapshotState::Pending | SnapshotState::InProgress),
        "it has a state that this version does not know"),
    rule("snapshot-retrying", Degraded, ByError,
        |input| input.resource.retries > 0,
        "the snapshot failed and is being retried"),
    rule("snapshot-never-seen", Degraded, OPERATOR,
        |input| !input.resource.has_status && !input.resource.has_finalizer && input.is_overdue(),
        "the operator has never touched the snapshot"),
    rule("snapshot-not-begun", Degraded, UNKNOWN,
        |input| !input.resource.has_status && input.is_overdue(),
        "the operator has seen the snapshot but not triggered it; look at its Events"),
    rule("snapshot-waiting", Progressing, NOBODY,
        |input| !input.resource.has_status,
        "the operator has not triggered the snapshot yet"),
    rule("snapshot-stuck", Degraded, UNKNOWN,
        |input| input.is_late(input.resource.applied_at.or(input.resource.created).or(input.context.unsettled_since)),
        "the snapshot does not finish"),
    rule("snapshot-pending", Progressing, NOBODY,
        |_| true,
        "the snapshot is being taken"),
];

/// FlinkBlueGreenDeployments.
#[rustfmt::skip]
pub const BLUE_GREEN: &[VerdictRule] = &[
    rule("first-colour-failed", Failed, ByRelated,
        |input| input.job_is(JobState::Failing) && input.resource.blue_green == BlueGreenState::Initializing,
        "the first deployment failed, and waits for a new spec"),
    rule("transition-failed", Degraded, ByRelated,
        |input| input.job_is(JobState::Failing),
        "a transition failed; the old colour may still serve"),
    rule("colour-suspended", Suspended, NOBODY,
        |input| input.job_is(JobState::Suspended) && input.resource.desired == DesiredJobState::Suspended,
        "suspended, as the spec asks"),
    rule("transition-stuck", Degraded, OPERATOR,
        |input| input.is_in_transition() && input.is_late(input.resource.abort_at),
        "the transition is neither finished nor aborted"),
    rule("transition", Progressing, NOBODY,
        |input| input.is_in_transition(),
        "it is changing colour"),
    rule("preparation-stuck", Degraded, UNKNOWN,
        |input| input.is_preparing() && input.is_preparation_late(),
        "its first deployment or its savepoint does not begin or finish"),
    rule("preparing", Progressing, NOBODY,
        |input| input.is_preparing(),
        "it is starting, or taking a savepoint before a transition"),
    rule("template-ignored", Degraded, OPERATOR,
        |input| input.is_active() && input.resource.spec_pending && input.is_late(input.context.unsettled_since),
        "the operator does not take up the new template"),
    rule("new-template", Progressing, NOBODY,
        |input| input.is_active() && input.resource.spec_pending,
        "the operator has not taken up the new template yet"),
    rule("colour-gone", Degraded, UNKNOWN,
        |input| input.is_active() && matches!(input.context.related, Related::Absent),
        "its active FlinkDeployment is gone").with(Effect::NotServing),
    rule("as-active-colour", Unknown, ByRelated,
        |input| input.is_active() && input.related().is_some(),
        "").with(Effect::CopyRelated),
    rule("colour-unchecked", Healthy, NOBODY,
        |input| input.is_active() && input.job_is(JobState::Running),
        "running, it says; its FlinkDeployment was not checked"),
    rule("colour-unknown", Unknown, NOBODY,
        |_| true,
        "it has a state that this version does not know"),
];

/// Judges a resource by the first rule that matches it.
pub fn apply(resource: &FlinkResource, context: &JudgeContext) -> Judgement {
    let input = RuleInput { resource, context };
    let table = match resource.kind {
        FlinkKind::Deployment | FlinkKind::SessionJob => JOBS,
        FlinkKind::Snapshot => SNAPSHOTS,
        FlinkKind::BlueGreen => BLUE_GREEN,
    };
    let rule = EVERY_KIND.iter().chain(table).find(|rule| (rule.when)(&input)).unwrap_or(&UNREADABLE);
    if rule.effect == Effect::CopyRelated
        && let Some(child) = input.related()
    {
        return copy_from_child(child);
    }

    let blamed_related = match input.related() {
        Some(related) if rule.blame == ByRelated && related.verdict.is_bad() => Some(related),
        _ => None,
    };
    let failure = input.failure();
    let cause = match (rule.blame, blamed_related) {
        (Blame::Fixed(cause), _) => cause,
        (_, Some(related)) => related.cause,
        (_, None) => failure.map_or(Cause::Unknown, |failure| failure.cause),
    };
    let detail = blamed_related
        .and_then(|related| related.detail.clone())
        .or_else(|| resource.stops_operator.as_deref().map(String::from))
        .or_else(|| failure?.line.clone());
    let stops_operator = resource.stops_operator.is_some();
    let edited_without_record = !resource.has_observed_generation && resource.generation > Some(1);
    let is_being_cancelled = rule.verdict == Progressing && input.job_is(JobState::Cancelling);
    Judgement {
        verdict: rule.verdict,
        cause,
        rule: rule.name,
        summary: rule.summary,
        detail,
        serving: input.is_serving() && rule.effect != Effect::NotServing,
        // No later status will cure an object that the operator cannot read, or follow an edit to a suspended job.
        maybe_stale: !(stops_operator || rule.verdict == Suspended && input.was_deployed())
            && (resource.spec_pending || edited_without_record),
        must_not_move: rule.effect == Effect::MustNotMove || is_being_cancelled,
        stops_operator,
    }
}

/// The judgement of a blue/green deployment, from that of its active FlinkDeployment.
fn copy_from_child(child: &Judgement) -> Judgement {
    let mut judgement = child.clone();
    if child.stops_operator {
        // The child's summary says "correct or delete it", which is not true of the parent.
        judgement.summary = "the operator cannot read its active FlinkDeployment";
    }
    judgement
}
