//! What the sidecar asks of the API server, according to the audit log.

use std::time::Instant;

use test_support::{Account, AuditEvent, Cluster, eventually, flink, require};

use crate::tenant;

fn reviews(account: &Account) -> usize {
    account.requests().iter().filter(|event| event.is_review()).count()
}

#[test]
fn steady_reviews_stay_within_the_rate_with_healthy_and_denied_namespaces() {
    const RATE: u32 = 10;
    const SAMPLE: u32 = 30;
    let cluster = Cluster::shared();
    let account = cluster.account();
    let teams: Vec<_> = (0..20).map(|_| cluster.namespace()).collect();
    for team in &teams[..10] {
        account.grant(team, &["*:pods"]);
    }
    let command = format!("serve -n {} --require *:pods --review-rate {RATE}", teams.join(","));
    let sidecar = account.probe(&command).sidecar();
    sidecar.until("the first pass", |status| {
        let healthy = status.list("namespaces").iter().filter(|namespace| namespace["healthy"] == true).count();
        healthy == 10 && status["findings"][0]["namespaces"].as_array().is_some_and(|denied| denied.len() == 10)
    });

    let start = Instant::now();
    let before = reviews(&account);
    eventually("more reviews", || require(reviews(&account), |now| *now >= before + SAMPLE as usize));
    // A slow machine only lowers the rate. One second's worth may come at once.
    let allowance = f64::from(RATE) * (start.elapsed().as_secs_f64() + 1.0);
    assert!(f64::from(SAMPLE) <= allowance, "{SAMPLE} reviews in {:?}", start.elapsed());
}

#[test]
fn a_namespace_with_no_binding_takes_one_rules_review_and_one_access_review() {
    const TEAMS: usize = 20;
    let teams: Vec<_> = (0..TEAMS).map(|number| format!("unbound-{number}")).collect();
    let arguments = format!("-n {}", teams.join(","));
    // The cluster and the operator's own namespace are reviewed too.
    let targets = TEAMS + 2;
    let count =
        |account: &Account, resource| account.requests().iter().filter(|event| event.resource == resource).count();
    let assert_few_requests = |account: &Account| {
        assert_eq!(count(account, "selfsubjectrulesreviews"), targets);
        assert!((TEAMS..=targets).contains(&count(account, "selfsubjectaccessreviews")), "{:#?}", account.requests());
        assert!(account.requests().iter().all(|event| event.namespace.is_empty()), "no existence check is possible");
    };

    let account = Cluster::shared().account();
    let denied = account.probe(&format!("check-rbac {arguments}")).report(1).checks("denied");
    assert_few_requests(&account);

    let before = count(&account, "selfsubjectaccessreviews");
    let exhaustive = account.probe(&format!("check-rbac {arguments} --exhaustive")).report(1);
    assert_eq!(exhaustive.checks("denied"), denied);
    assert_eq!(count(&account, "selfsubjectaccessreviews") - before, exhaustive.list("results").len());

    let account = Cluster::shared().account();
    let sidecar = account.probe(&format!("serve {arguments} --interval 1h")).sidecar();
    sidecar.until_logged("and 17 more");
    assert_few_requests(&account);
}

#[test]
fn probes_are_answered_from_memory() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let sidecar = account.probe(&format!("serve -n {team} --require get:pods --interval 1h")).sidecar();
    sidecar.until_ready();
    let before = account.requests().len();
    for path in ["/livez", "/readyz", "/startupz", "/statusz"].repeat(25) {
        sidecar.assert_status(path, 200);
    }
    // The last requests of the first pass may still have been under way.
    assert!(account.requests().len() < before + 5, "{:#?}", account.requests());
}

#[test]
fn it_stores_nothing_reads_no_secret_and_names_itself() {
    let (account, team) = tenant();
    account.grant_everywhere(flink::OPERATOR_RULES);
    account.probe(&format!("serve -n {team}")).sidecar().until_ready();
    account.probe(&format!("check-rbac -n {team}")).report(0);

    let harmless = |event: &AuditEvent| match event.verb.as_str() {
        "get" | "list" | "watch" => event.resource != "secrets",
        _ => event.is_review() || event.uri.contains("dryRun=All"),
    };
    let requests = account.requests();
    assert!(requests.iter().any(|event| event.verb == "watch"));
    for event in requests {
        assert!(harmless(&event) && event.user_agent.contains("probe"), "{event:?}");
    }
}

#[test]
fn many_denied_namespaces_are_one_line_in_the_log() {
    let names: Vec<_> = (0..60).map(|number| format!("unbound-{number}")).collect();
    let command = format!("serve -n {} --require get,list,watch,create,update,delete:pods", names.join(","));
    let sidecar = crate::tenant().0.probe(&command).sidecar();
    let logs = sidecar.until_logged("and 57 more");
    assert_eq!(logs.matches(" ERROR ").count(), 1, "{logs}");
}
