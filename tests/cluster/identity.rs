//! Whose permissions are checked: kubeconfig, context and impersonation.

use serde_json::json;
use test_support::{Cluster, rbac, scratch};

use crate::tenant;

#[test]
fn as_checks_the_impersonated_account() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let command = format!("check-rbac -n {team} --require get,delete:pods --as {}", account.username());
    let report = Cluster::shared().admin().probe(&command).report(1);

    assert_eq!(report["identity"], account.username());
    assert_eq!(report.checks("denied"), [format!("{team} delete:pods")]);
}

#[test]
fn as_group_adds_the_grants_of_the_group() {
    let cluster = Cluster::shared();
    let team = cluster.namespace();
    let group = json!({"kind": "Group", "name": "readers"});
    cluster.apply(&rbac::grant(Some(&team), "readers", &rbac::rules(&["get:pods"]), &group));
    let command = format!("check-rbac -n {team} --require get:pods --as somebody");

    cluster.admin().probe(&command).report(1);
    cluster.admin().probe(&command).flag("--as-group", "readers").report(0);
}

#[test]
fn as_names_the_operators_own_namespace() {
    let (account, team) = tenant();
    let config = scratch::file("profile.yaml", "requirements: [{verbs: [get], resources: [pods], scope: own}]");
    let probe = Cluster::shared().admin().probe(&format!("check-rbac -n {team} --as {}", account.username()));
    let report = probe.flag("--config", config).report(1);
    assert_eq!(report.checks("denied"), [format!("{} get:pods", account.namespace)]);
}

#[test]
fn refused_impersonation_is_no_verdict_on_the_account() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let outcome = account.probe(&format!("check-rbac -n {team} --require get:pods --as somebody")).run().exits(3);
    assert!(outcome.to_string().contains("impersonate"), "{outcome}");
}

#[test]
fn the_kubeconfig_flag_beats_the_variable() {
    let (account, team) = tenant();
    let probe = Cluster::shared().admin().probe(&format!("check-rbac -n {team} --require get:pods"));
    assert_eq!(probe.flag("--kubeconfig", &account.kubeconfig.path).report(1)["identity"], account.username());
}

#[test]
fn the_context_gives_the_default_namespace() {
    let (account, team) = tenant();
    let other = json!({"name": "other", "context": {"cluster": "test", "user": "test", "namespace": team}});
    let kubeconfig = account.kubeconfig.edited(|config| config["contexts"].as_array_mut().unwrap().push(other));

    assert_eq!(kubeconfig.probe("check-rbac --require get:pods").report(1).checked_namespaces(), [&account.namespace]);
    assert_eq!(
        kubeconfig.probe("check-rbac --require get:pods --context other").report(1).checked_namespaces(),
        [team]
    );
}
