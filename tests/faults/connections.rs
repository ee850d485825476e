//! Faults below HTTP.

use std::time::{Duration, Instant};

use test_support::flink::WATCHES_PER_TENANT;
use test_support::{Cluster, eventually_within, require};

use crate::fixture::{Fixture, Setup, WAIT_LIMIT};
use crate::gateway::{Cut, Frame};

const IDLE_LIMIT: Duration = Duration::from_secs(50);

/// How soon follows from the timings of pings and watches, which have unit tests.
fn replaces_silent_connections(setup: Setup) {
    let mut fixture = setup.serve();
    fixture.gateway().cut(Cut::Silent);
    Cluster::shared().apply(&[fixture.setup.job()]);
    fixture.until_recovered();
    fixture.until_jobs(1);
    fixture.sees_a_revocation();
}

pub fn silent_connections_are_replaced() {
    replaces_silent_connections(Setup::new(2));
}

pub fn silent_connections_are_replaced_over_http1() {
    replaces_silent_connections(Setup::over_http1());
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

pub fn pings_keep_watches_from_being_dropped_as_idle_at_50_s() {
    let setup = Setup::new(2);
    setup.gateway.with(|state| state.idle_limit = Some((IDLE_LIMIT, Cut::Silent)));
    let mut fixture = setup.serve();
    let since = Instant::now();
    // Four pings span a whole minute between two bookmarks.
    fixture.until("four pings", |_, gateway| gateway.count_frames(Frame::Ping) >= 4);
    let renewed = fixture.gateway().watches_since(since);
    assert!(renewed.is_empty(), "{renewed:#?}");
    fixture.assert_unharmed();
}

/// Returns once the first watches have been cut. HTTP/1.1 has no pings to prevent that.
fn with_idle_flows_cut(cut: Cut) -> Fixture {
    let setup = Setup::over_http1();
    setup.gateway.with(|state| state.idle_limit = Some((IDLE_LIMIT, cut)));
    let mut fixture = setup.serve();
    fixture.until("idle flows to be cut", |_, gateway| gateway.with(|state| state.idle_cuts) >= 2 * WATCHES_PER_TENANT);
    fixture
}

pub fn idle_flows_reset_at_50_s_fail_no_sample_over_http1() {
    let mut fixture = with_idle_flows_cut(Cut::Reset);
    fixture.hold(2 * IDLE_LIMIT);
    fixture.assert_unharmed();
}

pub fn idle_flows_dropped_silently_at_50_s_fail_no_sample_over_http1() {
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

pub fn six_hundred_watches_use_6_connections_before_and_after_an_outage() {
    let mut fixture = Setup::new(100).serve();
    assert_eq!(fixture.gateway().open_http2_connections(), 6);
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
    let to_resume = requests.iter().filter(|request| request.is_watch() || request.is_list()).count();
    assert!(to_resume <= 750, "{to_resume} requests to resume 600 watches");
    assert_eq!(fixture.gateway().open_http2_connections(), 6);
    fixture.sees_a_job_come_and_go();
    fixture.sees_a_revocation();
}
