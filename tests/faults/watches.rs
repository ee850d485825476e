//! Faults that hit watches while reviews go through.

use std::time::{Duration, Instant};

use test_support::Cluster;

use crate::fixture::{Fixture, GRACE, WATCHES_PER_TENANT};
use crate::gateway::{Cut, ENDLESS_MIB, Request};
use crate::reply::{PRIVATE, Reply};

const LIFE: Duration = Duration::from_secs(5);

/// Every watch ends this way for longer than the grace, and that is not worth a line in the log.
fn routine(reply: Reply) -> Vec<Request> {
    let mut fixture = Fixture::start();
    let since = Instant::now();
    fixture.gateway().fail(Request::is_watch, vec![reply]);
    fixture.gateway().cut(Cut::Reset);
    fixture.hold(GRACE + 2 * LIFE);
    fixture.until("five rounds of watches to end", |_, gateway| {
        gateway.requests_since(since).into_iter().filter(Request::is_watch).count() > 60
    });
    fixture.sees_a_job_come_and_go();
    fixture.assert_quiet();
    fixture.sees_a_revocation();
    fixture.gateway().requests_since(since)
}

pub fn watches_closed_every_5_s_are_routine() {
    let lists: Vec<_> = routine(Reply::EndAfter(LIFE)).into_iter().filter(Request::is_list).collect();
    assert!(lists.is_empty(), "a watch resumes without a list: {lists:#?}");
}

/// A 403 says nothing about the version, and the watch may try again before the reviews have explained it.
pub fn a_watch_that_is_refused_once_resumes_without_a_list() {
    let mut fixture = Fixture::start();
    let since = Instant::now();
    let mut refusals = [403, 401, 503].map(|code| Reply::refusal(code, "no")).into_iter();
    fixture
        .gateway()
        .answer(move |request| request.is_watch().then(|| refusals.next()).flatten().unwrap_or(Reply::Forward));
    fixture.gateway().cut(Cut::Reset);
    fixture.until_recovered();
    let lists: Vec<_> = fixture.gateway().requests_since(since).into_iter().filter(Request::is_list).collect();
    assert!(lists.is_empty(), "{lists:#?}");
}

pub fn a_watch_that_ends_during_an_outage_is_not_open() {
    let mut fixture = Fixture::start();
    Cluster::shared().apply(&[fixture.job()]);
    fixture.until_jobs(1);
    fixture.allow("Unreachable");
    fixture.gateway().fail(|_| true, vec![Reply::refusal(503, "etcdserver: no leader")]);
    let status = fixture.until("the outage", |status, _| !status.list("findings").is_empty());
    assert_eq!(status.watches("open"), 2 * WATCHES_PER_TENANT);
    assert_ne!(status["workloads"]["items"][0]["verdict"], "Unknown");

    let since = Instant::now();
    fixture.gateway().cut(Cut::Reset);
    fixture.until("every watch to fail", |status, _| status.watches("failing") == 2 * WATCHES_PER_TENANT);
    fixture.until("the verdict to go stale", |status, _| status["workloads"]["items"][0]["verdict"] == "Unknown");
    assert!(since.elapsed() >= GRACE, "stale after only {:?}", since.elapsed());

    fixture.gateway().restore();
    fixture.until_recovered();
    assert_ne!(fixture.sample()["workloads"]["items"][0]["verdict"], "Unknown");
}

pub fn a_410_is_routine_and_the_new_list_shows_what_was_missed() {
    // These watches deliver no events, so only a list can show the job.
    routine(Reply::error_event(2 * LIFE, 410, "too old resource version"));
}

/// One watch meets these replies for longer than the grace.
fn failing(replies: Vec<Reply>) -> Fixture {
    let mut fixture = Fixture::start();
    let path = format!("{}/flinkdeployments?", fixture.setup.tenants[1]);
    let is_hit = move |request: &Request| request.is_watch() && request.uri.contains(&path);
    let since = Instant::now();
    fixture.gateway().fail(is_hit.clone(), replies);
    fixture.gateway().cut(Cut::Reset);
    fixture.until("the watch to fail", |status, _| status.watches("failing") == 1);
    fixture.until_grace_ends(since, "WatchFailing");
    let attempts = fixture.gateway().requests_since(since).into_iter().filter(is_hit).count();
    assert!(attempts as u64 <= since.elapsed().as_secs() / 4, "{attempts} attempts in {:?}", since.elapsed());

    fixture.gateway().restore();
    fixture.until_recovered();
    fixture.sees_a_job_come_and_go();
    fixture.sees_a_revocation();
    fixture
}

pub fn a_watch_closed_at_once_is_failing() {
    failing(vec![Reply::ok("")]);
}

pub fn a_403_that_reviews_contradict_is_no_denial() {
    failing(vec![Reply::refusal(403, "flinkdeployments is forbidden: access denied")]);
}

pub fn a_5xx_inside_a_watch_is_failing() {
    let message = format!("conversion webhook for FlinkDeployment failed: cannot read {PRIVATE}");
    let late_error = Reply::error_event(Duration::from_millis(200), 500, &message);
    failing(vec![late_error, Reply::refusal(500, &message)]);
}

pub fn garbage_inside_a_watch_is_failing() {
    failing([Reply::garbage(), vec![Reply::ok(r#"{"type":"ADDED","obj"#)]].concat());
}

pub fn an_event_with_no_end_is_cut_off() {
    let taken = failing(vec![Reply::Endless]).gateway().with(|state| state.endless_mib);
    // The limit is 10 MiB, and the sockets hold some more.
    assert!((10..ENDLESS_MIB / 2).contains(&taken), "it took {taken} MiB");
}
