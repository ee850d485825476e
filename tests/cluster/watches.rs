//! The watches of `probe serve`.

use serde_json::json;
use test_support::{Cluster, crd, scratch};

use crate::tenant;

#[test]
fn a_crd_is_followed_from_absent_to_installed_to_deleted_and_back() {
    let cluster = Cluster::shared();
    let (account, team) = tenant();
    let group = format!("{}.example.com", scratch::unique("group"));
    let widgets = [crd(&group, "v1", "Widget", &[])];
    account.grant(&team, &[&format!("list,watch:widgets.{group}")]);
    let sidecar = account.probe(&format!("serve -n {team} --watch widgets.{group}")).sidecar();

    for _ in 0..2 {
        sidecar.until_unready("ResourceNotServed");
        sidecar
            .until("one finding", |status| status.errors() == ["ResourceNotServed"] && status.watches("waiting") == 1);
        sidecar.assert_status("/livez", 200);
        cluster.apply(&widgets);
        sidecar.until_watching(1);
        cluster.delete(&widgets);
    }
}

#[test]
fn an_event_is_a_sign_of_life_and_its_content_stays_private() {
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:configmaps"]);
    let sidecar = account.probe(&format!("serve -n {team} --watch cm")).sidecar();
    let before = sidecar.until_watching(1)["watches"][0].clone();
    assert_eq!((&before["resource"], &before["namespace"]), (&json!("configmaps"), &json!(team)));

    // Timestamps may be whole seconds, so keep writing until the time moves.
    let status = sidecar.until("a newer sign of life", |status| {
        let metadata = json!({"namespace": team, "name": "x", "annotations": {"note": scratch::unique("private")}});
        Cluster::shared().apply(&[json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})]);
        status["watches"][0]["lastSignOfLife"] != before["lastSignOfLife"]
    });
    assert!(!format!("{status}{}", sidecar.logs()).contains("private"));
}

#[test]
fn a_label_selector_reaches_the_api_server() {
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:pods"]);
    let config = scratch::file("profile.yaml", "watches: [{resource: pods, labelSelector: app=flink}]");
    account.probe(&format!("serve -n {team}")).flag("--config", config).sidecar().until_watching(1);

    let watch = account.requests().into_iter().find(|event| event.verb == "watch").unwrap();
    assert!(watch.uri.contains("labelSelector=app%3Dflink"), "{watch:?}");
}

#[test]
fn six_hundred_watches_open_and_reviews_still_get_through() {
    let cluster = Cluster::shared();
    let account = cluster.account();
    let kinds =
        ["pods", "services", "configmaps", "deployments.apps", "jobs.batch", "flinkdeployments.flink.apache.org"];
    let teams: Vec<_> = (0..100).map(|_| cluster.namespace()).collect();
    let grants = teams.iter().flat_map(|team| account.manifests(Some(team), &["list,watch:*.*"]));
    cluster.apply(&grants.collect::<Vec<_>>());
    let command = format!("serve -n {} --grace 1m --watch {}", teams.join(","), kinds.join(" --watch "));
    let sidecar = account.probe(&command).sidecar();
    sidecar.until_watching(600);

    account.revoke(&teams[57]);
    assert_eq!(sidecar.until_unready("Denied").finding("Denied")["namespaces"], json!([teams[57]]));
}
