//! Namespaces that are missing, Terminating or partly healthy.

use serde_json::json;
use test_support::{Cluster, scratch};

use crate::tenant;

#[test]
fn a_mistyped_namespace_is_missing_although_a_cluster_role_allows_it() {
    // The first account can only tell by a dry-run create, the second by reading the namespace.
    for rules in [&["create:configmaps"][..], &["create:configmaps", "get:namespaces"]] {
        let (account, team) = tenant();
        account.grant_everywhere(rules);
        let report = account.probe(&format!("check-rbac -n {team},taem --require create:configmaps")).report(1);

        assert_eq!(report.errors(), ["NamespaceMissing"]);
        assert_eq!(report.finding("NamespaceMissing")["namespaces"], json!(["taem"]));
        assert_eq!(Cluster::shared().get(&format!("/api/v1/namespaces/{team}/configmaps"))["items"], json!([]));
    }
}

#[test]
fn without_cluster_wide_grants_a_denial_says_that_the_namespace_may_not_exist() {
    let (account, _) = tenant();
    let report = account.probe("check-rbac -n taem --require get:pods").report(1);
    assert!(report.finding("Denied").to_string().contains("exist"), "{report}");
}

#[test]
fn the_sidecar_turns_ready_when_a_missing_namespace_is_created() {
    let account = Cluster::shared().account();
    let team = scratch::unique("late");
    account.grant_everywhere(&["create,list,watch:configmaps"]);
    let sidecar = account.probe(&format!("serve -n {team} --require create:configmaps --watch configmaps")).sidecar();
    sidecar.until_unready("[-]namespaces failed: NamespaceMissing");
    sidecar.assert_status("/startupz", 500);
    sidecar.assert_status("/livez", 200);

    Cluster::shared().create_namespace(&team);
    sidecar.until_watching(1);
}

#[test]
fn a_terminating_namespace_is_a_warning() {
    for rules in [&["create:configmaps"][..], &["create:configmaps", "get:namespaces"]] {
        let (account, team) = tenant();
        account.grant_everywhere(rules);
        Cluster::shared().terminate_namespace(&team);
        let arguments = format!("-n {team} --require create:configmaps");

        let sidecar = account.probe(&format!("serve {arguments}")).sidecar();
        sidecar.until("a warning", |status| status["ready"] == true && status.warnings() == ["NamespaceTerminating"]);
        assert_eq!(account.probe(&format!("check-rbac {arguments}")).report(0).warnings(), ["NamespaceTerminating"]);
    }
}

#[test]
fn the_policy_says_whether_one_working_namespace_is_enough() {
    let (account, good) = tenant();
    let bad = Cluster::shared().namespace();
    account.grant(&good, &["list,watch:pods"]);
    let serve = |policy| account.probe(&format!("serve -n {good},{bad} --watch pods {policy}")).sidecar();
    let (all, any) = (serve(""), serve("--namespace-policy any"));

    all.until("one bad namespace", |status| status["rollup"] == "PartiallyHealthy" && status.errors() == ["Denied"]);
    all.assert_status("/readyz", 500);
    assert_eq!(any.until_watching(1)["rollup"], "PartiallyHealthy");

    account.revoke(&good);
    let status = any.until_unready("Denied");
    assert_eq!(status["rollup"], "Unhealthy");
    assert_eq!(status.finding("Denied")["namespaces"], json!([good, bad]));
}
