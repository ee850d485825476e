//! When the sidecar cannot tell, it says so and never speaks of a denial.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use serde_json::json;
use test_support::{Account, Cluster, Report, Sidecar, eventually_within, require};

use crate::{NONE, tenant};

/// Waits for a status, and holds the sidecar to its promises at every look on the way.
#[track_caller]
fn until_alive_and(sidecar: &Sidecar, what: &str, condition: impl Fn(&Report) -> bool) -> Report {
    // The client may keep a token for a minute.
    eventually_within(Duration::from_mins(2), what, || {
        sidecar.assert_status("/livez", 200);
        let status = sidecar.statusz();
        let said = format!("{status}\n{}\n{}", sidecar.get("/readyz?verbose"), sidecar.logs());
        assert!(!said.to_lowercase().contains("denied"), "{said}");
        require(status, &condition)
    })
}

#[test]
fn an_api_server_restart_fails_readiness_after_the_grace_and_quiet_watches_recover() {
    let cluster = Cluster::start();
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["list,watch:pods"]);
    let serve = |grace| account.probe(&format!("serve -n {team} --watch pods --grace {grace}")).sidecar();
    let (strict, patient) = (serve("1s"), serve("1h"));
    strict.until_watching(1);
    patient.until_watching(1);

    cluster.stop_api_server();
    let status = until_alive_and(&strict, "an error", |status| {
        status["ready"] == false && status.errors() == ["Unreachable"] && status.watches("failing") == 1
    });
    assert!(status["watches"][0]["failingSince"].is_string() && status["watches"][0]["lastError"].is_string());
    strict.assert_status("/startupz", 200);
    until_alive_and(&patient, "a warning", |status| status.warnings().contains(&"Unreachable"));
    patient.assert_status("/readyz", 200);

    // A starting API server refuses everyone until it has read the roles, so watch all the way through.
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.start_api_server());
        for sidecar in [&strict, &patient] {
            let status = until_alive_and(sidecar, "recovery", |status| {
                status["ready"] == true && status.watches("open") == 1 && status.list("findings").is_empty()
            });
            assert_eq!(status["watches"][0]["failingSince"], json!(null));
        }
    });
}

#[test]
fn with_the_api_server_down_the_port_opens_and_check_rbac_exits_3() {
    let cluster = Cluster::start();
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["list,watch:pods"]);
    cluster.stop_api_server();

    let report = account.probe(&format!("check-rbac -n {team} --watch pods")).report(3);
    assert_eq!(report.errors(), ["Unreachable"]);
    assert_eq!(report.checks("denied"), NONE);

    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    sidecar.assert_status("/readyz", 500);
    sidecar.assert_status("/startupz", 500);
    until_alive_and(&sidecar, "an error", |status| status.errors() == ["Unreachable"]);

    cluster.start_api_server();
    assert_eq!(sidecar.until_watching(1)["identity"], account.username());
}

#[test]
fn a_server_that_never_answers_is_unreachable() {
    let (account, team) = tenant();
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let kubeconfig = account.kubeconfig.via(silent.local_addr().unwrap());
    let arguments = format!("-n {team} --watch pods --request-timeout 300ms");

    let sidecar = kubeconfig.probe(&format!("serve {arguments}")).sidecar();
    assert_eq!(kubeconfig.probe(&format!("check-rbac {arguments}")).report(3).errors(), ["Unreachable"]);
    until_alive_and(&sidecar, "an error", |status| status.errors() == ["Unreachable"]);
}

#[test]
fn a_rejected_token_exits_3_and_is_never_printed() {
    let kubeconfig = Cluster::shared().kubeconfig("not-a-valid-token");
    let outcome = kubeconfig.probe("check-rbac -n default --require get:pods --output json").run().exits(3);
    assert_eq!(outcome.json().errors(), ["Unauthenticated"]);
    assert!(!outcome.to_string().contains(&kubeconfig.token()), "{outcome}");
}

#[test]
fn a_401_fails_readiness_until_the_token_file_is_rotated() {
    let cluster = Cluster::shared();
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:pods"]);
    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    sidecar.until_watching(1);

    // A token dies with its ServiceAccount, once the API server's ten-second cache lets go of it.
    let metadata = json!({"namespace": account.namespace, "name": account.name});
    cluster.delete(&[json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})]);
    let status = until_alive_and(&sidecar, "an error", |status| status.errors() == ["Unauthenticated"]);
    sidecar.assert_status("/readyz", 500);
    assert!(!format!("{status}{}", sidecar.logs()).contains(&account.kubeconfig.token()));

    let successor = Account::create(cluster, &account.namespace, &account.name);
    account.kubeconfig.rotate_token(&successor.kubeconfig.token());
    until_alive_and(&sidecar, "recovery", |status| status["ready"] == true && status.list("findings").is_empty());
}
