//! A health sidecar for Kubernetes operators.
//!
//! `spec` says what must hold. `review` and `sidecar` observe the cluster through `k8s`, `state` keeps what they saw,
//! and `health` turns that into a report. What is particular to one operator is in `operators`.
//! docs/architecture.md has the whole picture.

mod backoff;
pub mod cli;
mod doctor;
mod health;
mod http_client;
mod index;
mod inject;
mod input;
mod k8s;
mod operators;
mod review;
mod sidecar;
mod spec;
mod state;
mod text;
mod tls_client;
mod workloads;

/// For the suite that checks this table against the real operator.
pub use operators::flink::config::keys as flink_config_keys;

/// Runs `work` on this thread. The work is waiting, so more threads would only cost memory.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(8086), failure_persistence: None, ..Config::default() }
}
