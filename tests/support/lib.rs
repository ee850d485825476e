//! A blocking harness for black-box tests: a real control plane on loopback, and the `probe` binary.
//!
//! The test suites, the benchmark and the examples all use it.
//! Everything it starts ends on drop, or at the latest with the test process.

// A failure here is a failed test.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod account;
mod answer_log;
mod api;
mod audit;
mod authorizer;
pub mod bad_clients;
pub mod certificates;
mod cluster;
mod config_volume;
pub mod flink;
pub mod helm;
pub mod http;
pub mod isolation;
pub mod java;
pub mod job;
pub mod job_manager;
pub mod mock_webhook;
pub mod node;
mod port;
mod probe;
mod process;
mod proxy;
pub mod rbac;
mod report;
pub mod scratch;
mod sidecar;
pub mod strimzi;
pub mod symptoms;
pub mod tools;
mod wait;

pub use account::{Account, Kubeconfig};
pub use answer_log::{Answer, AnswerLog};
pub use api::{Api, crd, documents};
pub use audit::AuditEvent;
pub use authorizer::{Authorizer, Decision, Question};
pub use cluster::{Cluster, Options};
pub use config_volume::ConfigVolume;
pub use port::Port;
pub use probe::Probe;
pub use process::{Outcome, Process};
pub use proxy::Proxy;
pub use report::Report;
pub use sidecar::Sidecar;
pub use wait::{block_on, eventually, eventually_within, require};

/// Lists functions with their names, from `module: one, two;`.
#[macro_export]
macro_rules! scenarios {
    ($($module:ident: $($name:ident),+;)+) => {
        &[$($((stringify!($name), $module::$name)),+),+]
    };
}

/// The absolute path of a file in the repository.
pub fn project_path(relative: &str) -> std::path::PathBuf {
    let this_crate = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let repository = this_crate.ancestors().nth(2).unwrap();
    repository.join(relative)
}
