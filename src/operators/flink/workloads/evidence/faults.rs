//! The faults that evidence can show. docs/evidence.md has the same rows.

use crate::workloads::{Cause, evidence::Fault};

#[derive(Clone, Copy)]
pub struct FaultKind {
    pub rule: &'static str,
    summary: &'static str,
    outlasts_running: bool,
}

impl FaultKind {
    pub fn with_cause(self, cause: Cause) -> Fault {
        self.with(cause, None)
    }

    pub fn with(self, cause: Cause, detail: Option<String>) -> Fault {
        Fault { rule: self.rule, summary: self.summary, cause, detail, outlasts_running: self.outlasts_running }
    }
}

/// A fault that keeps the job from running, and so is over once it runs.
const fn blocking(rule: &'static str, summary: &'static str) -> FaultKind {
    FaultKind { rule, summary, outlasts_running: false }
}

/// A fault that the status hides, because it says RUNNING for some or all of the time.
const fn hidden(rule: &'static str, summary: &'static str) -> FaultKind {
    FaultKind { rule, summary, outlasts_running: true }
}

pub const NAMESPACE_TERMINATING: FaultKind =
    blocking("namespace-terminating", "its namespace is being deleted, and the operator does not let it go");
pub const CLEANUP_FAILED: FaultKind = blocking("cleanup-failed", "the operator cannot finish its deletion");
pub const ACCOUNT_REFUSED: FaultKind = blocking("account-refused", "its ServiceAccount lacks a permission");
pub const OUT_OF_MEMORY: FaultKind = blocking("out-of-memory", "a container was OOMKilled");
pub const IMAGE_PULL: FaultKind = blocking("image-pull", "an image does not pull");
pub const CONTAINER_FAILS: FaultKind = blocking("container-fails", "a container does not start, or keeps crashing");
pub const UNSCHEDULABLE: FaultKind = blocking("unschedulable", "a pod cannot be scheduled");
pub const OVER_QUOTA: FaultKind = blocking("over-quota", "a ResourceQuota refuses its pods");
pub const NO_SLOTS: FaultKind = blocking("no-slots", "it does not get the TaskManagers that it needs");
pub const NO_TASK_MANAGER: FaultKind =
    blocking("no-taskmanager", "no TaskManager pod is created; the JobManager's log says why");
pub const RESTART_LOOP: FaultKind = hidden("restart-loop", "the job fails and restarts");
pub const EDIT_BLOCKED: FaultKind =
    hidden("edit-blocked", "the job fails and restarts, and the edit is blocked: a savepoint needs a running job");
pub const REFUSED: FaultKind = blocking("refused", "the operator refuses it");
pub const NO_JOB_MANAGER: FaultKind = hidden("no-jobmanager", "the status says that it runs, but it has no JobManager");
pub const UNREACHABLE: FaultKind =
    blocking("jobmanager-unreachable", "its JobManager is ready, but this pod cannot reach its REST port");
pub const NOT_OBSERVED: FaultKind =
    blocking("not-observed", "its JobManager is ready, but the operator has lost sight of the job");
pub const CHECKPOINTS_FAIL: FaultKind = hidden("checkpoints-fail", "it runs, but its checkpoints fail");
pub const CHECKPOINTS_LATE: FaultKind = hidden("checkpoints-late", "it runs, but completes no checkpoint");

#[cfg(test)]
pub const ALL: [FaultKind; 18] = [
    NAMESPACE_TERMINATING,
    CLEANUP_FAILED,
    ACCOUNT_REFUSED,
    OUT_OF_MEMORY,
    IMAGE_PULL,
    CONTAINER_FAILS,
    UNSCHEDULABLE,
    OVER_QUOTA,
    NO_SLOTS,
    NO_TASK_MANAGER,
    RESTART_LOOP,
    EDIT_BLOCKED,
    REFUSED,
    NO_JOB_MANAGER,
    UNREACHABLE,
    NOT_OBSERVED,
    CHECKPOINTS_FAIL,
    CHECKPOINTS_LATE,
];
