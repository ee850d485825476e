//! Everything that has been observed of the cluster and the operator.
//!
//! [`State::apply`] is the only writer. Nothing here does I/O or reads the clock.

pub mod access;
pub mod access_at_start;
mod apply;
pub mod config;
pub mod election;
pub mod failure_streak;
pub mod features_at_start;
pub mod objects;
pub mod observation;
pub mod operator_health;
pub mod rbac;
pub mod restarts;
mod stall_timers;
pub mod stalls;
pub mod store;
pub mod waiting;
pub mod watches;
pub mod webhook;
mod workload_view;

use std::{collections::BTreeMap, time::Duration};

use self::{
    access::AccessState,
    access_at_start::AccessAtOperatorStart,
    config::OperatorConfig,
    election::Election,
    failure_streak::FailureStreak,
    features_at_start::FeaturesAtStart,
    objects::UnreadableObjects,
    operator_health::OperatorHealth,
    rbac::RbacWatches,
    restarts::RestartHistory,
    stalls::Stalls,
    waiting::WaitingObjects,
    watches::{WatchId, WatchState},
    webhook::WebhookState,
};
use crate::{
    health::history::ReportHistory,
    spec::{profile::NamespacePolicy, rules::Identity, webhook::Webhook},
    workloads::store::WorkloadStore,
};

#[derive(Default)]
pub struct State {
    pub policy: Policy,
    /// Who the API server takes us for.
    pub identity: Option<Identity>,
    pub access: AccessState,
    /// Set while reviews or discovery fail.
    pub outage: Option<FailureStreak>,
    pub watches: BTreeMap<WatchId, WatchState>,
    pub rbac_watches: RbacWatches,
    pub config: OperatorConfig,
    pub port: OperatorHealth,
    /// `None` until the Lease has been read.
    pub election: Option<Election>,
    /// Set while reads of the Lease fail.
    pub lease_failing: Option<FailureStreak>,
    pub stalls: Stalls,
    pub waiting: WaitingObjects,
    pub objects: UnreadableObjects,
    pub webhook: WebhookState,
    /// Set under `--workloads`.
    pub workloads: Option<WorkloadStore>,
    pub access_at_start: AccessAtOperatorStart,
    pub features_at_start: FeaturesAtStart,
    pub restarts: RestartHistory,
    pub history: ReportHistory,
}

impl State {
    /// The state before anything has been observed. `config` is the operator's config at our start.
    pub fn new(policy: Policy, config: OperatorConfig) -> Self {
        Self { policy, config, ..Self::default() }
    }

    /// Fails unless the server took us for `asked_as`. A proxy that drops impersonation would have us check the wrong
    /// account.
    pub fn ensure_identity(&self, asked_as: &str) -> anyhow::Result<()> {
        let seen = self.identity.as_ref().map_or(asked_as, |identity| &identity.user);
        anyhow::ensure!(
            seen == asked_as,
            "asked as {asked_as}, but the server sees {seen}: something drops impersonation"
        );
        Ok(())
    }
}

/// The thresholds by which the state is judged. They never change while the process runs.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub namespaces: NamespacePolicy,
    /// How long requests may fail before that is an error.
    pub grace: Duration,
    /// How long the operator may take to open its port.
    pub start_timeout: Duration,
    /// How long a new object may stay untouched before `/readyz` fails.
    pub stall_after: Duration,
    /// The same for `/livez`.
    pub restart_after: Duration,
    /// The name under which this pod's operator holds the Lease.
    pub pod: String,
    /// The admission webhook to test, if any.
    pub webhook: Option<Webhook>,
    /// How to grant what is missing, for a command whose own `--fix` prints it. By default, `check-rbac --fix`.
    pub grant_advice: Option<&'static str>,
    /// Where the user lists the operator's namespaces, if we know.
    pub namespaces_setting: Option<&'static str>,
}
