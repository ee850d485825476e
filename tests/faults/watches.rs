//! Faults that hit watches while reviews go through.

use std::time::{Duration, Instant};

use crate::gateway::{Cut, ENDLESS_MIB, Request};
use crate::reply::Reply;
use crate::scene::{GRACE, Scene};

const LIFE: Duration = Duration::from_secs(5);

/// Every watch ends this way for longer than the grace, and that is not worth a line in the log.
fn routine(reply: Reply) -> Vec<Request> {
    let mut scene = Scene::start();
    let since = Instant::now();
    scene.gateway().fail(Request::is_watch, vec![reply]);
    scene.gateway().cut(Cut::Reset);
    scene.hold(GRACE + 2 * LIFE);
    scene.sees_a_job_come_and_go();
    scene.assert_quiet();
    scene.sees_a_revocation();
    let requests = scene.gateway().requests_since(since);
    assert!(requests.iter().filter(|request| request.is_watch()).count() > 60, "the watches were not ended");
    requests
}

pub fn watches_closed_every_5_s_are_routine() {
    let requests = routine(Reply::EndAfter(LIFE));
    assert!(!requests.iter().any(|request| request.uri.contains("limit=")), "a watch resumes without a list");
}

pub fn a_410_is_routine_and_the_new_list_shows_what_was_missed() {
    // These watches deliver no events, so only a list can show the job.
    routine(Reply::error_event(2 * LIFE, 410, "too old resource version"));
}

/// One watch meets these replies for longer than the grace.
fn failing(replies: Vec<Reply>) -> Scene {
    let mut scene = Scene::start();
    let path = format!("{}/flinkdeployments?", scene.site.tenants[1]);
    let is_hit = move |request: &Request| request.is_watch() && request.uri.contains(&path);
    let since = Instant::now();
    scene.gateway().fail(is_hit.clone(), replies);
    scene.gateway().cut(Cut::Reset);
    scene.until("the watch to fail", |status, _| status.watches("failing") == 1);
    scene.until_grace_ends(since, "WatchFailing");
    let attempts = scene.gateway().requests_since(since).into_iter().filter(is_hit).count();
    assert!(attempts as u64 <= since.elapsed().as_secs() / 4, "{attempts} attempts in {:?}", since.elapsed());

    scene.gateway().mend();
    scene.until_recovered();
    scene.sees_a_job_come_and_go();
    scene.sees_a_revocation();
    scene
}

pub fn a_watch_closed_at_once_is_failing() {
    failing(vec![Reply::ok("")]);
}

pub fn a_403_that_reviews_contradict_is_no_denial() {
    failing(vec![Reply::refusal(403, "flinkdeployments is forbidden: access denied")]);
}

pub fn a_5xx_inside_a_watch_is_failing() {
    failing(vec![Reply::error_event(Duration::from_secs(2), 504, "Too large resource version")]);
}

pub fn garbage_inside_a_watch_is_failing() {
    failing([Reply::garbage(), vec![Reply::ok(r#"{"type":"ADDED","obj"#)]].concat());
}

pub fn an_event_with_no_end_is_cut_off() {
    let taken = failing(vec![Reply::Endless]).gateway().with(|state| state.endless_mib);
    // The limit is 8 MiB, and the sockets hold some more.
    assert!((8..ENDLESS_MIB / 2).contains(&taken), "it took {taken} MiB");
}
