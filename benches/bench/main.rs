//! Measures `probe` beside its peers, on a real control plane, and prints a Markdown table.
//!
//! ```text
//! cargo bench --bench bench
//! TEST_PROBE_BINARY=/path/to/static/probe cargo bench --profile dev --bench bench -- check-rbac footprint
//! ```
//!
//! The second form measures the given binary, needs no release build, and runs only the named parts.
//! It needs Linux. The informers need `go` on `PATH`; `rakkess` and `livenessprobe` are measured if they are there.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::cast_precision_loss)]

mod commands;
mod delay;
mod detection;
mod doctor;
mod evidence;
mod footprint;
mod inject;
mod measure;
mod objects;
mod peers;
mod sidecar;
mod strimzi;
mod table;
mod tenant_cluster;
mod workloads;

use std::process::ExitCode;
use std::thread;
use std::time::Instant;

type Part = (&'static str, fn());

/// These have the machine to themselves. Resources are only ever added to the cluster, so the order matters.
const TIMED: &[Part] = &[
    ("size", commands::size),
    ("files", workloads::from_files),
    ("formats", workloads::formats),
    ("inject", inject::beside_kustomize),
    ("evidence", evidence::unhealthy_jobs),
    ("strimzi", strimzi::commands),
    ("small-doctor", doctor::small_install),
    ("check-rbac", commands::check_rbac),
    ("latency", commands::round_trips),
    ("commands", commands::others),
    ("port", sidecar::port),
    ("crowds", sidecar::crowds),
    ("workloads", workloads::from_cluster),
    ("doctor", doctor::large_install),
    ("footprint", footprint::by_namespace),
    ("all-namespaces", footprint::all_namespaces),
    ("rbac-watch", detection::with_rbac_watch),
    ("waiting", detection::with_waiting_object),
];

/// These mostly wait, and run side by side.
const WAITING: &[Part] =
    &[("rest", sidecar::when_idle), ("polling", detection::by_polling), ("webhook", detection::behind_webhook)];

fn main() -> ExitCode {
    // Cargo adds `--bench`. `cargo test --all-targets` does not, and wants no timings.
    let (flags, wanted): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let names: Vec<_> = TIMED.iter().chain(WAITING).map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no part `{unknown}`; the parts are: {}", names.join(", "));
        return ExitCode::from(2);
    }
    let is_wanted = |(name, _): &&Part| wanted.is_empty() || wanted.iter().any(|word| word == name);

    table::header();
    let mut failed = TIMED.iter().filter(is_wanted).filter(|part| start(part).join().is_err()).count();
    let waiting: Vec<_> = WAITING.iter().filter(is_wanted).map(start).collect();
    failed += waiting.into_iter().filter_map(|part| part.join().err()).count();
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// On a thread of its own, so that a part that fails does not take the others' figures with it.
fn start(&(name, part): &Part) -> thread::JoinHandle<()> {
    let timed = move || {
        let start = Instant::now();
        part();
        eprintln!("{name} took {:.0?}", start.elapsed());
    };
    thread::Builder::new().name(name.into()).spawn(timed).unwrap()
}
