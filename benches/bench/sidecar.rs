//! What `serve` costs at rest, and how fast its port answers.

use std::thread;
use std::time::{Duration, Instant};

use test_support::bad_clients::{Client, probe_is_answered};
use test_support::flink::WATCHES_PER_TENANT;

use crate::measure::{Run, children_cpu, cpu, peak_resident, percentile, timed};
use crate::table::{Figure, row};
use crate::tenant_cluster::{TenantCluster, in_tenants, serve};

pub fn port() {
    const EXECS: u32 = 300;
    let account = TenantCluster::shared().operator(100);
    let sidecar = serve(&account, &in_tenants(100));
    sidecar.until_watching(100 * WATCHES_PER_TENANT);
    // Each request has a connection of its own, as the kubelet's has. The pause lets the sidecar fall asleep.
    let sample = |path, count| {
        let request = |_| {
            thread::sleep(Duration::from_millis(1));
            timed(|| {
                sidecar.assert_status(path, 200);
            })
        };
        (0..count).map(request).collect::<Vec<_>>()
    };
    let answers = sample("/readyz", 3000);
    row("`/readyz`, 600 watches open, median", percentile(50, answers.clone())).print();
    row("`/readyz`, 600 watches open, p99", percentile(99, answers)).at_most(Duration::from_millis(1)).print();
    row("`/metrics`, 600 watches open, median", percentile(50, sample("/metrics", 100))).print();

    let mut status = Run::probe(&format!("status --probe readyz --address {}", sidecar.address()));
    let before = children_cpu();
    row("`status --probe readyz`, median", percentile(50, (0..EXECS).map(|_| status.time()))).print();
    row("`status --probe readyz`, CPU", children_cpu().saturating_sub(before) / EXECS).print();
}

pub fn crowds() {
    /// The default of a probe's `timeoutSeconds`.
    const KUBELET_TIMEOUT: Duration = Duration::from_secs(1);
    rlimit::increase_nofile_limit(4096).unwrap();
    let account = TenantCluster::shared().operator(2);
    let sidecar = serve(&account, &in_tenants(2));
    sidecar.until_watching(2 * WATCHES_PER_TENANT);

    let (mut slowest, mut unanswered) = (Duration::ZERO, 0);
    for client in Client::ALL {
        client.flood(sidecar.address(), |path| {
            let took = timed(|| unanswered += u32::from(!probe_is_answered(sidecar.address(), path)));
            slowest = slowest.max(took);
        });
    }
    row("a probe among 1,000 bad clients, slowest", slowest).at_most(KUBELET_TIMEOUT).print();
    row("probes among 1,000 bad clients, unanswered", Figure::Count(unanswered.into()))
        .at_most(Figure::Count(0.0))
        .print();
}

pub fn when_idle() {
    /// Longer than a watch may stay silent, which is 165 s at most.
    const WINDOW: Duration = Duration::from_mins(3);
    let account = TenantCluster::shared().operator(100);
    let sidecar = serve(&account, &in_tenants(100));
    sidecar.until_watching(100 * WATCHES_PER_TENANT);

    let (cpu_before, start) = (cpu(&sidecar.process), Instant::now());
    let now = || humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
    let opened = now();
    thread::sleep(WINDOW);
    let (used, elapsed, closed) = (cpu(&sidecar.process).saturating_sub(cpu_before), start.elapsed(), now());
    let requests = account.requests().iter().filter(|request| (&opened..&closed).contains(&&request.received)).count();

    let row = |what: &str, ours| row(format!("`serve` at rest for 3 minutes, 100 namespaces, {what}"), ours);
    row("millicores", Figure::Count(1e3 * used.div_duration_f64(elapsed))).at_most(Figure::Count(2.0)).print();
    row("requests a second", Figure::Count(requests as f64 / elapsed.as_secs_f64()))
        .at_most(Figure::Count(2.0))
        .print();
    row("peak resident", peak_resident(&sidecar.process)).print();
    sidecar.assert_status("/readyz", 200);
}
