//! A job, with the operator that deploys it and what it needs.

use std::collections::BTreeSet;

use super::{OperatorResult, configured::ConfiguredOperator, inventory::CustomObject};
use crate::{
    operators::job::JobNeeds,
    spec::names::{Namespace, Target},
    state::access::NamespacePhase,
    text::truncated_list,
};

/// A selected operator whose own checks are done.
pub(super) struct CheckedOperator<'a> {
    pub configured: &'a ConfiguredOperator<'a>,
    pub result: &'a OperatorResult,
}

impl CheckedOperator<'_> {
    /// The namespace is being deleted, so no account and no binding can be created there.
    pub fn sees_terminating(&self, namespace: &Namespace) -> bool {
        let access = self.result.state.access.targets.get(&Target::In(namespace.clone()));
        access.is_some_and(|access| access.phase == NamespacePhase::Terminating)
    }
}

/// A resource that one operator deploys pods for.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub object: &'a CustomObject,
    pub operator: &'a CheckedOperator<'a>,
    pub needs: &'a JobNeeds,
}

/// Names a few of the jobs, each once, and counts the rest.
pub(super) fn job_names(jobs: &[Job], name: fn(&CustomObject) -> String) -> String {
    truncated_list(jobs.iter().map(|job| name(job.object)).collect::<BTreeSet<_>>(), 5)
}
