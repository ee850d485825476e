//! `cargo run --release --example soak [DURATION]`: 20 minutes of churn and probes against a real control plane.
//!
//! It fails on a false sample, when resident memory or descriptors grow, or when the webhook check, evidence or
//! `--publish` does nothing for a quarter of the time. It needs Linux, for `/proc`, and at least 2 minutes.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod features;
mod tenants;

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use test_support::mock_webhook::{Behaviour, MockWebhook};
use test_support::{Cluster, Probe, Sidecar, flink, http};

use features::Features;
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
    let webhook = MockWebhook::start(Behaviour::Admits);
    let mut tenants = Tenants::new(&cluster, &webhook);
    let mut sidecar = tenants.probe("serve --workloads --publish").sidecar_with_default_timings();
    tenants.until_followed_by(&sidecar);
    println!("soaking {} for {}", Probe::binary().display(), humantime::format_duration(length));

    let mut features = Features::default();
    features.look(&sidecar, &tenants, &webhook);
    let (samples, gauges, jobs) = scope(|scope| {
        let samples = scope.spawn(|| paced(length, PROBE_PERIOD, |turn| sample(&sidecar, turn)));
        let gauges = scope.spawn(|| paced(length, GAUGE_PERIOD, |_| gauge(&sidecar)));
        let jobs = paced(length, JOB_PERIOD, |turn| {
            tenants.replace_a_job();
            if (turn + 1) % JOBS_PER_TENANT == 0 {
                tenants.replace_a_tenant();
                tenants.until_followed_by(&sidecar);
                features.look(&sidecar, &tenants, &webhook);
            }
        });
        (samples.join().unwrap(), gauges.join().unwrap(), jobs.len())
    });
    sidecar.process.assert_running();
    tenants.until_followed_by(&sidecar);

    let false_samples: Vec<_> = samples.iter().flatten().collect();
    println!("jobs replaced: {jobs}; tenants replaced: {}", jobs / JOBS_PER_TENANT);
    println!("probes: {}; false samples: {}", samples.len(), false_samples.len());
    println!(
        "log lines: {}; peak resident KiB: {}",
        sidecar.logs().lines().count(),
        sidecar.process.peak_resident_kib()
    );
    let (memory, descriptors): (Vec<_>, Vec<_>) = gauges.into_iter().unzip();
    let (memory, descriptors) = (growth("resident KiB", memory), growth("descriptors", descriptors));
    let idle = features.idle();
    assert!(idle.is_empty(), "for a quarter of the time, there were no new {}", idle.join(" or "));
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
    (sidecar.process.resident_kib().try_into().unwrap(), sidecar.process.descriptors())
}

/// Prints the median of each quarter, and returns the rise from the second to the last. The first is warm-up.
fn growth(name: &str, mut readings: Vec<usize>) -> usize {
    let quarter = readings.len().div_ceil(4);
    let median = |part: &mut [usize]| *part.select_nth_unstable(part.len() / 2).1;
    let medians: Vec<_> = readings.chunks_mut(quarter).map(median).collect();
    println!("{name}, median of each quarter: {medians:?}");
    medians[3].saturating_sub(medians[1])
}
