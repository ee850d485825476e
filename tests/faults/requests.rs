//! Faults that hit any request.

use std::time::{Duration, Instant};

use crate::gateway::{Cut, Request};
use crate::reply::{PRIVATE, Reply};
use crate::scene::{GRACE, PATIENCE, Scene, Site};
use crate::support::{eventually_within, require};

const LATENCY: Duration = Duration::from_secs(10);

/// Fails every request for longer than the grace, and returns those requests.
fn outage(replies: Vec<Reply>, reason: &'static str) -> Vec<Request> {
    let mut scene = Scene::start();
    let since = Instant::now();
    scene.gateway().fail(|_| true, replies);
    scene.gateway().cut(Cut::Reset);
    scene.until("a warning", |status, _| status.warnings() == [reason]);
    // Once the outage is known, a watch makes at most the attempt that it had planned.
    let settled = Instant::now() + GRACE / 3;
    scene.until_grace_ends(since, reason);
    scene.until("two more requests", |_, gateway| gateway.requests_since(settled).len() >= 2);
    let requests = scene.gateway().requests_since(settled);
    let most = 2 * settled.elapsed().as_secs();
    assert!(requests.len() as u64 <= most, "more than 2 requests a second: {requests:#?}");

    scene.gateway().mend();
    scene.until_recovered();
    scene.sees_a_revocation();
    requests
}

pub fn a_starting_api_server_is_waited_for_and_not_quoted() {
    let site = Site::new(1);
    let sidecar = |code: u16, text: &str| {
        let reply = Reply::raw(format!("HTTP/1.1 {code} \r\nconnection: close\r\n\r\n{text}\n{PRIVATE}\n"));
        site.gateway.fail(|request| request.uri.starts_with("/readyz"), vec![reply]);
        site.probe("serve").sidecar_with_default_timings()
    };
    for (code, text, expected) in [(500, "[-]informer-sync failed", "still starting"), (401, "Sign in", "HTTP 401")] {
        let sidecar = sidecar(code, text);
        let status = eventually_within(PATIENCE, expected, || {
            require(sidecar.statusz().to_string(), |status| status.contains(expected))
        });
        assert!(!status.contains(PRIVATE), "{status}");
    }
}

pub fn a_429_is_throttling_and_retry_after_is_obeyed() {
    let retry_after = Duration::from_secs(7);
    let requests = outage(vec![Reply::throttled(retry_after)], "Throttled");
    let shortest_pause = requests.windows(2).map(|pair| pair[1].at - pair[0].at).min().unwrap();
    assert!(shortest_pause >= retry_after, "{requests:#?}");
}

pub fn a_5xx_is_an_outage() {
    outage(Reply::server_errors(), "Unreachable");
}

pub fn half_a_response_is_an_outage() {
    outage(vec![Reply::Half], "Unreachable");
}

pub fn garbage_is_an_outage() {
    outage(Reply::garbage(), "Unreachable");
}

pub fn namespaces_that_go_unanswered_are_an_outage_although_the_rest_works() {
    let mut scene = Scene::start();
    let (since, mut cluster_is_next) = (Instant::now(), false);
    // After a failure it asks who it is, and then what is granted cluster-wide.
    let in_a_namespace = move |request: &Request| {
        let is_cluster_wide = std::mem::replace(&mut cluster_is_next, request.uri.ends_with("/selfsubjectreviews"));
        request.uri.ends_with("/selfsubjectrulesreviews") && !is_cluster_wide
    };
    scene.gateway().fail(in_a_namespace, Reply::server_errors());
    scene.until_grace_ends(since, "Unreachable");
    scene.gateway().mend();
    scene.until_recovered();
}

pub fn one_bad_answer_in_five_fails_no_sample() {
    let mut scene = Scene::start();
    let mut count = 0;
    let every_fifth = move |_: &Request| {
        count += 1;
        count % 5 == 0
    };
    let replies = [Reply::server_errors(), vec![Reply::throttled(Duration::from_secs(1)), Reply::Half]].concat();
    scene.gateway().fail(every_fifth, replies);
    scene.gateway().cut(Cut::Reset);
    scene.hold(GRACE + GRACE / 4);
    scene.sees_a_revocation();
}

pub fn latency_of_10_s_fails_no_sample() {
    let mut scene = Scene::start();
    scene.gateway().answer(|_| Reply::Delay(LATENCY));
    scene.gateway().cut(Cut::Reset);
    scene.until_recovered();
    scene.sees_a_job_come_and_go();
    scene.assert_quiet();
    scene.sees_a_revocation();
}

pub fn latency_of_10_s_does_not_keep_it_from_starting() {
    let site = Site::new(2);
    site.gateway.answer(|_| Reply::Delay(LATENCY));
    let mut scene = site.serve();
    scene.assert_quiet();
    scene.gateway().mend();
    scene.sees_a_revocation();
}

pub fn a_denied_namespace_floods_neither_the_log_nor_the_server() {
    let mut scene = Scene::start();
    // Each round checks discovery once, so rounds can be counted however slowly they go.
    let requests_in_3_rounds = |scene: &mut Scene| {
        let since = Instant::now();
        let starts_round = |request: &Request| request.uri == "/apis";
        scene.until("three whole rounds", |_, gateway| {
            gateway.requests_since(since).into_iter().filter(starts_round).count() > 3
        });
        scene.gateway().requests_since(since).split(starts_round).skip(1).take(3).flatten().cloned().collect::<Vec<_>>()
    };
    let healthy = requests_in_3_rounds(&mut scene);
    scene.sees_a_revocation();
    scene.until("its watches to end", |status, _| status.watches("waiting") > 0);
    let log = scene.sidecar.logs();

    let denied = requests_in_3_rounds(&mut scene);
    // A round of reviews may fall either side of the window's edge.
    assert!(denied.len() <= healthy.len() + 6, "{} requests when healthy, and now {denied:#?}", healthy.len());
    assert!(!denied.iter().any(|request| request.uri.contains(&scene.site.tenants[0])), "{denied:#?}");
    assert_eq!(scene.sidecar.logs(), log);
}

pub fn check_rbac_exits_3_and_never_1() {
    let site = Site::new(1);
    let check = |more: &str| site.probe(&format!("check-rbac --output json {more}")).run();
    check("--exhaustive").exits(0);

    let refusals = [401, 403, 404].map(|code| Reply::refusal(code, "no"));
    let others = vec![Reply::throttled(Duration::from_secs(7)), Reply::Half, Reply::raw("")];
    let faults = [Reply::server_errors(), Reply::garbage(), refusals.into(), others].concat();
    for (number, fault) in faults.into_iter().enumerate() {
        for ending in ["", "/apis", "selfsubjectreviews", "rulesreviews", "accessreviews"] {
            site.gateway.fail(move |request| request.uri.ends_with(ending), vec![fault.clone()]);
            let outcome = check("--exhaustive");
            assert_eq!(outcome.code, Some(3), "fault {number} on *{ending}: {outcome}");
            assert_eq!(outcome.json().checks("denied"), [""; 0]);
        }
        // Whether a namespace exists is not always knowable, so this alone need not be a failure.
        site.gateway.fail(|request| request.uri.contains("dryRun"), vec![fault]);
        let outcome = check("");
        assert!(matches!(outcome.code, Some(0 | 3)), "fault {number} on dry runs: {outcome}");
    }

    site.gateway.answer(|_| Reply::Delay(LATENCY));
    check("--request-timeout 1s").exits(3);
    site.gateway.mend();
    let update_the_file = site.gateway.rotate_ca();
    check("").exits(3);
    update_the_file();
    check("").exits(0);
}
