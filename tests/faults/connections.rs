//! Faults below HTTP.

use std::time::{Duration, Instant};

use test_support::{Cluster, eventually_within, require};

use crate::fixture::{Fixture, Setup, WAIT_LIMIT, WATCHES_PER_TENANT};
use crate::gateway::Cut;

const IDLE_LIMIT: Duration = Duration::from_secs(50);

/// How soon follows from the watch's timings, which have a unit test.
pub fn silent_connections_are_replaced() {
    let mut fixture = Fixture::start();
    fixture.gateway().cut(Cut::Silent);
    Cluster::shared().apply(&[fixture.job()]);
    fixture.until_recovered();
    fixture.until_jobs(1);
    fixture.sees_a_revocation();
}

pub fn a_pool_of_silent_connections_costs_one_timeout() {
    let mut fixture = Fixture::start();
    // Its burst of reviews leaves idle connections behind. Trying each in turn would outlast the grace.
    fixture.sees_a_revocation();
    fixture.gateway().cut(Cut::Silent);
    // The warning can come and go between two samples, but it stays in the log.
    eventually_within(WAIT_LIMIT, "a timeout", || require(fixture.sidecar.logs(), |log| log.contains("Unreachable")));
    fixture.until("an answer", |status, _| status.warnings().is_empty());
}

/// Returns once the first watches have been cut.
fn with_idle_flows_cut(cut: Cut) -> Fixture {
    let setup = Setup::new(2);
    setup.gateway.with(|state| state.idle_limit = Some((IDLE_LIMIT, cut)));
    let mut fixture = setup.serve();
    fixture.until("idle flows to be cut", |_, gateway| gateway.with(|state| state.idle_cuts) >= 2 * WATCHES_PER_TENANT);
    fixture
}

pub fn idle_flows_reset_at_50_s_fail_no_sample() {
    let mut fixture = with_idle_flows_cut(Cut::Reset);
    fixture.hold(2 * IDLE_LIMIT);
    fixture.sees_a_job_come_and_go();
    fixture.assert_quiet();
    fixture.sees_a_revocation();
}

pub fn idle_flows_dropped_silently_at_50_s_fail_no_sample() {
    let mut fixture = with_idle_flows_cut(Cut::Silent);
    // A revocation takes many requests at once, so it meets the idle connections that have just died.
    fixture.sees_a_revocation();
    fixture.sees_a_job_come_and_go();
}

pub fn a_rotated_ca_is_picked_up() {
    let mut fixture = Fixture::start();
    let update_the_file = fixture.gateway().rotate_ca();
    fixture.gateway().cut(Cut::Reset);
    fixture.until("a warning about the certificate", |status, _| {
        status.warnings() == ["Unreachable"]
            && status.finding("Unreachable")["summary"].as_str().unwrap().contains("certificate")
    });

    update_the_file();
    fixture.until_recovered();
    fixture.sees_a_revocation();
}

pub fn after_an_outage_600_watches_come_back_spread_out() {
    let mut fixture = Setup::new(100).serve();
    // On a busy machine, this outage can outlast the grace.
    fixture.allow("Unreachable");
    fixture.allow("WatchFailing");
    fixture.gateway().with(|state| state.down = true);
    fixture.gateway().cut(Cut::Reset);
    fixture.until("every watch to fail", |status, _| status.watches("failing") == 600);

    // Watches that kept trying would make about 200 attempts in any 10 s.
    eventually_within(WAIT_LIMIT, "10 s with at most 30 attempts to connect", || {
        let before = fixture.gateway().with(|state| state.connections);
        fixture.hold(Duration::from_secs(10));
        require(fixture.gateway().with(|state| state.connections) - before, |attempts| *attempts <= 30)
    });

    let restored = Instant::now();
    fixture.gateway().restore();
    fixture.until_recovered();
    let requests = fixture.gateway().requests_since(restored);
    let starts: Vec<_> = requests.iter().filter(|request| request.is_watch()).map(|request| request.at).collect();
    // Spread at random over 12 s, three quarters of them take about 9 s. A busy machine only adds to that.
    let three_quarters = starts[450] - restored;
    assert!(three_quarters >= Duration::from_secs(6), "450 watches came back in {three_quarters:?}");
    let to_resume = requests.iter().filter(|request| request.is_watch() || request.is_list()).count();
    assert!(to_resume <= 750, "{to_resume} requests to resume 600 watches");
    fixture.sees_a_revocation();
}
