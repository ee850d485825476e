//! `probe serve` while permissions come and go.

use serde_json::json;
use test_support::{Account, Cluster, Sidecar, flink};

use crate::{NONE, tenant};

/// The kinds that the Flink profile watches in each namespace.
const FLINK_WATCHES: usize = 6;

#[test]
fn with_no_binding_it_starts_only_once_one_is_added() {
    let (account, team) = tenant();
    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    let status = sidecar.until_unready("[-]rbac failed: Denied");
    assert_eq!(status.errors(), ["Denied"]);
    assert_eq!(status.watches("waiting"), 1);
    sidecar.assert_status("/startupz", 500);
    sidecar.assert_status("/livez", 200);

    account.grant(&team, &["list,watch:pods"]);
    assert_eq!(sidecar.until_watching(1)["findings"], json!([]));
    sidecar.assert_status("/startupz", 200);
}

#[test]
fn a_binding_revoked_under_open_watches_fails_readiness_until_it_is_restored() {
    let (account, team) = tenant();
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    account.grant(&team, flink::OPERATOR_RULES);
    let sidecar = account.probe(&format!("serve -n {team}")).sidecar();
    sidecar.until_watching(FLINK_WATCHES);

    account.revoke(&team);
    assert_eq!(sidecar.until_unready("Denied").errors(), ["Denied"], "one cause gives one finding");
    sidecar.assert_status("/livez", 200);
    sidecar.assert_status("/startupz", 200);

    account.grant(&team, flink::OPERATOR_RULES);
    assert_eq!(sidecar.until_watching(FLINK_WATCHES).errors(), NONE);
}

#[test]
fn a_restart_is_safe_only_while_the_watches_could_be_opened_again() {
    let (account, team) = tenant();
    let sidecar = deployment_sidecar(&account, &team);
    assert_eq!(sidecar.statusz()["restart"], json!({"safe": true, "blockers": []}));

    account.revoke(&team);
    let restart = &sidecar.until_unready("Denied")["restart"];
    assert_eq!(restart["safe"], false);
    assert!(restart["blockers"].to_string().contains(&team), "{restart}");
}

fn deployment_sidecar(account: &Account, team: &str) -> Sidecar {
    account.grant(team, &["list,watch,create:deployments.apps", "update:deployments.apps/status"]);
    let requirements = "--watch deployments.apps --require create:deployments.apps --require update:deploy/status";
    let sidecar = account.probe(&format!("serve -n {team} {requirements}")).sidecar();
    sidecar.until_watching(1);
    sidecar
}

#[test]
fn losing_only_a_write_verb_fails_readiness() {
    let (account, team) = tenant();
    let sidecar = deployment_sidecar(&account, &team);
    account.grant(&team, &["list,watch:deployments.apps", "update:deployments.apps/status"]);

    assert_eq!(sidecar.until_unready("Denied").watches("open"), 1);
    let body = sidecar.get("/readyz").body;
    assert!(body.contains("create") && body.contains(&team) && !body.contains("deployments.apps/status"), "{body}");
}

#[test]
fn losing_only_a_subresource_fails_readiness() {
    let (account, team) = tenant();
    let sidecar = deployment_sidecar(&account, &team);
    account.grant(&team, &["*:deployments.apps"]);

    sidecar.until_unready("Denied");
    let body = sidecar.get("/readyz").body;
    assert!(body.contains("deployments.apps/status"), "{body}");
}

#[test]
fn a_deleted_role_fails_readiness_although_its_binding_stays() {
    let (account, team) = tenant();
    let sidecar = deployment_sidecar(&account, &team);
    let [role, _] = account.manifests(Some(&team), &[]);
    Cluster::shared().delete(&[role]);
    assert_eq!(sidecar.until_unready("Denied").errors(), ["Denied"]);
}

#[test]
fn a_cluster_wide_grant_is_seen_to_go_and_return() {
    let rules = ["list,watch:services", "list:nodes"];
    let account = Cluster::shared().account();
    account.grant_everywhere(&rules);
    let sidecar = account.probe("serve -A --watch services --require list:nodes").sidecar();
    sidecar.until_watching(1);

    for kept in rules {
        account.grant_everywhere(&[kept]);
        assert_eq!(sidecar.until_unready("Denied").finding("Denied")["namespaces"], json!([]));
        account.grant_everywhere(&rules);
        sidecar.until_watching(1);
    }
}
