//! `probe status`, for a person and as an exec probe.

use serde_json::json;
use test_support::{Cluster, Outcome, Port, Probe, Sidecar, flink, http, scratch};

use crate::{NONE, tenant};

/// An Event's note holds 1,024 bytes, which include the kubelet's "Readiness probe failed: ".
const EVENT: usize = 1000;

fn status(sidecar: &Sidecar, flags: &str) -> Outcome {
    Probe::new(&format!("status --address {} {flags}", sidecar.address())).run()
}

#[test]
fn it_follows_a_binding_that_goes_and_comes_back() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["get,list:pods"]);
    let sidecar = account.probe(&format!("serve -n {namespace} --require get,list:pods")).sidecar();
    sidecar.until_watching(0);
    assert!(status(&sidecar, "").exits(0).stdout.starts_with("Ready: FullyHealthy"));
    assert_eq!(status(&sidecar, "-o json").exits(0).json().errors(), NONE);
    assert_eq!(status(&sidecar, "--probe readyz").exits(0).stdout, "ok\n");

    account.revoke(&namespace);
    sidecar.until_unready("Denied");
    let report = status(&sidecar, "-o json").exits(1).json();
    assert_eq!(report.finding("Denied")["namespaces"], json!([namespace]));
    let text = status(&sidecar, "").exits(1).stdout;
    for words in ["Not ready", &account.username(), report.finding("Denied")["fix"].as_str().unwrap(), "since 20"] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
    status(&sidecar, "--probe readyz").exits(1);
    status(&sidecar, "--probe startupz").exits(0);
    status(&sidecar, "--probe livez").exits(0);

    account.grant(&namespace, &["get,list:pods"]);
    sidecar.until_ready();
    status(&sidecar, "").exits(0);
}

#[test]
fn an_event_names_the_account_the_namespace_and_the_verbs_and_stays_the_same() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["get:pods"]);
    let start = || account.probe(&format!("serve -n {namespace} --require get,list,delete:pods")).sidecar();
    let event = |sidecar: &Sidecar, probe: &str| {
        sidecar.until_unready("Denied");
        status(sidecar, &format!("--probe {probe}")).exits(1).stdout
    };
    let sidecar = start();
    let first = event(&sidecar, "readyz");
    let line = first.lines().next().unwrap();
    for words in ["Denied", &account.username(), &namespace, "list", "delete", "pods"] {
        assert!(line.contains(words), "no {words:?} in {line}");
    }
    assert!(!line.contains("get"), "{line}");

    let asked = |status: &test_support::Report| status["requests"]["answered"].as_u64().unwrap();
    let so_far = asked(&sidecar.statusz());
    sidecar.until("more passes", |status| asked(status) > so_far + 10);
    assert_eq!(event(&sidecar, "readyz"), first);
    assert_eq!(event(&start(), "startupz"), first);
}

#[test]
fn an_event_fits_however_much_is_wrong() {
    let account = Cluster::shared().account();
    let namespaces: Vec<_> = (0..20).map(|_| format!("{:x<63}", scratch::unique("long"))).collect();
    let sidecar = account.probe(&format!("serve -n {}", namespaces.join(","))).sidecar();
    sidecar.until("every denial", |status| {
        status.list("findings").iter().any(|finding| finding["namespaces"].as_array().unwrap().len() >= 20)
    });
    let event = status(&sidecar, "--probe readyz").exits(1).stdout;
    assert!(event.len() <= EVENT, "{} bytes: {event}", event.len());
    let line = event.lines().next().unwrap();
    assert!([&account.username(), &namespaces[0], "list"].iter().all(|words| line.contains(words)), "{line}");
}

#[test]
fn the_brief_status_has_the_findings_and_no_long_lists() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["list,watch:pods"]);
    let sidecar = account.probe(&format!("serve -n {namespace} --watch pods --require delete:pods")).sidecar();
    let full = sidecar.until_unready("Denied");
    assert_eq!((full.list("namespaces").len(), full.list("watches").len()), (1, 1));

    let brief = test_support::Report::parse(&sidecar.assert_status("/statusz?brief", 200).body).unwrap();
    assert_eq!(brief.errors(), ["Denied"]);
    assert_eq!((brief.list("namespaces").len(), brief.list("watches").len()), (0, 0));
}

#[test]
fn a_warning_is_shown_and_exits_0() {
    let (account, namespace) = tenant();
    account.grant(&namespace, flink::OPERATOR_RULES);
    let sidecar = account.probe(&format!("serve -n {namespace}")).sidecar();
    assert_eq!(sidecar.until_ready().warnings(), ["Denied"]);
    assert!(status(&sidecar, "").exits(0).stdout.contains("warning Denied"));
    assert_eq!(status(&sidecar, "--probe readyz").exits(0).stdout, "ok\n");
}

#[test]
fn a_sidecar_that_cannot_tell_exits_3() {
    let closed = Port::reserve();
    let kubeconfig = Cluster::shared().admin().via(closed.address);
    let sidecar = kubeconfig.probe("serve -n default --require get:pods").sidecar();
    sidecar.until("an error", |status| status.errors() == ["Unreachable"]);
    assert_eq!(status(&sidecar, "-o json").exits(3).json().errors(), ["Unreachable"]);
    assert!(status(&sidecar, "--probe readyz").exits(3).stdout.starts_with("Unreachable: cannot tell"));
}

#[test]
fn with_no_sidecar_there_it_exits_3_and_names_the_address() {
    let closed = Port::reserve();
    let stranger = http::serve(|_| http::Reply { status: 200, body: "{}".into() });
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, flags) in [
        (closed.address, ""),
        (closed.address, "--probe readyz"),
        (stranger, "-o json"),
        (silent.local_addr().unwrap(), "--timeout 100ms"),
    ] {
        let outcome = Probe::new(&format!("status --address {address} {flags}")).run().exits(3);
        assert!(outcome.stderr.contains(&format!("cannot ask the sidecar at {address}")), "{outcome}");
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn in_the_sidecars_container_it_needs_no_address() {
    let (account, namespace) = tenant();
    let sidecar = account.probe(&format!("serve -n {namespace} --require get:pods")).sidecar();
    sidecar.until_unready("Denied");
    Probe::new("status").env("PROBE_LISTEN", format!("0.0.0.0:{}", sidecar.address().port())).run().exits(1);
}

#[test]
fn bad_usage_exits_2() {
    let closed = Port::reserve();
    Probe::new("status --probe healthz").flag("--address", closed.address.to_string()).run().exits(2);
    Probe::new("status").flag("--address", "not an address").run().exits(2);
}
