//! A watched namespace that is being deleted, and has lost the operator's RoleBinding first.

use std::process::Command;

use serde_json::json;
use test_support::{Account, documents, flink, helm, scratch};

use super::{Operator, PERMISSIONS, cluster_with_crds, doctor, job};
use crate::NONE;

const WAY_OUT: &str = "take team-b off the chart's watchNamespaces";

#[test]
fn doctor_gives_a_way_out_that_works_and_no_binding() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a", "team-b"]), cluster.admin());
    Account::create(&cluster, "team-b", "flink");
    let mut stuck = job("team-b", "flink");
    stuck["metadata"]["finalizers"] = json!(["flinkdeployments.flink.apache.org/finalizer"]);
    cluster.apply(std::slice::from_ref(&stuck));
    // From this binding alone, the account would conclude that the namespace exists.
    operator.account.grant("team-b", &["get:pods"]);
    cluster.terminate_namespace("team-b");
    cluster.delete(std::slice::from_ref(&stuck));
    let grants_nothing = || {
        let fix = admin.probe("doctor --fix").run().exits(1);
        assert!(documents(&fix.stdout).is_empty() && fix.stderr.contains("being deleted"), "{fix}");
    };
    grants_nothing();
    operator.account.revoke("team-b");
    grants_nothing();

    let report = doctor(&admin, "", 1).says(PERMISSIONS).says(&format!("not safe: first {WAY_OUT}."));
    let report = report.omits("add a binding").omits("restore the RoleBinding").omits("--fix");
    let command = report.text.split_once("clean-up: `").unwrap().1.split('`').next().unwrap();
    let mut shell = Command::new("sh");
    shell.env_clear().env("PATH", helm::path_with_tools()).env("HOME", scratch::dir()).env("KUBECONFIG", &admin.path);
    helm::run(shell.args(["-c", command])).exits(0);
    assert_eq!(cluster.try_get(&cluster.path_of(&stuck)).unwrap_err().status, 404);
    operator.watch("team-a");
    doctor(&admin, "", 0).only("warning", &NONE).safe(&[Some(true)]);
}

#[test]
fn check_rbac_and_the_sidecar_say_as_much_as_they_can_tell() {
    let cluster = cluster_with_crds();
    let account = Operator::install(&cluster, "flink", &["team-a", "team-b"]).account;
    let flags = "-n team-a,team-b --operator-version 1.15 --operator-namespace flink";
    let sidecar = account.probe(&format!("serve {flags}")).sidecar();
    cluster.terminate_namespace("team-b");
    sidecar.until("a warning", |status| status.warnings() == ["NamespaceTerminating"]);
    account.revoke("team-b");

    // The sidecar remembers what it saw, and a caller with `--as` can look for itself.
    let as_operator = format!("check-rbac {flags} --as {}", account.username());
    sidecar.until_unready("Denied");
    let remembered =
        sidecar.until("a later look", |status| status.finding("Denied")["fix"].to_string().contains("no longer look"));
    for report in [remembered, cluster.admin().probe(&as_operator).report(1)] {
        assert!(report.finding("Denied")["fix"].as_str().unwrap().starts_with(WAY_OUT), "{report}");
        assert_eq!(report["restart"]["blockers"], json!([WAY_OUT]));
    }
    assert_eq!(cluster.admin().probe(&format!("{as_operator} --fix")).run().exits(1).stdout, "");

    // The account alone cannot tell any more.
    let blind = account.probe(&format!("check-rbac {flags}")).report(1);
    assert!(
        blind.finding("Denied")["fix"].to_string().contains(&format!("If it is Terminating, {WAY_OUT}")),
        "{blind}"
    );
    let only_tenant =
        account.probe("check-rbac -n team-b --operator-version 1.15 --operator-namespace flink").report(1);
    assert!(only_tenant.finding("Denied")["fix"].to_string().contains("an empty list"), "{only_tenant}");

    // The namespace comes back under the same name.
    let mut namespace = cluster.get("/api/v1/namespaces/team-b");
    namespace["spec"] = json!({"finalizers": []});
    assert_eq!(cluster.send("PUT", "/api/v1/namespaces/team-b/finalize", "application/json", &namespace).status, 200);
    cluster.create_namespace("team-b");
    account.grant("team-b", flink::OPERATOR_RULES);
    sidecar.until("no finding", |status| status.list("findings").is_empty());
}
