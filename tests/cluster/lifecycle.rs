//! The sidecar as a process: its port, its logs and its end.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use serde_json::Value;
use test_support::{eventually, http, require};

use crate::tenant;

#[test]
fn a_signal_ends_it_cleanly_with_watches_and_a_client_connected() {
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:pods"]);
    for signal in ["TERM", "INT"] {
        let mut sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
        sidecar.until_watching(1);
        let _client = TcpStream::connect(sidecar.address()).unwrap();
        sidecar.process.signal(signal);
        sidecar.process.wait().exits(0);
    }
}

#[test]
fn neither_the_port_nor_sigterm_waits_for_the_api_server() {
    let (account, team) = tenant();
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let kubeconfig = account.kubeconfig.via(silent.local_addr().unwrap());
    let mut sidecar = kubeconfig.probe(&format!("serve -n {team} --request-timeout 1h")).sidecar();
    sidecar.assert_status("/livez", 200);
    sidecar.assert_status("/readyz", 500);

    sidecar.process.signal("TERM");
    sidecar.process.wait().exits(0);
}

#[test]
fn the_log_names_the_port_that_it_picked() {
    let (account, team) = tenant();
    let process = account.probe(&format!("serve -n {team} --listen 127.0.0.1:0")).spawn();
    let address = eventually("the address in the log", || {
        let log = process.stderr();
        let line = log.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'));
        let words = line.unwrap_or_default().split([' ', '=', '"', '\n']);
        words.into_iter().find_map(|word| word.parse().ok()).ok_or(log.clone())
    });
    assert_eq!(http::get(address, "/livez").unwrap().status, 200);
}

#[test]
fn json_logs_record_changes_and_not_ticks() {
    let (account, team) = tenant();
    let sidecar = account.probe(&format!("serve -n {team} --require get:pods --log-format json")).sidecar();
    sidecar.until_logged("Denied");
    let let_passes_go_by = || {
        let before = account.requests().len();
        eventually("more passes", || require(account.requests().len(), |now| *now >= before + 6));
    };
    let_passes_go_by();
    let logs = sidecar.logs();
    let_passes_go_by();

    assert_eq!(sidecar.logs(), logs);
    assert!(logs.lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object())), "{logs}");
    assert_eq!(sidecar.process.stdout(), "");
}
