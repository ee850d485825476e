//! Faults that hit watches while reviews go through.

use std::time::{Duration, Instant};

use test_support::Cluster;
use test_support::flink::WATCHES_PER_TENANT;
use test_support::job::SECRET;

use crate::fixture::{Fixture, GRACE, Setup};
use crate::gateway::{Cut, ENDLESS_MIB, Request, watches};
use crate::reply::Reply;

const LIFE: Duration = Duration::from_secs(5);
/// A watch that backs off makes about 12 attempts in the grace, each of which may be sent twice.
const MOST_ATTEMPTS: usize = 40;

/// Every watch ends this way for longer than the grace, and that is not worth a line in the log.
fn routine(setup: Setup, reply: Reply) -> Vec<Request> {
    let mut fixture = setup.serve();
    let since = Instant::now();
    fixture.gateway().fail(Request::is_watch, vec![reply]);
    fixture.gateway().cut(Cut::Reset);
    fixture.hold(GRACE + 2 * LIFE);
    fixture.until("five rounds of watches to end", |_, gateway| gateway.watches_since(since).len() > 60);
    fixture.assert_unharmed();
    fixture.gateway().requests_since(since)
}

fn assert_no_list(requests: &[Request]) {
    assert!(!requests.iter().any(Request::is_list), "a watch resumes without a list: {requests:#?}");
}

pub fn watches_closed_every_5_s_are_routine() {
    assert_no_list(&routine(Setup::new(2), Reply::EndAfter(LIFE)));
}

pub fn watches_closed_every_5_s_are_routine_over_http1() {
    assert_no_list(&routine(Setup::over_http1(), Reply::EndAfter(LIFE)));
}

/// A 403 says nothing about the version, and the watch may try again before the reviews have explained it.
pub fn a_watch_that_is_refused_once_resumes_without_a_list() {
    let mut fixture = Fixture::start();
    let since = Instant::now();
    fixture.gateway().fail_once(Request::is_watch, [403, 401, 503].map(|code| Reply::refusal(code, "no")).into());
    fixture.gateway().cut(Cut::Reset);
    fixture.until_recovered();
    assert_no_list(&fixture.gateway().requests_since(since));
}

pub fn a_watch_that_ends_during_an_outage_is_not_open() {
    let mut fixture = Fixture::start();
    Cluster::shared().apply(&[fixture.setup.job()]);
    fixture.until_jobs(1);
    fixture.allow("Unreachable");
    fixture.gateway().fail(|_| true, vec![Reply::refusal(503, "etcdserver: no leader")]);
    let status = fixture.until("the outage", |status, _| !status.list("findings").is_empty());
    assert_eq!(status.watches("open"), 2 * WATCHES_PER_TENANT);
    assert_ne!(status["workloads"]["items"][0]["verdict"], "Unknown");

    fixture.gateway().cut(Cut::Reset);
    let status = fixture.until("every watch to fail", |status, _| status.watches("failing") == 2 * WATCHES_PER_TENANT);
    assert_ne!(status["workloads"]["items"][0]["verdict"], "Unknown", "a verdict holds for the grace");
    fixture.until("the verdict to go stale", |status, _| status["workloads"]["items"][0]["verdict"] == "Unknown");

    fixture.gateway().restore();
    fixture.until_recovered();
    assert_ne!(fixture.sample()["workloads"]["items"][0]["verdict"], "Unknown");
}

pub fn a_410_is_routine_and_the_new_list_shows_what_was_missed() {
    // These watches deliver no events, so only a list can show the job.
    routine(Setup::new(2), Reply::error_event(2 * LIFE, 410, "too old resource version"));
}

/// One watch meets these replies for longer than the grace. No other is disturbed, although they share a connection.
fn failing(setup: Setup, replies: Vec<Reply>) -> Fixture {
    let mut fixture = setup.serve();
    let path = format!("{}/flinkdeployments?", fixture.setup.tenants[1]);
    let since = Instant::now();
    fixture.gateway().fail(watches(&path), replies);
    fixture.gateway().end_watches(&path);
    fixture.until("the watch to fail", |status, _| status.watches("failing") == 1);
    fixture.until_grace_ends("WatchFailing");
    let attempts = fixture.gateway().watches_since(since);
    assert!(attempts.len() <= MOST_ATTEMPTS && attempts.iter().all(watches(&path)), "{attempts:#?}");
    assert!(fixture.gateway().open_http2_connections() <= 1);

    fixture.gateway().restore();
    fixture.until_recovered();
    fixture.sees_a_job_come_and_go();
    fixture.sees_a_revocation();
    fixture
}

pub fn a_watch_closed_at_once_is_failing() {
    failing(Setup::new(2), vec![Reply::ok("")]);
}

pub fn a_403_that_reviews_contradict_is_no_denial() {
    failing(Setup::new(2), vec![Reply::refusal(403, "flinkdeployments is forbidden: access denied")]);
}

pub fn a_5xx_inside_a_watch_is_failing() {
    let message = format!("conversion webhook for FlinkDeployment failed: cannot read {SECRET}");
    let late_error = Reply::error_event(Duration::from_millis(200), 500, &message);
    failing(Setup::new(2), vec![late_error, Reply::refusal(500, &message)]);
}

pub fn a_watch_whose_stream_is_reset_is_failing() {
    failing(Setup::new(2), vec![Reply::BREAK_OFF]);
}

fn garbage() -> Vec<Reply> {
    [Reply::garbage(), vec![Reply::ok(r#"{"type":"ADDED","obj"#)]].concat()
}

pub fn garbage_inside_a_watch_is_failing() {
    failing(Setup::new(2), garbage());
}

pub fn garbage_inside_a_watch_is_failing_over_http1() {
    failing(Setup::over_http1(), garbage());
}

fn cuts_off_an_endless_event(setup: Setup) {
    let taken = failing(setup, vec![Reply::Endless]).gateway().with(|state| state.endless_mib);
    // The limit is 10 MiB, and the buffers on the way hold some more.
    assert!((10..ENDLESS_MIB / 2).contains(&taken), "it took {taken} MiB");
}

pub fn an_event_with_no_end_is_cut_off() {
    cuts_off_an_endless_event(Setup::new(2));
}

pub fn an_event_with_no_end_is_cut_off_over_http1() {
    cuts_off_an_endless_event(Setup::over_http1());
}
