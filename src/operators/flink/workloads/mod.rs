//! The health of Flink resources, and whose fault it is.
//!
//! `resource` boils an object down to a few facts, `failure` reads its error, and `rules` is the table that decides.

mod case;
mod failure;
pub mod fetch;
pub mod fleet;
mod resource;
pub mod roll;
mod rules;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::resource::{Millis, Resource, now, parse_time};
use crate::workloads::{Cause, Verdict};

/// What the object alone does not say.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    pub now: Millis,
    /// How long anything may stay in progress.
    pub deadline: Duration,
    /// Since when we have watched this generation be unsettled.
    pub watched_since: Option<Millis>,
    /// We saw it running moments ago, and it had not restarted for a long time before.
    pub first_stumble: bool,
    /// A session job's cluster, or the child that speaks for a blue/green deployment.
    pub relative: Relative<'a>,
}

#[derive(Clone, Copy, Default)]
pub enum Relative<'a> {
    #[default]
    NotLookedFor,
    Absent,
    Found(&'a Judgement),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub cause: Cause,
    pub rule: &'static str,
    /// Our own words, which hold nothing from the object.
    pub summary: &'static str,
    /// The line from `status.error`, which can hold credentials, or else the field that the operator cannot read.
    pub detail: Option<String>,
    pub serving: bool,
    /// The status may describe an earlier spec.
    pub maybe_stale: bool,
    /// The trouble would follow it to another cluster, or moving it would do harm.
    stays_put: bool,
}

pub fn judge(resource: &Resource, context: &Context) -> Judgement {
    rules::apply(resource, context)
}

impl Judgement {
    pub fn message(&self) -> String {
        self.detail.as_ref().map_or_else(|| self.summary.into(), |detail| format!("{}: {detail}", self.summary))
    }

    pub fn argocd(&self) -> &'static str {
        match self.verdict {
            Verdict::Healthy | Verdict::Completed => "Healthy",
            Verdict::Suspended => "Suspended",
            Verdict::Progressing | Verdict::Terminating => "Progressing",
            Verdict::Degraded | Verdict::Failed => "Degraded",
            Verdict::Unknown => "Unknown",
        }
    }

    pub fn kstatus(&self) -> &'static str {
        match (self.verdict, self.cause) {
            (Verdict::Healthy | Verdict::Completed | Verdict::Suspended, _) => "Current",
            (Verdict::Failed, _) | (Verdict::Degraded, Cause::User) => "Failed",
            (Verdict::Progressing | Verdict::Degraded, _) => "InProgress",
            (Verdict::Terminating, _) => "Terminating",
            (Verdict::Unknown, _) => "Unknown",
        }
    }

    /// True means that moving it to another cluster would not help.
    pub fn karmada(&self) -> bool {
        match self.verdict {
            Verdict::Progressing | Verdict::Degraded => self.serving || self.stays_put || self.cause == Cause::User,
            Verdict::Failed => self.cause != Cause::Cluster,
            _ => true,
        }
    }
}

/// The workload rules of the Flink operator.
pub struct FlinkWorkloads;

impl crate::workloads::WorkloadRules for FlinkWorkloads {
    fn judges(&self, name: &str) -> bool {
        super::FlinkKind::named(name).is_some()
    }

    fn new_store(&self, deadline: Duration) -> Box<dyn crate::workloads::WorkloadStore> {
        Box::new(fleet::Fleet::new(deadline))
    }
}
