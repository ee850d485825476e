//! The health of Flink resources, and whose fault a failure is.
//!
//! `resource` reduces an object to a few facts, and `failure` reads its error. `rules` is the table that decides, and
//! `rule_input` has the conditions that its rows test. `evidence` then corrects that verdict by what the status cannot
//! show, and `next_step` says what to do about it.

mod evidence;
mod failure;
mod next_step;
mod resource;
mod rule_input;
mod rules;
mod runtime;
#[cfg(test)]
mod tests;

use futures_util::{FutureExt, future::LocalBoxFuture};

use self::resource::{BlueGreenState, FlinkResource, JobManagerStatus, JobState};
use super::{FlinkKind, kind::KINDS};
use crate::{
    input::RawObject,
    workloads::{
        Investigation, JudgeContext, Judgement, ResourceId, RunState, WorkloadKind, WorkloadResource, WorkloadRules,
        evidence::{Evidence, Fact, Source},
        rollout::Rollout,
        time::Millis,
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

    fn rollout_selector(&self) -> &'static str {
        "component=jobmanager"
    }

    fn operator_selector(&self) -> &'static str {
        "app.kubernetes.io/name=flink-kubernetes-operator"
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
        evidence::refine(self, context, rules::apply(self, context))
    }

    fn stamp(&self) -> &str {
        &self.stamp
    }

    fn has_status(&self) -> bool {
        self.has_status
    }

    fn deployed_at(&self) -> Option<Millis> {
        self.applied_at
    }

    fn says_it_serves(&self) -> bool {
        self.job == JobState::Running || self.is_session_cluster && self.job_manager == JobManagerStatus::Ready
    }

    fn wants(&self, source: Source, judgement: &Judgement, context: &JudgeContext) -> bool {
        evidence::wants(self, source, judgement, context)
    }

    fn investigate<'a>(&self, source: Source, investigation: Investigation<'a>) -> LocalBoxFuture<'a, Evidence> {
        match source {
            Source::Cluster => evidence::gather_from_cluster(self.clone(), investigation).boxed_local(),
            Source::Runtime => evidence::gather_from_job_manager(self.clone(), investigation).boxed_local(),
        }
    }

    fn status_fact(&self) -> Fact {
        evidence::status_fact(self)
    }

    fn rollout_fact(&self, rollout: Rollout) -> Option<Fact> {
        evidence::rollout_fact(self, rollout)
    }

    fn next_step(&self, judgement: &Judgement, now: Millis) -> Option<String> {
        next_step::next_step(self, judgement, now)
    }
}
