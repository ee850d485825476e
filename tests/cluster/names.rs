//! Resource names are resolved as kubectl resolves them.

use test_support::{Cluster, crd, scratch};

use crate::tenant;

#[test]
fn every_spelling_of_a_kind_finds_it() {
    let (account, team) = tenant();
    let spellings: [(&str, &[&str]); 5] = [
        ("pods", &["po", "pod", "Pod", "PODS"]),
        ("deployments.apps", &["deploy", "deployments", "Deployment", "Deployment.apps", "deployments.v1.apps"]),
        ("deployments.apps/scale", &["deploy/scale", "Deployment.apps/scale"]),
        ("flinkdeployments.flink.apache.org", &["flinkdep", "FlinkDeployment", "flinkdeployment.flink.apache.org"]),
        // Two groups serve this name, and the core group wins.
        ("events", &["events", "ev"]),
    ];
    account.grant(&team, &["get:pods", "get:*.apps", "get:*.flink.apache.org", "get:events"]);
    for (resource, spellings) in spellings {
        for spelling in spellings {
            let report = account.probe(&format!("check-rbac -n {team} --require get:{spelling}")).report(0);
            assert_eq!(report.checks("allowed"), [format!("{team} get:{resource}")], "{spelling}");
        }
    }
}

#[test]
fn two_spellings_of_one_kind_are_one_check() {
    let (account, team) = tenant();
    let report = account.probe(&format!("check-rbac -n {team} --require get:po --require get:pods")).report(1);
    assert_eq!(report.checks("denied"), [format!("{team} get:pods")]);
}

#[test]
fn a_kind_with_no_crd_is_not_served_although_a_wildcard_allows_it() {
    let (account, team) = tenant();
    let group = format!("{}.example.com", scratch::unique("group"));
    account.grant(&team, &["*:*.*"]);
    let command = format!("check-rbac -n {team} --require get:widgets.{group}");
    let report = account.probe(&command).report(1);
    assert_eq!(report.errors(), ["ResourceNotServed"]);
    assert!(report.finding("ResourceNotServed").to_string().contains(&group), "{report}");

    Cluster::shared().apply(&[crd(&group, "v1", "Widget", &[])]);
    account.probe(&command).report(0);
}

#[test]
fn a_mistyped_kind_never_passes() {
    let (account, team) = tenant();
    account.grant(&team, &["*:*.*"]);
    let report = account.probe(&format!("check-rbac -n {team} --require get:deploymnets.apps")).report(1);
    assert_eq!(report.errors(), ["ResourceNotServed"]);
}
