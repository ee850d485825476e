//! A restart is safe only on positive evidence.

use std::net::SocketAddr;

use serde_json::{Value, json};
use test_support::{
    Authorizer, Cluster, ConfigVolume, Decision, Options, Port, Question, Report, Sidecar, eventually, flink, http,
    require,
};

use crate::operator_config::{Mount, NO_PORT, bound_tenant};

fn port_setting(port: SocketAddr) -> String {
    format!("kubernetes.operator.health.probe.port: {}", port.port())
}

fn until_blocked_by(sidecar: &Sidecar, words: &str) -> Report {
    sidecar.until(words, |status| status["restart"]["blockers"].to_string().contains(words))
}

fn until_safe(sidecar: &Sidecar) -> Report {
    sidecar.until("a safe restart", |status| status["restart"]["safe"] == true)
}

fn until_livez_fails(sidecar: &Sidecar) {
    eventually("/livez to fail", || require(sidecar.get("/livez"), |reply| reply.status == 500));
}

#[test]
fn fixing_one_namespace_has_the_others_reviewed_again() {
    let (account, b) = bound_tenant();
    let a = Cluster::shared().namespace();
    let down = http::serve(|_| http::Reply { status: 500, body: String::new() });
    // Routine reviews are so rare that none comes during the test.
    let flags = format!("--operator-health http://{down}/ --review-rate 0.001");
    let mount = Mount::new(&format!("{a},{b}"), NO_PORT);
    let sidecar = mount.probe(&account, &format!("serve {flags}")).sidecar();
    sidecar.until("the operator to be down", |status| status.errors() == ["Denied", "OperatorDown"]);
    sidecar.until("the reviews to be over", |status| status["oldestReviewAgeSeconds"].as_u64() > Some(3));

    // The last blocker goes when `a` leaves the config, and by then the answer for `b` is old.
    account.revoke(&b);
    mount.set(&b, NO_PORT);
    until_blocked_by(&sidecar, &format!("add a binding in {b}"));
    assert!(!sidecar.logs().contains("failing /livez"), "{}", sidecar.logs());
}

#[test]
fn a_sidecar_that_starts_with_the_config_unreadable_stays_up_and_waits_for_it() {
    let (account, namespace) = bound_tenant();
    let mount = Mount(ConfigVolume::empty());
    let sidecar = mount.probe(&account, "serve").sidecar();
    let status = sidecar.until_unready("ConfigUnreadable");
    assert_eq!((&status["restart"]["safe"], &status["live"]), (&json!(false), &json!(true)));
    sidecar.assert_status("/startupz", 500);

    mount.set(&namespace, NO_PORT);
    assert_eq!(sidecar.until_watching(6).list("findings"), &[] as &[Value]);
    assert!(sidecar.logs().contains("ConfigUnreadable"));
}

#[test]
fn a_closed_port_earns_a_restart_only_if_the_operator_is_known_to_use_it() {
    let (account, namespace) = bound_tenant();
    let (running, closed) = (http::serve(|_| http::Reply { status: 200, body: "OK".into() }), Port::reserve());
    let serve = |mount: &Mount| mount.probe(&account, "serve --start-timeout 1s").sidecar();

    let unchanged = Mount::new(&namespace, &port_setting(closed.address));
    let changed = Mount::new(&namespace, &port_setting(running));
    until_livez_fails(&serve(&unchanged));

    // The operator goes on listening where it did, and this sidecar never saw that config.
    changed.set(&namespace, &port_setting(closed.address));
    let sidecar = serve(&changed);
    sidecar.until_unready("OperatorDown");
    let status = until_safe(&sidecar);
    assert_eq!(status["live"], true);
    assert!(status.finding("OperatorDown")["fix"].as_str().unwrap().contains("another port"), "{status}");
}

#[test]
fn a_starting_operator_makes_the_pod_unready_and_is_no_finding() {
    let (account, namespace) = bound_tenant();
    let closed = Port::reserve();
    let sidecar = Mount::new(&namespace, &port_setting(closed.address)).probe(&account, "serve").sidecar();
    sidecar.until("the first pass", |status| status["started"] == true);
    // By this many reviews, the port has been found closed far more often than a working operator's may be.
    let reviews = || account.requests().iter().filter(|request| request.is_review()).count();
    let before = reviews();
    eventually("more reviews", || require(reviews(), |count| *count > before + 50));

    assert!(sidecar.assert_status("/readyz", 500).body.contains("[-]operator failed: Starting"));
    sidecar.assert_status("/livez", 200);
    assert_eq!(sidecar.statusz().list("findings"), &[] as &[Value]);
}

#[test]
fn an_unreadable_object_is_named_even_outside_the_selector() {
    let (account, namespace) = bound_tenant();
    let mount = Mount::new(&namespace, &format!("{NO_PORT}\nkubernetes.operator.label.selector: shard=a"));
    let sidecar = mount.probe(&account, "serve --workloads").sidecar();
    let check = || mount.probe(&account, "check-rbac").report(0)["restart"].clone();
    until_safe(&sidecar);
    assert_eq!(check()["safe"], true);

    let object = |kind, spec| {
        let metadata = json!({"namespace": namespace, "name": "odd"});
        [json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})]
    };
    let spec = json!({"flinkConfiguration": "password: hunter2"});
    // The operator reads blue/green deployments only through its selector.
    Cluster::shared().apply(&object("FlinkBlueGreenDeployment", json!({"template": {"spec": spec}})));
    assert_eq!(check()["safe"], true);

    let deployment = object("FlinkDeployment", spec);
    Cluster::shared().apply(&deployment);
    let named = format!("flinkdeployments.flink.apache.org {namespace}/odd");
    let status = until_blocked_by(&sidecar, &named);
    assert!(
        !status.to_string().contains("hunter2") && !status["restart"].to_string().contains("bluegreen"),
        "{status}"
    );
    assert_eq!((&status["ready"], &status["workloads"]["items"]), (&json!(true), &json!([])));
    assert!(check()["blockers"].to_string().contains(&named));

    Cluster::shared().delete(&deployment);
    until_safe(&sidecar);
}

#[test]
fn lease_verbs_that_are_split_over_two_rules_stop_only_the_oldest_operators() {
    let (account, namespace) = bound_tenant();
    let leases = |verbs| format!("{verbs}:leases.coordination.k8s.io");
    account.grant(&account.namespace, &[flink::OWN_NAMESPACE_RULES[0], &leases("create"), &leases("get,update,patch")]);
    let election =
        "kubernetes.operator.leader-election.enabled: true\nkubernetes.operator.leader-election.lease-name: lock";
    let mount = Mount::new(&namespace, election);
    let check = |flags: &str| mount.probe(&account, &format!("check-rbac {flags}"));
    let outcome =
        |report: Report| (report.errors().join(","), report.warnings().join(","), report["restart"]["safe"] == true);

    assert_eq!(outcome(check("--operator-version 1.10").report(0)), (String::new(), String::new(), true));
    assert_eq!(outcome(check("").report(0)), (String::new(), "RuleSplit".into(), false));
    assert_eq!(outcome(check("--operator-version 1.9").report(1)), ("RuleSplit".into(), String::new(), false));
    let fix = check("--operator-version 1.9 --fix").run().exits(1);
    assert!(!fix.stderr.contains("no grant fixes"), "{fix}");
    Cluster::shared().apply_yaml(&fix.stdout);
    assert_eq!(outcome(check("--operator-version 1.9").report(0)), (String::new(), String::new(), true));

    let fresh = Cluster::shared().account();
    Cluster::shared().apply_yaml(&mount.probe(&fresh, "gen-rbac --service-account operator").run().exits(0).stdout);
    let generated = mount.probe(&fresh, "check-rbac --operator-version 1.8").report(0);
    assert_eq!(outcome(generated), (String::new(), String::new(), true));
}

#[test]
fn what_only_a_webhook_grants_is_asked_again_before_a_restart() {
    let allow_in = |namespace: &'static str| {
        move |question: &Question| match &*question.resource {
            "pods" if question.namespace == namespace => Decision::Allow,
            _ => Decision::NoOpinion,
        }
    };
    let authorizer = Authorizer::start(allow_in("b"));
    let cluster = Cluster::start_with(Options { authorizer: Some(&authorizer), ..Options::default() });
    cluster.create_namespace("b");
    let mount = Mount::new("a,b", NO_PORT);
    let sidecar = mount.probe(&cluster.account(), "serve --require list:pods --review-rate 0.001").sidecar();
    until_blocked_by(&sidecar, "add a binding in a");

    authorizer.set_policy(allow_in("neither"));
    mount.set("b", NO_PORT);
    until_blocked_by(&sidecar, "add a binding in b");
}
