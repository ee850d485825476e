//! Faults below HTTP.

use std::time::{Duration, Instant};

use crate::gateway::Cut;
use crate::scene::{PATIENCE, Scene, Site, WATCHES_PER_TENANT};
use crate::support::{Cluster, eventually_within, require};

const IDLE_LIMIT: Duration = Duration::from_secs(50);

/// How soon follows from the watch's timings, which have a unit test.
pub fn silent_connections_are_replaced() {
    let mut scene = Scene::start();
    scene.gateway().cut(Cut::Silent);
    Cluster::shared().apply(&[scene.job()]);
    scene.until_recovered();
    scene.until_jobs(1);
    scene.sees_a_revocation();
}

pub fn a_pool_of_silent_connections_costs_one_timeout() {
    let mut scene = Scene::start();
    // Its burst of reviews leaves idle connections behind. Trying each in turn would outlast the grace.
    scene.sees_a_revocation();
    scene.gateway().cut(Cut::Silent);
    // The warning can come and go between two samples, but it stays in the log.
    eventually_within(PATIENCE, "a timeout", || require(scene.sidecar.logs(), |log| log.contains("Unreachable")));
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
    scene.until("a warning about the certificate", |status, _| {
        status.warnings() == ["Unreachable"]
            && status.finding("Unreachable")["summary"].as_str().unwrap().contains("certificate")
    });

    update_the_file();
    scene.until_recovered();
    scene.sees_a_revocation();
}

pub fn after_an_outage_600_watches_come_back_spread_out() {
    let mut scene = Site::new(100).serve();
    // On a busy machine, this outage can outlast the grace.
    scene.allow("Unreachable");
    scene.allow("WatchFailing");
    scene.gateway().with(|state| state.down = true);
    scene.gateway().cut(Cut::Reset);
    scene.until("every watch to fail", |status, _| status.watches("failing") == 600);

    // Watches that kept trying would make about 200 attempts in any 10 s.
    eventually_within(PATIENCE, "10 s with at most 30 attempts to connect", || {
        let before = scene.gateway().with(|state| state.connections);
        scene.hold(Duration::from_secs(10));
        require(scene.gateway().with(|state| state.connections) - before, |attempts| *attempts <= 30)
    });

    let mended = Instant::now();
    scene.gateway().mend();
    scene.until_recovered();
    let requests = scene.gateway().requests_since(mended);
    let starts: Vec<_> = requests.iter().filter(|request| request.is_watch()).map(|request| request.at).collect();
    // Spread at random over 12 s, three quarters of them take about 9 s. A busy machine only adds to that.
    let three_quarters = starts[450] - mended;
    assert!(three_quarters >= Duration::from_secs(6), "450 watches came back in {three_quarters:?}");
    let to_resume = requests.iter().filter(|request| request.is_watch() || request.is_list()).count();
    assert!(to_resume <= 750, "{to_resume} requests to resume 600 watches");
    scene.sees_a_revocation();
}
