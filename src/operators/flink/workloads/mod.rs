//! The health of Flink resources, and whose fault a failure is.
//!
//! `resource` reduces an object to a few facts, and `failure` reads its error. `rules` is the table that decides, and
//! `rule_input` has the conditions that its rows test.

mod failure;
mod resource;
mod rule_input;
mod rules;
#[cfg(test)]
mod tests;

use self::resource::{BlueGreenState, FlinkResource, JobState};
use super::{FlinkKind, kind::KINDS};
use crate::{
    input::RawObject,
    workloads::{
        JudgeContext, Judgement, ResourceId, RunState, WorkloadKind, WorkloadResource, WorkloadRules, time::Millis,
    },
};

/// The workload rules of the Flink operator.
pub struct FlinkWorkloads;

impl WorkloadRules for FlinkWorkloads {
    fn display_name(&self) -> &'static str {
        "Flink"
    }

    fn kinds(&self) -> &'static [WorkloadKind] {
        &KINDS
    }

    fn read(&self, object: &RawObject) -> Option<Box<dyn WorkloadResource>> {
        Some(Box::new(FlinkResource::read(object)?))
    }

    fn unknown_kind(&self, object: &RawObject) -> Option<String> {
        FlinkResource::unknown_kind(object)
    }
}

impl WorkloadResource for FlinkResource {
    fn id(&self) -> ResourceId<'_> {
        ResourceId { namespace: &self.namespace, name: &self.name, kind: self.kind.workload_kind() }
    }

    fn created(&self) -> Option<Millis> {
        self.created
    }

    fn generation(&self) -> Option<i64> {
        self.generation
    }

    fn is_canary(&self) -> bool {
        self.canary
    }

    fn run_state(&self) -> RunState {
        match self.job {
            JobState::Running => RunState::Running,
            JobState::Restarting | JobState::Failing => RunState::Restarting,
            _ => RunState::Other,
        }
    }

    /// A session job's cluster, or the child of a blue/green deployment that should be serving.
    fn related_names(&self) -> Vec<String> {
        use BlueGreenState::{ActiveBlue, SavepointingBlue, ToGreen};
        let child = |colour| format!("{}-{colour}", self.name);
        match (self.kind, self.blue_green) {
            (FlinkKind::SessionJob, _) => self.session_cluster.iter().cloned().collect(),
            // After an aborted transition, the worse of the two children explains it.
            (FlinkKind::BlueGreen, _) if self.job == JobState::Failing => vec![child("blue"), child("green")],
            (FlinkKind::BlueGreen, ActiveBlue | SavepointingBlue | ToGreen) => vec![child("blue")],
            (FlinkKind::BlueGreen, _) => vec![child("green")],
            (FlinkKind::Deployment | FlinkKind::Snapshot, _) => Vec::new(),
        }
    }

    fn forget_error_text(&mut self) {
        if let Some(failure) = &mut self.failure {
            failure.line = None;
        }
    }

    fn judge(&self, context: &JudgeContext) -> Judgement {
        rules::apply(self, context)
    }
}
