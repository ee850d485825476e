//! Verdicts and their causes, and the words that Argo CD, kstatus and Karmada have for them.

use serde::{Deserialize, Serialize};

use super::{ResourceId, evidence::ShownFact};
use crate::health::report::Rollup;

/// How one resource is doing. The order is from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Verdict {
    Failed,
    Degraded,
    Unknown,
    Terminating,
    Progressing,
    Suspended,
    Completed,
    Healthy,
}

impl Verdict {
    /// The name of the verdict, as tables and metric labels show it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::Degraded => "Degraded",
            Self::Unknown => "Unknown",
            Self::Terminating => "Terminating",
            Self::Progressing => "Progressing",
            Self::Suspended => "Suspended",
            Self::Completed => "Completed",
            Self::Healthy => "Healthy",
        }
    }

    /// Whether it is Failed or Degraded.
    pub fn is_bad(self) -> bool {
        self <= Self::Degraded
    }

    /// Whether the resource is in the state that its spec asks for.
    pub fn is_good(self) -> bool {
        self >= Self::Suspended
    }

    /// Sums up many verdicts in one word. A resource that is only in progress is neither healthy nor unhealthy.
    pub fn roll_up(verdicts: impl Iterator<Item = Self> + Clone) -> Rollup {
        match (verdicts.clone().min(), verdicts.max()) {
            (Some(worst), Some(best)) if worst <= Self::Unknown && !best.is_good() => Rollup::Unhealthy,
            (Some(worst), _) if !worst.is_good() => Rollup::PartiallyHealthy,
            _ => Rollup::FullyHealthy,
        }
    }
}

/// Whose fault a Degraded or Failed verdict is. Every other verdict has the cause `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    User,
    Cluster,
    Operator,
    Unknown,
    None,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Cluster => "cluster",
            Self::Operator => "operator",
            Self::Unknown => "unknown",
            Self::None => "none",
        }
    }
}

/// One resource and its verdict, as `/statusz` and `probe workloads` print it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    pub cause: Cause,
    pub message: String,
    #[serde(default)]
    pub evidence: Vec<ShownFact>,
}

impl Workload {
    pub fn new(id: ResourceId, judgement: &Judgement) -> Self {
        Self {
            kind: id.kind.name.into(),
            namespace: id.namespace.into(),
            name: id.name.into(),
            verdict: judgement.verdict,
            cause: judgement.cause,
            message: judgement.message(),
            evidence: Vec::new(),
        }
    }
}

/// All that an operator's rules conclude about one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct Judgement {
    pub verdict: Verdict,
    pub cause: Cause,
    /// The name of the rule that matched. It is only printed.
    pub rule: &'static str,
    /// The rule's fixed text, which holds nothing from the object.
    pub summary: &'static str,
    /// One line of the resource's error, which can hold credentials, or the field that the operator cannot read.
    pub detail: Option<String>,
    /// The workload is running, whatever else is wrong.
    pub serving: bool,
    /// The status may describe an earlier spec.
    pub maybe_stale: bool,
    /// The problem would follow the resource to another cluster, or moving it would do harm.
    pub must_not_move: bool,
    /// The operator cannot deserialize the object.
    pub stops_operator: bool,
}

impl Judgement {
    /// The summary, followed by the detail if there is one.
    pub fn message(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {detail}", self.summary),
            None => self.summary.into(),
        }
    }

    /// The verdict as an Argo CD health status.
    pub fn argocd(&self) -> &'static str {
        match self.verdict {
            Verdict::Healthy | Verdict::Completed => "Healthy",
            Verdict::Suspended => "Suspended",
            Verdict::Progressing | Verdict::Terminating => "Progressing",
            Verdict::Degraded | Verdict::Failed => "Degraded",
            Verdict::Unknown => "Unknown",
        }
    }

    /// The verdict as a kstatus status, which Flux uses.
    pub fn kstatus(&self) -> &'static str {
        match (self.verdict, self.cause) {
            (Verdict::Healthy | Verdict::Completed | Verdict::Suspended, _) => "Current",
            (Verdict::Failed, _) | (Verdict::Degraded, Cause::User) => "Failed",
            (Verdict::Progressing | Verdict::Degraded, _) => "InProgress",
            (Verdict::Terminating, _) => "Terminating",
            (Verdict::Unknown, _) => "Unknown",
        }
    }

    /// The verdict as Karmada's `healthy` flag. True means that moving the resource to another cluster would not help.
    pub fn karmada(&self) -> bool {
        match self.verdict {
            Verdict::Progressing | Verdict::Degraded => self.serving || self.must_not_move || self.cause == Cause::User,
            Verdict::Failed => self.cause != Cause::Cluster,
            _ => true,
        }
    }
}
