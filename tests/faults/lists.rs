//! Faults that hit lists.

use serde_json::{Value, json};
use test_support::flink::WATCHES_PER_TENANT;
use test_support::{eventually_within, require};

use crate::fixture::{Setup, WAIT_LIMIT};
use crate::gateway::Request;
use crate::reply::Reply;

fn lists_jobs(request: &Request) -> bool {
    request.is_list() && request.uri.contains("/flinkdeployments?")
}

/// A page of FlinkDeployments of 10 KB each.
fn page(setup: &Setup, count: usize, next: &str) -> String {
    let job = |number| {
        let metadata = json!({"namespace": setup.tenants[0], "name": format!("job-{number}")});
        json!({"kind": "FlinkDeployment", "metadata": metadata, "spec": {"padding": "x".repeat(10_000)}})
    };
    let items: Vec<Value> = (0..count).map(job).collect();
    json!({"items": items, "metadata": {"resourceVersion": "1", "continue": next}}).to_string()
}

pub fn lists_that_hang_hold_up_neither_reviews_nor_other_watches() {
    let setup = Setup::new(5);
    // Watches start in the order of their namespaces.
    let healthy = setup.tenants.iter().max().unwrap().clone();
    let path = format!("/{healthy}/");
    let hangs = move |request: &Request| request.is_list() && !request.uri.contains(&path);
    setup.gateway.fail(hangs, vec![Reply::NEVER]);

    // No list times out, so whatever waits for one waits for ever.
    let sidecar = setup.probe("serve --request-timeout 1h").sidecar_with_default_timings();
    eventually_within(WAIT_LIMIT, "the healthy namespace's watches", || {
        require(sidecar.statusz(), |status| status.watches("open") == WATCHES_PER_TENANT)
    });
    setup.account.revoke(&healthy);
    eventually_within(WAIT_LIMIT, "the denial", || require(sidecar.statusz(), |status| status.errors() == ["Denied"]));
}

pub fn a_page_may_take_longer_than_the_request_timeout() {
    let setup = Setup::new(1);
    setup.gateway.fail(lists_jobs, vec![Reply::trickle(&page(&setup, 40, ""), 10_000)]);
    let outcome = setup.probe("workloads --output json --request-timeout 30s").run();
    assert_eq!(outcome.json().list("items").len(), 40, "{outcome}");
}

pub fn a_page_that_breaks_off_is_repeated_only_before_its_first_object() {
    let setup = Setup::new(1);
    let whole = page(&setup, 40, "");
    let run_with_first_answer_cut_at = |end: usize| {
        let promise = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", whole.len());
        setup.gateway.fail(lists_jobs, vec![Reply::Raw((promise + &whole[..end]).into()), Reply::ok(whole.as_str())]);
        setup.probe("workloads --output json").run()
    };
    assert_eq!(run_with_first_answer_cut_at(100).json().list("items").len(), 40);
    run_with_first_answer_cut_at(whole.len() / 2).exits(3);
}

pub fn a_list_whose_token_expires_is_repeated_in_one_page() {
    let setup = Setup::new(1);
    let first_page = Reply::ok(page(&setup, 1, "token"));
    setup.gateway.answer(move |request| {
        if request.uri.contains("continue=") {
            Reply::refusal(410, "The provided continue parameter is too old")
        } else if lists_jobs(request) && !request.uri.contains("limit=0") {
            first_page.clone()
        } else {
            Reply::Forward
        }
    });
    setup.probe("workloads").run().exits(3);
    let mut fixture = setup.serve();
    // The job was only in the list that was given up.
    fixture.until_jobs(0);
    let requests = fixture.gateway().requests();
    assert!(requests.iter().any(|request| request.uri.contains("limit=0")), "{requests:#?}");
}

pub fn a_page_that_points_to_itself_ends_the_list() {
    let setup = Setup::new(1);
    setup.gateway.fail(lists_jobs, vec![Reply::ok(page(&setup, 1, "token"))]);
    setup.probe("workloads").run().exits(3);
}
