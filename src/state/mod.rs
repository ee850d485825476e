//! Decisions: plain functions of facts and a clock. Nothing here does I/O.
//!
//! ```text
//! cluster, sidecar ──write──▶ Facts ──Judge::assess──▶ Report ──▶ probes, /statusz, logs, exit codes
//! ```

pub mod access;
pub mod bindings;
pub mod config;
pub mod election;
pub mod failure_streak;
pub mod idle;
pub mod liveness;
pub mod objects;
pub mod operator_health;
pub mod stalls;
#[cfg(test)]
mod tests;
pub mod watches;

use std::{collections::BTreeMap, time::Duration};

use self::{
    access::AccessState,
    config::OperatorConfig,
    election::Election,
    failure_streak::FailureStreak,
    objects::Objects,
    operator_health::OperatorHealth,
    stalls::Stalls,
    watches::{WatchId, WatchState},
};
use crate::spec::{profile::NamespacePolicy, rules::Identity};

/// All that we have observed.
#[derive(Default)]
pub struct State {
    pub identity: Option<Identity>,
    pub access: AccessState,
    /// Set while reviews or discovery fail.
    pub outage: Option<FailureStreak>,
    pub watches: BTreeMap<WatchId, WatchState>,
    pub config: OperatorConfig,
    pub port: OperatorHealth,
    /// `None` until the Lease has been read.
    pub election: Option<Election>,
    /// Set while reads of the Lease fail.
    pub lease_failing: Option<FailureStreak>,
    pub stalls: Stalls,
    pub objects: Objects,
}

impl State {
    /// A proxy that drops impersonation would have us check the wrong account.
    pub fn ensure_identity(&self, asked_as: &str) -> anyhow::Result<()> {
        let seen = self.identity.as_ref().map_or(asked_as, |identity| &identity.user);
        anyhow::ensure!(
            seen == asked_as,
            "asked as {asked_as}, but the server sees {seen}: something drops impersonation"
        );
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub namespaces: NamespacePolicy,
    pub grace: Duration,
    /// How long the operator may take to open its port.
    pub start_timeout: Duration,
    pub stall_after: Duration,
    pub restart_after: Duration,
    /// The name under which this pod's operator holds the Lease.
    pub pod: String,
}
