//! A health sidecar for Kubernetes operators.
//!
//! `requirements` says what must hold, `cluster` and `sidecar` gather facts, and `judge` decides. `flink` holds all
//! that is particular to one operator, and only `cli`, which wires the rest together, knows of it.

mod checklist;
pub mod cli;
mod cluster;
mod flink;
mod http_client;
mod input;
mod judge;
mod requirements;
mod sidecar;
mod text;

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
