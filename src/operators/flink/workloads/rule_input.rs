//! The conditions that the rows of the decision table test.

use std::time::Duration;

use super::{
    failure::{Failure, FailureKind},
    resource::{
        BlueGreenState, DesiredJobState, FlinkResource, JobManagerStatus, JobState, ReconciliationState, UpgradeMode,
    },
};
use crate::{
    operators::flink::FlinkKind,
    workloads::{JudgeContext, Judgement, Related, Verdict, time::Millis},
};

/// How long after a deploy Flink's own volumes may fail to mount. In a healthy start, that lasts up to 2 minutes.
const FLINK_VOLUME_GRACE: Duration = Duration::from_mins(3);

/// All that a rule may look at.
pub struct RuleInput<'a> {
    pub resource: &'a FlinkResource,
    pub context: &'a JudgeContext<'a>,
}

impl RuleInput<'_> {
    pub fn job_is(&self, state: JobState) -> bool {
        self.resource.job == state
    }

    /// Its error, unless that is part of a normal start.
    pub fn failure(&self) -> Option<&Failure> {
        self.resource.failure.as_ref().filter(|_| !self.waits_for_flink_volume())
    }

    pub fn has_failure(&self, kind: FailureKind) -> bool {
        self.failure().is_some_and(|failure| failure.kind == kind)
    }

    /// Whether a new JobManager has only just failed to mount one of Flink's own volumes. The kubelet will try again.
    pub fn waits_for_flink_volume(&self) -> bool {
        let resource = self.resource;
        let deployed = resource.applied_at.max(resource.state_changed_at).or(resource.created);
        resource.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::FlinkVolume)
            && !self.is_older_than(FLINK_VOLUME_GRACE, deployed.or(self.context.unsettled_since))
    }

    /// The judgement of the FlinkDeployment that it depends on, if that was found.
    pub fn related(&self) -> Option<&Judgement> {
        if let Related::Found(related) = self.context.related { Some(related) } else { None }
    }

    /// Whether the operator has ever recorded a reconciled spec.
    pub fn was_deployed(&self) -> bool {
        self.resource.reconciled_desired != DesiredJobState::Absent
    }

    /// Whether the job runs, or a session cluster is ready for jobs.
    pub fn is_serving(&self) -> bool {
        match (self.resource.kind, self.resource.job_manager) {
            (FlinkKind::BlueGreen, _) => {
                self.job_is(JobState::Running)
                    || !matches!(self.resource.blue_green, BlueGreenState::Absent | BlueGreenState::Initializing)
                        && self.related().is_some_and(|child| child.serving)
            }
            (_, JobManagerStatus::Ready) => self.resource.is_session_cluster || self.job_is(JobState::Running),
            (_, job_manager) => job_manager == JobManagerStatus::Absent && self.job_is(JobState::Running),
        }
    }

    /// Whether a new spec is waiting, being applied or being rolled back.
    pub fn has_change_in_progress(&self) -> bool {
        self.resource.spec_pending
            || matches!(self.resource.reconciliation, ReconciliationState::Upgrading | ReconciliationState::RollingBack)
    }

    /// Whether it has a validation error that belongs to the current spec.
    pub fn is_spec_invalid(&self) -> bool {
        self.has_failure(FailureKind::InvalidSpec)
            && (self.resource.spec_pending || !self.resource.has_observed_generation)
    }

    /// Whether the spec asks for suspension, and that is done or nothing ever ran.
    /// The reconciled spec is not enough, because it says `suspended` in the middle of every upgrade.
    /// Lag does not count: the operator records no edit to a suspended job, and can leave one UPGRADING for good.
    pub fn is_suspended(&self) -> bool {
        let done = self.resource.reconciled_desired == DesiredJobState::Suspended
            && (self.resource.reconciliation == ReconciliationState::Deployed
                || self.has_ended()
                || self.job_is(JobState::Absent)
                || self.job_is(JobState::Suspended)
                || self.resource.job_manager == JobManagerStatus::Missing);
        self.resource.desired == DesiredJobState::Suspended && (done || !self.was_deployed() && !self.is_serving())
    }

    fn has_ended(&self) -> bool {
        matches!(self.resource.job, JobState::Finished | JobState::Canceled | JobState::Failed)
    }

    /// Whether its error still applies. With no change in progress, one beside a job that runs, has finished or is in
    /// a restart loop is old.
    pub fn has_current_error(&self) -> bool {
        let is_old = self.is_serving() || self.job_is(JobState::Finished) || self.is_in_restart_loop();
        self.failure().is_some() && (self.has_change_in_progress() || !is_old)
    }

    /// Whether the JobManager is missing, and neither a change nor the end of the job explains that.
    pub fn has_lost_its_job_manager(&self) -> bool {
        self.resource.job_manager == JobManagerStatus::Missing
            && self.was_deployed()
            && !self.is_changing()
            && !self.has_ended()
    }

    /// Whether an edit needs a savepoint of a job that neither runs nor has ended.
    pub fn edit_waits_for_job(&self) -> bool {
        let resource = self.resource;
        resource.spec_pending
            && resource.upgrade_mode == UpgradeMode::Savepoint
            && resource.reconciled_desired == DesiredJobState::Running
            && !self.is_serving()
            && !self.has_ended()
            && !matches!(resource.job, JobState::Running | JobState::Cancelling)
    }

    /// Whether an edit waits for a savepoint of the running job. The status does not show the one for an upgrade.
    pub fn edit_waits_for_savepoint(&self) -> bool {
        let resource = self.resource;
        resource.spec_pending
            && self.job_is(JobState::Running)
            && (resource.upgrade_mode == UpgradeMode::Savepoint || resource.savepoint_triggered)
    }

    /// Whether both the deadline and the job's own checkpoint timeout have passed since `since`.
    pub fn is_savepoint_late(&self, since: Option<Millis>) -> bool {
        let timeout = Duration::from_secs(self.resource.checkpoint_timeout_seconds.into());
        self.is_older_than(timeout.max(self.context.deadline), since)
    }

    /// Whether any state has a value that no known operator version writes.
    pub fn is_unrecognised(&self) -> bool {
        let resource = self.resource;
        resource.job_manager == JobManagerStatus::Unrecognised
            || resource.job == JobState::Unrecognised
            || resource.reconciliation == ReconciliationState::Unrecognised
            || resource.desired == DesiredJobState::Unrecognised
    }

    fn is_suspending_or_resuming(&self) -> bool {
        (self.resource.desired == DesiredJobState::Suspended)
            != (self.resource.reconciled_desired == DesiredJobState::Suspended)
    }

    /// Whether it is being upgraded, suspended, resumed or cancelled.
    pub fn is_changing(&self) -> bool {
        self.resource.reconciliation == ReconciliationState::Upgrading
            || self.is_suspending_or_resuming()
            || matches!(self.resource.job, JobState::Cancelling | JobState::Canceled)
    }

    pub fn is_restarting(&self) -> bool {
        matches!(self.resource.job, JobState::Restarting | JobState::Failing)
    }

    pub fn is_in_restart_loop(&self) -> bool {
        self.is_restarting() && self.is_late(self.resource.applied_at) && !self.context.in_first_restart
    }

    /// Whether a session job waits for its cluster. The finalizer shows that the operator has seen the job,
    /// and the operator writes no status until the cluster is ready.
    pub fn waits_for_cluster(&self) -> bool {
        self.resource.kind == FlinkKind::SessionJob && !self.resource.has_status && self.resource.has_finalizer
    }

    /// Whether a session job's cluster is down. The job's own status does not change when that happens.
    pub fn has_lost_its_cluster(&self) -> bool {
        let needs_cluster = self.resource.spec_pending || !self.has_ended();
        needs_cluster
            && self.related().is_some_and(|cluster| {
                !cluster.serving && (cluster.verdict.is_bad() || cluster.verdict == Verdict::Terminating)
            })
    }

    /// Whether the operator has refused its `flinkVersion`. It says so only in an Event, and writes no status.
    pub fn has_unsupported_flink_version(&self) -> bool {
        self.resource.old_flink && !self.resource.has_status && self.resource.has_finalizer
    }

    /// Whether a blue/green deployment has one active child and no transition.
    pub fn is_active(&self) -> bool {
        matches!(self.resource.blue_green, BlueGreenState::ActiveBlue | BlueGreenState::ActiveGreen)
    }

    pub fn is_in_transition(&self) -> bool {
        matches!(self.resource.blue_green, BlueGreenState::ToBlue | BlueGreenState::ToGreen)
    }

    /// Whether a blue/green deployment is starting, or taking the savepoint before a transition.
    pub fn is_preparing(&self) -> bool {
        matches!(
            self.resource.blue_green,
            BlueGreenState::Absent
                | BlueGreenState::Initializing
                | BlueGreenState::SavepointingBlue
                | BlueGreenState::SavepointingGreen
        )
    }

    /// Whether the preparation has taken too long. A savepoint also gets the job's own checkpoint timeout.
    pub fn is_preparation_late(&self) -> bool {
        match self.resource.blue_green {
            BlueGreenState::SavepointingBlue | BlueGreenState::SavepointingGreen => {
                self.is_savepoint_late(self.preparing_since())
            }
            _ => self.is_late(self.preparing_since()),
        }
    }

    /// When the preparation began. The creation time counts only for the first spec. A savepoint begins before
    /// the new spec is recorded, so only our own watch has a time for it.
    fn preparing_since(&self) -> Option<Millis> {
        let resource = self.resource;
        let since = match resource.blue_green {
            BlueGreenState::Absent => resource.created,
            BlueGreenState::Initializing if resource.generation <= Some(1) => resource.applied_at.or(resource.created),
            BlueGreenState::Initializing => resource.applied_at,
            _ => None,
        };
        since.or(self.context.unsettled_since)
    }

    /// Whether more than the deadline has passed since `since`. It is false if that time is not known.
    pub fn is_late(&self, since: Option<Millis>) -> bool {
        self.is_older_than(self.context.deadline, since)
    }

    fn is_older_than(&self, limit: Duration, since: Option<Millis>) -> bool {
        since.is_some_and(|since| {
            u128::try_from(self.context.now.saturating_sub(since)).is_ok_and(|age| age > limit.as_millis())
        })
    }

    /// Whether the current start or change has taken longer than the deadline.
    /// It counts from the timestamp that best marks its beginning, or else from when we first saw it unsettled.
    pub fn is_overdue(&self) -> bool {
        let resource = self.resource;
        let since = if !self.was_deployed() {
            resource.applied_at.or(resource.created)
        } else if resource.reconciliation == ReconciliationState::Upgrading {
            // The operator begins a cancellation without moving the reconciliation's timestamp.
            let is_cancelled = matches!(resource.job, JobState::Cancelling | JobState::Canceled);
            resource.applied_at.max(resource.state_changed_at.filter(|_| is_cancelled))
        } else if self.is_suspending_or_resuming() && !matches!(resource.job, JobState::Cancelling | JobState::Canceled)
        {
            // Every time in the status is from before the edit.
            None
        } else if resource.stable {
            resource.state_changed_at.map(|changed| changed.max(resource.applied_at.unwrap_or(changed)))
        } else {
            resource.applied_at
        };
        self.is_late(since.or(self.context.unsettled_since))
    }
}
