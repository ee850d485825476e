//! `cargo run --release --example soak [DURATION]`: 20 minutes of churn and probes against a real control plane.
//!
//! It fails on a false sample, or when resident memory or descriptors grow. It needs Linux, for `/proc`.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod tenants;

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use test_support::{Cluster, Probe, Sidecar, flink, http};

use tenants::Tenants;

const PROBE_PERIOD: Duration = Duration::from_millis(10);
const JOB_PERIOD: Duration = Duration::from_millis(250);
/// A tenant is replaced after this many jobs, so every 10 s.
const JOBS_PER_TENANT: usize = 40;
const GAUGE_PERIOD: Duration = Duration::from_secs(1);
/// Room for the allocator. Over 20 minutes, a leak of 5 bytes a probe or 120 bytes a job exceeds it.
const MEMORY_SLACK_KIB: usize = 256;
/// Room for pooled connections. A leak of one descriptor a tenant exceeds it.
const DESCRIPTOR_SLACK: usize = 8;

fn main() {
    let length = humantime::parse_duration(&std::env::args().nth(1).unwrap_or("20m".into())).expect("a duration");
    Probe::binary();
    let cluster = Cluster::start();
    cluster.apply(&flink::crds());
    let mut tenants = Tenants::new(&cluster);
    let mut sidecar = tenants.probe("serve --workloads").sidecar_with_default_timings();
    tenants.until_followed_by(&sidecar);
    println!("soaking {} for {}", Probe::binary().display(), humantime::format_duration(length));

    let (samples, gauges, jobs) = scope(|scope| {
        let samples = scope.spawn(|| paced(length, PROBE_PERIOD, |turn| sample(&sidecar, turn)));
        let gauges = scope.spawn(|| paced(length, GAUGE_PERIOD, |_| gauge(&sidecar)));
        let jobs = paced(length, JOB_PERIOD, |turn| {
            tenants.replace_a_job();
            if (turn + 1) % JOBS_PER_TENANT == 0 {
                tenants.replace_a_tenant();
                tenants.until_followed_by(&sidecar);
            }
        });
        (samples.join().unwrap(), gauges.join().unwrap(), jobs.len())
    });
    sidecar.process.assert_running();
    tenants.until_followed_by(&sidecar);

    let false_samples: Vec<_> = samples.iter().flatten().collect();
    println!("jobs replaced: {jobs}; tenants replaced: {}", jobs / JOBS_PER_TENANT);
    println!("probes: {}; false samples: {}", samples.len(), false_samples.len());
    println!("log lines: {}; peak resident KiB: {}", sidecar.logs().lines().count(), status_kib(&sidecar, "VmHWM:"));
    let (memory, descriptors): (Vec<_>, Vec<_>) = gauges.into_iter().unzip();
    let (memory, descriptors) = (growth("resident KiB", memory), growth("descriptors", descriptors));
    assert!(false_samples.is_empty(), "the first false sample: {}", false_samples[0]);
    assert!(memory <= MEMORY_SLACK_KIB, "resident memory grew by {memory} KiB");
    assert!(descriptors <= DESCRIPTOR_SLACK, "descriptors grew by {descriptors}");
}

/// Takes one step each period. Late steps catch up, until the time is over.
fn paced<T>(length: Duration, period: Duration, mut step: impl FnMut(usize) -> T) -> Vec<T> {
    let start = Instant::now();
    let moments = (0..).map(|turn| period * turn).take_while(|due| *due.max(&start.elapsed()) < length);
    let at = |(turn, due): (usize, Duration)| {
        sleep(due.saturating_sub(start.elapsed()));
        step(turn)
    };
    moments.enumerate().map(at).collect()
}

/// Nothing is ever wrong with the operator here, so every failure is a false sample.
fn sample(sidecar: &Sidecar, turn: usize) -> Option<String> {
    let path = ["/livez", "/readyz", "/startupz"][turn % 3];
    match http::get(sidecar.address(), path) {
        Ok(reply) if reply.status == 200 => None,
        other => Some(format!("probe {turn}, {path}: {other:?}")),
    }
}

/// Resident KiB and open descriptors, after a scrape.
fn gauge(sidecar: &Sidecar) -> (usize, usize) {
    sidecar.assert_status("/metrics", 200);
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", sidecar.process.pid())).unwrap().count();
    (status_kib(sidecar, "VmRSS:"), descriptors)
}

fn status_kib(sidecar: &Sidecar, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", sidecar.process.pid())).unwrap();
    status.split_whitespace().skip_while(|word| *word != field).nth(1).unwrap().parse().unwrap()
}

/// Prints the median of each quarter, and returns the rise from the second to the last. The first is warm-up.
fn growth(name: &str, mut readings: Vec<usize>) -> usize {
    let quarter = readings.len().div_ceil(4);
    let median = |part: &mut [usize]| *part.select_nth_unstable(part.len() / 2).1;
    let medians: Vec<_> = readings.chunks_mut(quarter).map(median).collect();
    println!("{name}, median of each quarter: {medians:?}");
    medians[3].saturating_sub(medians[1])
}
