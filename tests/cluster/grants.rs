//! `gen-rbac` and `check-rbac --fix`.

use serde_json::json;
use test_support::{Cluster, Probe, documents, flink, rbac};

use crate::{NONE, tenant};

#[test]
fn generated_manifests_satisfy_every_check_of_every_version() {
    for (version, scope) in [
        ("--operator-version 1.8", "-n"),
        ("--operator-version 1.12", "-n"),
        ("--operator-version 2.0", "-A"),
        ("", "-n"),
    ] {
        let (account, namespace) = tenant();
        let flags = format!("{version} {scope} {}", if scope == "-n" { &namespace } else { "" });
        // It needs no cluster.
        let generate = Probe::new(&format!(
            "gen-rbac {flags} --service-account operator --operator-namespace {}",
            account.namespace
        ));
        Cluster::shared().apply_yaml(&generate.run().exits(0).stdout);
        let report = account.probe(&format!("check-rbac --exhaustive --wait 10s {flags}")).report(0);
        assert_eq!(report.checks("denied"), NONE, "{flags}");
    }
}

#[test]
fn the_required_set_is_as_small_as_the_operator_allows() {
    for (version, pairs) in [("1.12", 23), ("1.15", 27)] {
        let yaml =
            Probe::new(&format!("gen-rbac -n a --required-only --operator-version {version}")).run().exits(0).stdout;
        let objects = documents(&yaml);
        let count = |rule: &serde_json::Value, key: &str| rule[key].as_array().unwrap().len();
        let rules = objects[0]["rules"].as_array().unwrap().iter();
        assert_eq!(
            (objects.len(), rules.map(|rule| count(rule, "verbs") * count(rule, "resources")).sum()),
            (2, pairs)
        );
    }
}

#[test]
fn names_that_look_like_other_types_stay_text() {
    let yaml = Probe::new("gen-rbac -n 123,on,null --require get:cm --service-account 1e3").run().exits(0).stdout;
    let bindings: Vec<_> = documents(&yaml).into_iter().filter(|object| object["kind"] == "RoleBinding").collect();
    let namespaces: Vec<_> = bindings.iter().map(|binding| &binding["metadata"]["namespace"]).collect();
    assert_eq!((json!(namespaces), &bindings[0]["subjects"][0]["name"]), (json!(["123", "null", "on"]), &json!("1e3")));
}

#[test]
fn a_custom_short_name_takes_a_cluster() {
    let arguments = "gen-rbac -n a --require get:flinkdep --service-account x -o json";
    assert!(Probe::new(arguments).run().exits(2).stderr.contains("PLURAL.GROUP"));
    let list = tenant().0.probe(arguments).run().exits(0).json();
    assert_eq!(list["items"][0]["rules"], json!([rbac::rule("get:flinkdeployments.flink.apache.org")]));
}

#[test]
fn fix_prints_only_what_is_missing_and_a_later_fix_does_not_undo_it() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["get:pods"]);
    let check = |more: &str| account.probe(&format!("check-rbac -n {namespace} --require get,list:pods {more}"));

    let first = documents(&check("--fix").run().exits(1).stdout);
    assert_eq!((first.len(), &first[0]["rules"]), (2, &json!([rbac::rule("list:pods")])));
    assert!(account.requests().iter().all(|r| r.verb == "get" || r.is_review()), "it writes nothing");
    Cluster::shared().apply(&first);
    check("--wait 10s").report(0);

    let more = "--require update:deploy/scale --require list:nodes";
    Cluster::shared().apply_yaml(&check(&format!("{more} --fix")).run().exits(1).stdout);
    let done = check(&format!("{more} --wait 10s --fix")).run().exits(0);
    assert!(done.stdout.is_empty() && done.stderr.contains("lacks no permission"), "{done}");
}

#[test]
fn one_fix_repairs_an_unbound_operator_with_all_that_the_fix_itself_turns_on() {
    let (account, namespace) = tenant();
    let check = |more| account.probe(&format!("check-rbac -n {namespace} --operator-version 1.15 {more}"));
    Cluster::shared().apply_yaml(&check("--fix").run().exits(1).stdout);
    assert_eq!(check("--wait 10s").report(0).warnings(), NONE);
}

#[test]
fn with_no_version_either_verb_for_the_finalizer_will_do() {
    let (account, namespace) = tenant();
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    let with = |verbs: &str| {
        let flink_rule = format!("get,list,watch{verbs}:*.flink.apache.org");
        let status = ["update:*.flink.apache.org/status", &flink_rule];
        account.grant(&namespace, &[&flink::OPERATOR_RULES[1..], &status].concat());
    };
    let check = |more| account.probe(&format!("check-rbac -n {namespace} {more}"));
    with(",update");
    check("--wait 10s").report(0);
    check("--operator-version 1.12").report(0);
    let finding = check("--operator-version 1.13").report(1).finding("Denied").to_string();
    assert!(finding.contains("patch flinkdeployments") && finding.contains("deletions hang"), "{finding}");
    with(",patch");
    check("--wait 10s --operator-version 1.13").report(0);
    check("").report(0);
    with("");
    test_support::eventually("a denial", || test_support::require(check("").run(), |outcome| outcome.code == Some(1)));
}
