//! How watches share HTTP/2 connections to a real API server, which allows 100 streams on each.

use serde_json::{Value, json};
use test_support::{Account, Cluster, Options, Proxy, Sidecar, eventually, require};

/// Kinds of which an empty object is valid.
const KINDS: [&str; 5] = ["configmaps", "endpoints", "limitranges", "resourcequotas", "serviceaccounts"];
const MAY_WATCH: &[&str] = &["list,watch:*"];

/// Watches [`KINDS`] in each namespace, through a proxy that counts the connections.
fn serve(account: &Account, proxy: &Proxy, teams: &[String]) -> Sidecar {
    let command = format!("serve -n {} --grace 1m --watch {}", teams.join(","), KINDS.join(" --watch "));
    let sidecar = account.kubeconfig.via(proxy.address).probe(&command).sidecar();
    sidecar.until_watching(teams.len() * KINDS.len());
    sidecar
}

/// Creates an object for each watch, and waits until each has had a new sign of life.
fn assert_all_deliver(cluster: &Cluster, sidecar: &Sidecar) {
    let before = sidecar.statusz();
    sidecar.until("an event on every watch", |status| {
        sidecar.assert_status("/readyz", 200);
        let pairs = status.list("watches").iter().zip(before.list("watches"));
        let silent: Vec<_> = pairs.filter(|(now, then)| now["lastSignOfLife"] == then["lastSignOfLife"]).collect();
        // Timestamps may be whole seconds, so keep writing until the time moves.
        for (watch, _) in &silent {
            let [namespace, resource] = ["namespace", "resource"].map(|key| watch[key].as_str().unwrap());
            let object = json!({"metadata": {"generateName": "event-"}});
            cluster.post(&format!("/api/v1/namespaces/{namespace}/{resource}"), &object);
        }
        silent.is_empty()
    });
    let status = sidecar.statusz();
    let failed: Vec<&Value> = status.list("watches").iter().filter(|watch| !watch["lastError"].is_null()).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}

#[test]
fn watches_share_connections_and_keep_them_when_the_token_changes() {
    let cluster = Cluster::shared();
    let account = cluster.account();
    let successor = Account::create(cluster, &account.namespace, "successor");
    let teams: Vec<_> = (0..30).map(|_| cluster.namespace()).collect();
    let grant = |account: &Account, teams: &[String]| {
        cluster.apply(&teams.iter().flat_map(|team| account.manifests(Some(team), MAY_WATCH)).collect::<Vec<_>>());
    };
    grant(&account, &teams);
    grant(&successor, &teams);
    let proxy = Proxy::to(cluster.address());
    let sidecar = serve(&account, &proxy, &teams);
    assert_all_deliver(cluster, &sidecar);
    assert_eq!(proxy.http2_connections(), 2, "for 150 watches");

    // Only a token of another account shows in the audit log as a new one.
    account.kubeconfig.rotate_token(&successor.kubeconfig.token());
    eventually("the new token to be used", || require(successor.requests().len(), |count| *count > 0));
    // A watch stops when its permission is lost, and starts anew when it is back.
    let renewed = &teams[..3];
    for team in renewed {
        successor.revoke(team);
    }
    sidecar.until("watches to stop", |status| status.watches("waiting") == renewed.len() * KINDS.len());
    grant(&successor, renewed);
    sidecar.until_watching(150);
    assert!(successor.requests().iter().any(|request| request.verb == "watch"));
    assert_all_deliver(cluster, &sidecar);
    assert_eq!(proxy.http2_connections(), 2);
    if cfg!(target_os = "linux") {
        // The connections of a burst of reviews stay for a while.
        eventually("few descriptors", || require(sidecar.process.descriptors(), |count| *count <= 30));
    }
}

#[test]
fn no_watch_fails_on_a_server_that_sends_goaways() {
    // The highest chance that it takes. All of 600 requests escape it once in 180,000 runs.
    let cluster = Cluster::start_with(Options { flags: &["--goaway-chance=0.02"], ..Options::default() });
    let account = cluster.account();
    account.grant_everywhere(MAY_WATCH);
    let teams: Vec<_> = (0..120).map(|_| cluster.namespace()).collect();
    let proxy = Proxy::to(cluster.address());
    let sidecar = serve(&account, &proxy, &teams);
    assert_all_deliver(&cluster, &sidecar);
    assert!(proxy.http2_connections() > 6, "no GOAWAY has cut a connection short");
    assert!(!sidecar.logs().contains("WARN"), "{}", sidecar.logs());
}
