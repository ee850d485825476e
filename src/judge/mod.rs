//! Decisions: plain functions of facts and a clock. Nothing here does I/O.
//!
//! ```text
//! cluster, sidecar ──write──▶ Facts ──Judge::assess──▶ Report ──▶ probes, /statusz, logs, exit codes
//! ```

mod access;
pub mod finding;
pub mod ledger;
pub mod pacer;
pub mod report;
pub mod trouble;
pub mod watches;

use std::{collections::BTreeMap, time::Duration};

use self::{
    ledger::Ledger,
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
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub namespaces: NamespacePolicy,
    pub grace: Duration,
}
