//! The words in which an operator's resources are judged, and the sidecar's way to a judge of them.

use serde::{Deserialize, Serialize};

use crate::{health::report::Rollup, state::watches::WatchId};

/// Worst first.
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
    pub fn is_bad(self) -> bool {
        self <= Self::Degraded
    }

    /// It is as its spec asks.
    pub fn is_good(self) -> bool {
        self >= Self::Suspended
    }

    /// What is only in progress is neither healthy nor unhealthy.
    pub fn roll_up(verdicts: impl Iterator<Item = Self> + Clone) -> Rollup {
        match (verdicts.clone().min(), verdicts.max()) {
            (Some(worst), Some(best)) if worst <= Self::Unknown && !best.is_good() => Rollup::Unhealthy,
            (Some(worst), _) if !worst.is_good() => Rollup::PartiallyHealthy,
            _ => Rollup::FullyHealthy,
        }
    }
}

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

#[derive(Debug, Serialize, Deserialize)]
pub struct Workload {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub verdict: Verdict,
    pub cause: Cause,
    pub message: String,
}

/// Follows whole objects through the sidecar's watches. No probe depends on what it says.
pub trait WorkloadStore: Send {
    /// `resource` is `PLURAL.GROUP`.
    fn follows(&self, resource: &str) -> bool;
    fn begin_list(&mut self, watch: &WatchId);
    fn end_list(&mut self, watch: &WatchId);
    fn see(&mut self, watch: &WatchId, json: &str, deleted: bool);
    fn retain(&mut self, keep: &dyn Fn(&WatchId) -> bool);
    /// Judged at the time of asking, in words that hold nothing from the objects but their names.
    /// `unfiltered` says that no label selector hides any object.
    fn verdicts(&self, is_fresh: &dyn Fn(&WatchId) -> bool, unfiltered: bool) -> Vec<Workload>;
}

/// What one operator knows about the health of its own resources.
pub trait WorkloadRules: Sync {
    /// Whether it judges the kind of this name, which may be the kind, its plural or its short name.
    fn judges(&self, name: &str) -> bool;
    /// An empty store for the sidecar. `deadline` is how long a resource may be in progress.
    fn new_store(&self, deadline: std::time::Duration) -> Box<dyn WorkloadStore>;
}
