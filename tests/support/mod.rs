//! A blocking harness for black-box tests: a real control plane on loopback, and the `probe` binary.
//!
//! Everything it starts ends on drop, or at the latest with the test process.

// Each suite uses a part of the harness, and a failure here is a failed test.
#![allow(dead_code, unused_imports, clippy::unwrap_used, clippy::expect_used)]

mod account;
mod api;
mod audit;
mod authorizer;
mod cluster;
mod config_volume;
pub mod flink;
pub mod http;
mod port;
mod probe;
mod process;
mod proxy;
pub mod rbac;
mod report;
pub mod scratch;
mod sidecar;
pub mod tools;
mod wait;

pub use account::{Account, Kubeconfig};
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
pub use wait::{eventually, eventually_within, require};
