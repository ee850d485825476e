//! The result of one assessment.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{finding::Finding, restart::RestartSafety};
use crate::spec::names::Namespace;

/// Whether all, some or none of the namespaces, or of the workloads, are healthy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rollup {
    FullyHealthy,
    PartiallyHealthy,
    #[default]
    Unhealthy,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// Everything in the plan has been looked at once.
    pub first_pass_done: bool,
    /// Everything required has been in order once.
    pub started: bool,
    /// The operator's port has yet to answer, and still has time to.
    pub operator_is_starting: bool,
    pub rollup: Rollup,
    /// The namespaces that the operator cannot serve.
    pub unhealthy: BTreeSet<Namespace>,
    pub restart: RestartSafety,
    /// Why `/livez` asks for the operator's restart, if it does.
    pub livez_failure: Option<String>,
    /// `/readyz` and `/startupz` pass whatever the findings are, because an unready pod takes the webhook down.
    pub readiness_is_suspended: bool,
}

impl Report {
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }
}
