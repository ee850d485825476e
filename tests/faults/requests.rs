//! Faults that hit any request.

use std::time::{Duration, Instant};

use test_support::flink::WATCHES_PER_TENANT;
use test_support::job::SECRET;
use test_support::{eventually_within, require};

use crate::fixture::{Fixture, GRACE, Setup, WAIT_LIMIT};
use crate::gateway::{Cut, Request};
use crate::reply::Reply;

const LATENCY: Duration = Duration::from_secs(10);
/// A round of reviews every 2 s, with two quick retries, makes 90.
const MOST_REQUESTS_IN_THE_GRACE: usize = 120;

/// Fails every request until the grace ends. Returns the requests made in the grace, less those for watches.
fn outage(setup: Setup, replies: Vec<Reply>, reason: &'static str) -> Vec<Request> {
    let mut fixture = setup.serve();
    fixture.gateway().fail(|_| true, replies);
    fixture.gateway().cut(Cut::Reset);
    let requests = fixture.until_grace_ends(reason);
    let (watches, others): (Vec<_>, Vec<_>) = requests.into_iter().partition(|one| one.is_watch() || one.is_list());
    // Once the outage is known, a watch makes at most the attempt that it had planned. A list has two quick retries.
    assert!(watches.len() <= 3 * 2 * WATCHES_PER_TENANT, "watches keep trying: {watches:#?}");
    assert!(others.len() <= MOST_REQUESTS_IN_THE_GRACE, "{others:#?}");

    fixture.gateway().restore();
    fixture.until_recovered();
    fixture.sees_a_revocation();
    others
}

pub fn a_starting_api_server_is_waited_for_and_not_quoted() {
    let setup = Setup::new(1);
    let sidecar = |code: u16, text: &str| {
        let reply = Reply::with_status(code, format!("{text}\n{SECRET}\n"));
        setup.gateway.fail(|request| request.uri.starts_with("/readyz"), vec![reply]);
        setup.probe("serve").sidecar_with_default_timings()
    };
    for (code, text, expected) in [(500, "[-]informer-sync failed", "still starting"), (401, "Sign in", "HTTP 401")] {
        let sidecar = sidecar(code, text);
        let status = eventually_within(WAIT_LIMIT, expected, || {
            require(sidecar.statusz().to_string(), |status| status.contains(expected))
        });
        assert!(!status.contains(SECRET), "{status}");
    }
}

pub fn a_429_is_throttling_and_retry_after_is_obeyed() {
    let requests = outage(Setup::new(2), vec![Reply::throttled(GRACE / 4)], "Throttled");
    // Four rounds fit into the grace, where there would otherwise be about 30.
    assert!(requests.len() <= 10, "{requests:#?}");
}

pub fn a_5xx_is_an_outage() {
    outage(Setup::new(2), Reply::server_errors(), "Unreachable");
}

pub fn a_5xx_is_an_outage_over_http1() {
    outage(Setup::over_http1(), Reply::server_errors(), "Unreachable");
}

pub fn half_a_response_is_an_outage() {
    outage(Setup::new(2), vec![Reply::Half], "Unreachable");
}

pub fn garbage_is_an_outage() {
    outage(Setup::new(2), Reply::garbage(), "Unreachable");
}

pub fn namespaces_that_go_unanswered_are_an_outage_although_the_rest_works() {
    let mut fixture = Fixture::start();
    let mut cluster_is_next = false;
    // After a failure it asks who it is, and then what is granted cluster-wide.
    let in_a_namespace = move |request: &Request| {
        let is_cluster_wide = std::mem::replace(&mut cluster_is_next, request.uri.ends_with("/selfsubjectreviews"));
        request.uri.ends_with("/selfsubjectrulesreviews") && !is_cluster_wide
    };
    fixture.gateway().fail(in_a_namespace, Reply::server_errors());
    fixture.until_grace_ends("Unreachable");
    fixture.gateway().restore();
    fixture.until_recovered();
}

pub fn one_bad_answer_in_five_fails_no_sample() {
    let mut fixture = Fixture::start();
    let mut count = 0;
    let every_fifth = move |_: &Request| {
        count += 1;
        count % 5 == 0
    };
    let replies = [Reply::server_errors(), vec![Reply::throttled(Duration::from_secs(1)), Reply::Half]].concat();
    fixture.gateway().fail(every_fifth, replies);
    fixture.gateway().cut(Cut::Reset);
    fixture.hold(GRACE + GRACE / 4);
    fixture.sees_a_revocation();
}

pub fn latency_of_10_s_fails_no_sample() {
    let mut fixture = Fixture::start();
    fixture.gateway().answer(|_| Reply::Delay(LATENCY));
    fixture.gateway().cut(Cut::Reset);
    fixture.until_recovered();
    fixture.assert_unharmed();
}

pub fn latency_of_10_s_does_not_keep_it_from_starting() {
    let setup = Setup::new(2);
    setup.gateway.answer(|_| Reply::Delay(LATENCY));
    let mut fixture = setup.serve();
    fixture.assert_quiet();
    fixture.gateway().restore();
    fixture.sees_a_revocation();
}

pub fn a_denied_namespace_floods_neither_the_log_nor_the_server() {
    let mut fixture = Fixture::start();
    // Each round checks discovery once, so rounds can be counted however slowly they go.
    let requests_in_3_rounds = |fixture: &mut Fixture| {
        let since = Instant::now();
        let starts_round = |request: &Request| request.uri == "/apis";
        fixture.until("three whole rounds", |_, gateway| {
            gateway.requests_since(since).into_iter().filter(starts_round).count() > 3
        });
        fixture
            .gateway()
            .requests_since(since)
            .split(starts_round)
            .skip(1)
            .take(3)
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
    };
    let healthy = requests_in_3_rounds(&mut fixture);
    fixture.sees_a_revocation();
    fixture.until("its watches to end", |status, _| status.watches("waiting") > 0);
    let log = fixture.sidecar.logs();

    let denied = requests_in_3_rounds(&mut fixture);
    // A round of reviews may fall either side of the window's edge.
    assert!(denied.len() <= healthy.len() + 6, "{} requests when healthy, and now {denied:#?}", healthy.len());
    assert!(!denied.iter().any(|request| request.uri.contains(&fixture.setup.tenants[0])), "{denied:#?}");
    assert_eq!(fixture.sidecar.logs(), log);
}

pub fn check_rbac_exits_3_and_never_1() {
    let setup = Setup::new(1);
    let check = |more: &str| setup.probe(&format!("check-rbac --output json {more}")).run();
    check("--exhaustive").exits(0);

    let refusals = [401, 403, 404].map(|code| Reply::refusal(code, "no"));
    let others = vec![Reply::throttled(Duration::from_secs(7)), Reply::Half, Reply::BREAK_OFF];
    let faults = [Reply::server_errors(), Reply::garbage(), refusals.into(), others].concat();
    for (number, fault) in faults.into_iter().enumerate() {
        for ending in ["", "/apis", "selfsubjectreviews", "rulesreviews", "accessreviews"] {
            setup.gateway.fail(move |request| request.uri.ends_with(ending), vec![fault.clone()]);
            let outcome = check("--exhaustive");
            assert_eq!(outcome.code, Some(3), "fault {number} on *{ending}: {outcome}");
            assert_eq!(outcome.json().checks("denied"), [""; 0]);
        }
        // Whether a namespace exists is not always knowable, so this alone need not be a failure.
        setup.gateway.fail(|request| request.uri.contains("dryRun"), vec![fault]);
        let outcome = check("");
        assert!(matches!(outcome.code, Some(0 | 3)), "fault {number} on dry runs: {outcome}");
    }

    setup.gateway.answer(|_| Reply::Delay(LATENCY));
    check("--request-timeout 1s").exits(3);
    setup.gateway.restore();
    let update_the_file = setup.gateway.rotate_ca();
    check("").exits(3);
    update_the_file();
    check("").exits(0);
}
