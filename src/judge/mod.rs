//! Decisions: plain functions of facts and a clock. Nothing here does I/O.
//!
//! ```text
//! cluster, sidecar ──write──▶ Facts ──Judge::assess──▶ Report ──▶ probes, /statusz, logs, exit codes
//! ```

pub mod access;
pub mod bindings;
pub mod config;
pub mod election;
pub mod finding;
mod idle;
pub mod ledger;
mod liveness;
pub mod objects;
pub mod operator;
pub mod pacer;
pub mod report;
pub mod restart;
pub mod stall;
#[cfg(test)]
mod tests;
pub mod trouble;
pub mod watches;
pub mod workloads;

use std::{collections::BTreeMap, time::Duration};

use self::{
    config::Config,
    election::Election,
    ledger::Ledger,
    objects::Objects,
    operator::Port,
    stall::Stalls,
    trouble::Failing,
    watches::{WatchId, WatchState},
};
use crate::requirements::{profile::NamespacePolicy, rules::Identity};

/// All that we have observed.
#[derive(Default)]
pub struct Facts {
    pub identity: Option<Identity>,
    pub ledger: Ledger,
    /// Set while reviews or discovery fail.
    pub outage: Option<Failing>,
    pub watches: BTreeMap<WatchId, WatchState>,
    pub config: Config,
    pub port: Port,
    /// `None` until the Lease has been read.
    pub election: Option<Election>,
    /// Set while reads of the Lease fail.
    pub lease_failing: Option<Failing>,
    pub stalls: Stalls,
    pub objects: Objects,
}

impl Facts {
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
