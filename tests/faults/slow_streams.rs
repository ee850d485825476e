//! One watch is slow, on the HTTP/2 connection that all share.
//!
//! The others must go on delivering. A sample may fail only if that one watch cannot be opened for the whole grace.

use std::time::{Duration, Instant};

use serde_json::json;
use test_support::{eventually, require};

use crate::fixture::{Fixture, GRACE};
use crate::gateway::watches;
use crate::reply::Reply;

struct SlowWatch {
    fixture: Fixture,
    /// Picks the watch. It is in the first tenant, and the fixture's job is in the last.
    path: String,
    since: Instant,
}

impl SlowWatch {
    /// Renews one watch, whose next requests get these replies.
    fn start(replies: Vec<Reply>) -> Self {
        let mut fixture = Fixture::start();
        let (path, since) = (format!("{}/flinkdeployments?", fixture.setup.tenants[0]), Instant::now());
        fixture.gateway().fail_once(watches(&path), replies);
        fixture.renew_watches(&path, 1);
        Self { fixture, path, since }
    }

    /// Asserts that events arrive, and that no other watch has had to be renewed.
    fn assert_others_deliver(&mut self) {
        self.fixture.sees_a_job_come_and_go();
        let renewed = self.fixture.gateway().watches_since(self.since);
        assert!(renewed.iter().all(watches(&self.path)), "{renewed:#?}");
    }

    /// Ends the slow response, if it still runs, and checks the sidecar as a whole.
    fn finish(mut self) {
        self.assert_others_deliver();
        self.fixture.gateway().restore();
        self.fixture.gateway().end_watches(&self.path);
        self.fixture.until_recovered();
        self.fixture.sees_a_revocation();
    }
}

pub fn a_watch_that_goes_unanswered_once_fails_no_sample() {
    let mut slow = SlowWatch::start(vec![Reply::NEVER]);
    slow.assert_others_deliver();
    slow.fixture.until_recovered();
    slow.finish();
}

pub fn a_watch_that_is_never_answered_fails_readiness_for_its_namespace_alone() {
    let mut slow = SlowWatch::start(vec![Reply::NEVER; 100]);
    slow.fixture.until_grace_ends("WatchFailing");
    let status = slow.fixture.sample();
    assert_eq!(status.watches("failing"), 1);
    assert_eq!(status.finding("WatchFailing")["namespaces"], json!([slow.fixture.setup.tenants[0]]));
    slow.finish();
}

pub fn a_silent_watch_is_replaced_although_its_connection_answers_pings() {
    let mut slow = SlowWatch::start(vec![Reply::error_event(GRACE * 60, 500, "never sent")]);
    slow.assert_others_deliver();
    slow.fixture.until_recovered();
    slow.fixture.assert_quiet();
    slow.finish();
}

pub fn a_watch_that_trickles_fails_no_sample() {
    let mut slow = SlowWatch::start(vec![Reply::trickle(&" ".repeat(3600), 1)]);
    slow.fixture.hold(GRACE + GRACE / 4);
    slow.fixture.assert_quiet();
    slow.finish();
}

pub fn a_watch_that_floods_fails_no_sample() {
    let mut slow = SlowWatch::start(vec![Reply::Flood]);
    // A sidecar at its CPU limit stands still too, and then finds as many events waiting as flow control allows.
    slow.fixture.sidecar.process.signal("STOP");
    let sent = || slow.fixture.gateway().with(|state| state.flooded_events);
    eventually("flow control to stop the flood", || {
        let before = sent();
        std::thread::sleep(Duration::from_millis(500));
        require(sent(), |now| *now == before)
    });
    slow.fixture.sidecar.process.signal("CONT");

    // That is several times what flow control and the buffers let the gateway send ahead.
    slow.fixture.until("the flood", |_, gateway| {
        let requests = gateway.watches_since(slow.since);
        assert_eq!(requests.len(), 1, "the flood has ended a watch: {requests:#?}");
        gateway.with(|state| state.flooded_events) > 30_000
    });
    slow.fixture.assert_quiet();
    slow.finish();
}
