//! The words that the decision table is written in.

use super::{
    Context, Judgement, Relative,
    failure::Sort,
    resource::{Job, Manager, Millis, Resource, Rollout, Stage, Wish},
};
use crate::{operators::flink::FlinkKind, workloads::Verdict};

/// One resource in its context.
pub struct Case<'a> {
    pub it: &'a Resource,
    pub context: &'a Context<'a>,
}

impl<'a> std::ops::Deref for Case<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        self.context
    }
}

impl Case<'_> {
    pub fn job_is(&self, state: Job) -> bool {
        self.it.job == state
    }

    pub fn has(&self, sort: Sort) -> bool {
        self.it.failure.as_ref().is_some_and(|failure| failure.sort == sort)
    }

    pub fn relative(&self) -> Option<&Judgement> {
        if let Relative::Found(relative) = self.relative { Some(relative) } else { None }
    }

    pub fn was_deployed(&self) -> bool {
        self.it.applied_wish != Wish::Absent
    }

    pub fn is_serving(&self) -> bool {
        match (self.it.kind, self.it.manager) {
            (FlinkKind::BlueGreen, _) => {
                self.job_is(Job::Running)
                    || !matches!(self.it.stage, Stage::Absent | Stage::Initializing)
                        && self.relative().is_some_and(|child| child.serving)
            }
            (_, Manager::Ready) => self.it.session || self.job_is(Job::Running),
            (_, manager) => manager == Manager::Absent && self.job_is(Job::Running),
        }
    }

    pub fn is_moving(&self) -> bool {
        self.it.lag || matches!(self.it.rollout, Rollout::Upgrading | Rollout::RollingBack)
    }

    /// A validation error that belongs to the current spec.
    pub fn is_refused(&self) -> bool {
        self.has(Sort::InvalidSpec) && (self.it.lag || !self.it.observed)
    }

    /// Intent comes from the spec: the recorded one says `suspended` in the middle of every upgrade.
    pub fn is_suspended(&self) -> bool {
        let done = self.it.applied_wish == Wish::Suspended && self.it.rollout == Rollout::Deployed && !self.it.lag;
        self.it.wish == Wish::Suspended && (done || !self.was_deployed() && !self.is_serving())
    }

    /// An error beside a job that runs or has finished, with no change under way, is a leftover.
    pub fn has_live_error(&self) -> bool {
        self.it.failure.is_some() && (self.is_moving() || !self.is_serving() && !self.job_is(Job::Finished))
    }

    pub fn is_unrecognised(&self) -> bool {
        let it = self.it;
        it.manager == Manager::Unrecognised
            || it.job == Job::Unrecognised
            || it.rollout == Rollout::Unrecognised
            || it.wish == Wish::Unrecognised
    }

    fn is_toggling(&self) -> bool {
        (self.it.wish == Wish::Suspended) != (self.it.applied_wish == Wish::Suspended)
    }

    pub fn is_changing(&self) -> bool {
        self.it.rollout == Rollout::Upgrading
            || self.is_toggling()
            || matches!(self.it.job, Job::Cancelling | Job::Canceled)
    }

    pub fn is_restarting(&self) -> bool {
        matches!(self.it.job, Job::Restarting | Job::Failing)
    }

    /// The finalizer shows that the operator has seen it, and it writes no status until the cluster is ready.
    pub fn waits_for_cluster(&self) -> bool {
        self.it.kind == FlinkKind::SessionJob && !self.it.has_status && self.it.has_finalizer
    }

    /// Its own status then stays as it last was.
    pub fn has_lost_its_cluster(&self) -> bool {
        self.relative().is_some_and(|cluster| {
            !cluster.serving && (cluster.verdict.is_bad() || cluster.verdict == Verdict::Terminating)
        })
    }

    /// The operator says so only in an Event.
    pub fn is_too_old(&self) -> bool {
        self.it.old_flink && !self.it.has_status && self.it.has_finalizer
    }

    pub fn is_active(&self) -> bool {
        matches!(self.it.stage, Stage::ActiveBlue | Stage::ActiveGreen)
    }

    pub fn is_in_transition(&self) -> bool {
        matches!(self.it.stage, Stage::ToBlue | Stage::ToGreen)
    }

    pub fn is_preparing(&self) -> bool {
        matches!(
            self.it.stage,
            Stage::Absent | Stage::Initializing | Stage::SavepointingBlue | Stage::SavepointingGreen
        )
    }

    /// An old object that was edited a moment ago is not late. A savepoint begins before the new spec is recorded,
    /// so the status has no time for it.
    pub fn preparing_since(&self) -> Option<Millis> {
        match self.it.stage {
            Stage::Absent => self.it.created,
            Stage::Initializing => self.it.applied.or(self.it.created.filter(|_| self.it.generation <= Some(1))),
            _ => None,
        }
        .or(self.watched_since)
    }

    /// With no clock, nothing is late.
    pub fn is_late(&self, since: Option<Millis>) -> bool {
        since.is_some_and(|since| {
            u128::try_from(self.now.saturating_sub(since)).is_ok_and(|age| age > self.deadline.as_millis())
        })
    }

    pub fn is_overdue(&self) -> bool {
        let it = self.it;
        let since = if !self.was_deployed() {
            it.applied.or(it.created)
        } else if it.rollout == Rollout::Upgrading {
            it.applied
        } else if self.is_toggling() && !matches!(it.job, Job::Cancelling | Job::Canceled) {
            // Every time in the status is from before the edit.
            None
        } else if it.stable {
            it.changed.map(|changed| changed.max(it.applied.unwrap_or(changed)))
        } else {
            it.applied
        };
        self.is_late(since.or(self.watched_since))
    }
}
