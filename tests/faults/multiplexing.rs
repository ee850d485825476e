//! Faults of the HTTP/2 connection that watches share, and proxies that have none. No sample may fail in any of them.

use std::collections::BTreeSet;
use std::time::Instant;

use test_support::flink::WATCHES_PER_TENANT;

use crate::fixture::{Fixture, Setup};
use crate::gateway::{Alpn, Frame, Http2Fault, Request};
use crate::reply::Reply;

/// Those of two tenants.
const WATCHES: usize = 2 * WATCHES_PER_TENANT;

fn connections_of(requests: &[Request]) -> BTreeSet<usize> {
    requests.iter().map(|request| request.connection).collect()
}

/// The connections that have carried a watch so far.
fn watch_connections(fixture: &Fixture) -> BTreeSet<usize> {
    let watches: Vec<_> = fixture.gateway().requests().into_iter().filter(Request::is_watch).collect();
    connections_of(&watches)
}

/// Injects a fault, and waits for the frame with which the sidecar shows that it has arrived.
fn inject_and_await(fixture: &mut Fixture, fault: Http2Fault, answer: Frame) {
    let before = fixture.gateway().count_frames(answer);
    fixture.gateway().inject(fault);
    fixture.until("the sidecar's answer", |_, gateway| gateway.count_frames(answer) > before);
}

/// Injects a fault that ends every watch, and waits until all are open again.
fn inject_and_recover(fixture: &mut Fixture, fault: Http2Fault) {
    let since = Instant::now();
    fixture.gateway().inject(fault);
    fixture.until("every watch to be renewed", |_, gateway| gateway.watches_since(since).len() >= WATCHES);
    fixture.until_recovered();
    assert_eq!(fixture.gateway().open_http2_connections(), 1);
}

pub fn after_a_goaway_old_watches_go_on_and_new_ones_use_a_new_connection() {
    let mut fixture = Fixture::start();
    let (since, old) = (Instant::now(), watch_connections(&fixture));
    inject_and_await(&mut fixture, Http2Fault::GoAway, Frame::PingAck);

    let new = connections_of(&fixture.renew_tenant(0));
    assert!(new.len() == 1 && new.is_disjoint(&old), "{old:?}, and then {new:?}");
    // The job's tenant is still on the old connection.
    fixture.sees_a_job_come_and_go();
    assert_eq!(fixture.gateway().watches_since(since).len(), WATCHES_PER_TENANT);
    assert_eq!(fixture.gateway().open_http2_connections(), 2);

    assert_eq!(connections_of(&fixture.renew_tenant(1)), new);
    fixture.until("the old connection to close", |_, gateway| gateway.open_http2_connections() == 1);
    fixture.assert_unharmed();
}

pub fn a_goaway_and_a_close_are_routine() {
    let mut fixture = Fixture::start();
    for _ in 0..3 {
        inject_and_recover(&mut fixture, Http2Fault::GoAwayAndClose);
        fixture.let_watches_settle();
    }
    fixture.assert_unharmed();
}

pub fn a_connection_with_noise_on_it_is_replaced() {
    let mut fixture = Fixture::start();
    inject_and_recover(&mut fixture, Http2Fault::Noise);
    fixture.assert_unharmed();
}

pub fn a_connection_that_answers_pings_but_no_requests_gets_no_more() {
    let mut fixture = Fixture::start();
    let old = watch_connections(&fixture);
    fixture.gateway().fail(move |request| old.contains(&request.connection), vec![Reply::NEVER]);
    fixture.renew_tenant(0);
    // The other tenant's watches are still on the old connection.
    assert_eq!(fixture.gateway().open_http2_connections(), 2);
    fixture.sees_a_job_come_and_go();
}

pub fn a_request_whose_stream_is_reset_once_is_sent_again() {
    let mut fixture = Fixture::start();
    fixture.gateway().fail_once(Request::is_watch, vec![Reply::BREAK_OFF]);
    fixture.renew_tenant(1);
    assert!(fixture.sample().list("watches").iter().all(|watch| watch["lastError"].is_null()));
    fixture.assert_unharmed();
}

fn keeps_to_the_stream_limit(limit: u32, connections: usize) {
    let setup = Setup::new(2);
    setup.gateway.with(|state| state.stream_limit = limit);
    let mut fixture = setup.serve();
    assert_eq!(watch_connections(&fixture).len(), connections);
    // A watch that ends frees its stream for the next.
    fixture.renew_tenant(1);
    assert_eq!(watch_connections(&fixture).len(), connections);
    fixture.assert_unharmed();
}

pub fn a_limit_of_5_streams_takes_3_connections() {
    keeps_to_the_stream_limit(5, 3);
}

pub fn a_limit_of_1_stream_takes_a_connection_for_each_watch() {
    keeps_to_the_stream_limit(1, WATCHES);
}

pub fn a_limit_that_drops_below_the_open_streams_moves_new_watches_elsewhere() {
    let mut fixture = Fixture::start();
    let old = watch_connections(&fixture);
    fixture.gateway().with(|state| state.stream_limit = 5);
    inject_and_await(&mut fixture, Http2Fault::StreamLimit(5), Frame::SettingsAck);

    // The other tenant's six watches keep the old connection over its limit.
    let new = connections_of(&fixture.renew_tenant(1));
    assert!(new.len() == 2 && new.is_disjoint(&old), "{old:?}, and then {new:?}");
    fixture.assert_unharmed();
}

/// Silences the connection for watches alone, so that no failed review can give the sidecar a hint.
fn notices_silence_by_a_ping(mut fixture: Fixture) {
    fixture.gateway().with(|state| state.frames.clear());
    let since = Instant::now();
    fixture.gateway().inject(Http2Fault::Silence);
    fixture.until("a watch to be renewed", |_, gateway| !gateway.watches_since(since).is_empty());
    fixture.until_recovered();
    // A watch that gave up by its own idle timeout would have reset its stream.
    let frames = fixture.gateway().with(|state| state.frames.clone());
    assert!(frames[0] == Frame::Ping && !frames.contains(&Frame::ResetStream), "{frames:?}");
    fixture.assert_unharmed();
}

pub fn a_ping_shows_that_a_connection_is_silent() {
    notices_silence_by_a_ping(Fixture::start());
}

pub fn a_ping_shows_that_a_connection_is_silent_after_its_goaway() {
    let mut fixture = Fixture::start();
    inject_and_await(&mut fixture, Http2Fault::GoAway, Frame::PingAck);
    // The next watch makes the sidecar give the connection up. Over HTTP/1.1, that watch escapes the silence.
    fixture.gateway().with(|state| state.alpn = Alpn::Http1);
    fixture.renew_tenant(0);
    notices_silence_by_a_ping(fixture);
}

fn gives_each_watch_a_connection(alpn: Alpn) {
    let setup = Setup::new(2);
    setup.gateway.with(|state| state.alpn = alpn);
    let mut fixture = setup.serve();
    assert_eq!(watch_connections(&fixture).len(), WATCHES);
    fixture.renew_tenant(1);
    fixture.assert_unharmed();
}

pub fn a_proxy_that_offers_only_http1_gets_a_connection_for_each_watch() {
    gives_each_watch_a_connection(Alpn::Http1);
}

pub fn a_proxy_without_alpn_gets_a_connection_for_each_watch() {
    gives_each_watch_a_connection(Alpn::Absent);
}

pub fn a_proxy_may_lose_http2_while_the_sidecar_runs() {
    let mut fixture = Fixture::start();
    fixture.gateway().with(|state| state.alpn = Alpn::Http1);
    inject_and_await(&mut fixture, Http2Fault::GoAway, Frame::PingAck);
    assert!(fixture.renew_tenant(1).iter().all(|request| !request.is_http2));
    fixture.assert_unharmed();
}
