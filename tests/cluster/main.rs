//! The `probe` binary against a real etcd and kube-apiserver.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod authorizers;
mod bad_input;
mod budget;
mod charts;
mod check_rbac;
mod credentials;
mod doctor;
mod endpoints;
mod environment;
mod grants;
mod harness;
mod help;
mod identity;
mod large_objects;
mod late_features;
mod lifecycle;
mod manifests;
mod monitoring;
mod names;
mod namespaces;
mod operator_config;
mod outages;
mod permissions;
mod process_limits;
mod proxies;
mod publish;
mod random_roles;
mod restart_safety;
mod status;
mod strimzi;
mod tenants;
mod triggers;
mod unreadable_objects;
mod versions;
mod waiting_objects;
mod watch_connections;
mod watches;
mod workload_evidence;
mod workload_files;
mod workloads;

use test_support::{Account, Cluster};

/// An account with no permissions and a namespace for it to work in, on the shared cluster.
fn tenant() -> (Account<'static>, String) {
    (Cluster::shared().account(), Cluster::shared().namespace())
}

const NONE: [&str; 0] = [];
