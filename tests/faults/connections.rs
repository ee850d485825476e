//! Faults below HTTP.

use std::time::{Duration, Instant};

use crate::gateway::Cut;
use crate::scene::{Scene, Site, WATCHES_PER_TENANT};
use crate::support::Cluster;

const IDLE_LIMIT: Duration = Duration::from_secs(50);

pub fn silent_connections_are_replaced_within_3_minutes() {
    let mut scene = Scene::start();
    let since = Instant::now();
    scene.gateway().cut(Cut::Silent);
    Cluster::shared().apply(&[scene.job()]);
    scene.until_recovered();
    scene.until_jobs(1);
    assert!(since.elapsed() <= Duration::from_mins(3), "noticed after {:?}", since.elapsed());
    scene.sees_a_revocation();
}

pub fn a_pool_of_silent_connections_costs_one_timeout() {
    let mut scene = Scene::start();
    // Its burst of reviews leaves idle connections behind. Trying each in turn would outlast the grace.
    scene.sees_a_revocation();
    scene.gateway().cut(Cut::Silent);
    scene.until("a timeout", |status, _| status.warnings() == ["Unreachable"]);
    scene.until("an answer", |status, _| status.warnings().is_empty());
}

/// Returns once the first watches have been cut.
fn with_idle_flows_cut(cut: Cut) -> Scene {
    let site = Site::new(2);
    site.gateway.with(|state| state.idle_limit = Some((IDLE_LIMIT, cut)));
    let mut scene = site.serve();
    scene.until("idle flows to be cut", |_, gateway| gateway.with(|state| state.idle_cuts) >= 2 * WATCHES_PER_TENANT);
    scene
}

pub fn idle_flows_reset_at_50_s_fail_no_sample() {
    let mut scene = with_idle_flows_cut(Cut::Reset);
    scene.hold(2 * IDLE_LIMIT);
    scene.sees_a_job_come_and_go();
    scene.assert_quiet();
    scene.sees_a_revocation();
}

pub fn idle_flows_dropped_silently_at_50_s_fail_no_sample() {
    let mut scene = with_idle_flows_cut(Cut::Silent);
    // A revocation takes many requests at once, so it meets the idle connections that have just died.
    scene.sees_a_revocation();
    scene.sees_a_job_come_and_go();
}

pub fn a_rotated_ca_is_picked_up() {
    let mut scene = Scene::start();
    let update_the_file = scene.gateway().rotate_ca();
    scene.gateway().cut(Cut::Reset);
    let status = scene.until("a warning", |status, _| status.warnings() == ["Unreachable"]);
    assert!(status.finding("Unreachable")["summary"].as_str().unwrap().contains("certificate"), "{status}");

    update_the_file();
    scene.until_recovered();
    scene.sees_a_revocation();
}

pub fn after_an_outage_600_watches_come_back_spread_out() {
    let mut scene = Site::new(100).serve();
    scene.gateway().with(|state| state.down = true);
    scene.gateway().cut(Cut::Reset);
    scene.until("every watch to fail", |status, _| status.watches("failing") == 600);

    let before = scene.gateway().with(|state| state.connections);
    scene.hold(Duration::from_secs(10));
    let attempts = scene.gateway().with(|state| state.connections) - before;
    assert!(attempts <= 30, "{attempts} attempts to connect in 10 s of outage");

    let mended = Instant::now();
    scene.gateway().mend();
    scene.until_recovered();
    let requests = scene.gateway().requests_since(mended);
    let starts: Vec<_> = requests.iter().filter(|request| request.is_watch()).map(|request| request.at).collect();
    // Spread at random over 12 s, half of them take about 6 s.
    let quickest_half = starts.windows(300).map(|half| half[299] - half[0]).min().unwrap();
    assert!(quickest_half >= Duration::from_secs(3), "300 watches came back in {quickest_half:?}");
    assert!(requests.len() <= 800, "{} requests to resume 600 watches", requests.len());
    scene.sees_a_revocation();
}
