//! What the operator looks for only at start, and so needs a restart to notice.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use test_support::{Cluster, Port, Report, Sidecar, flink};

use crate::{
    NONE,
    operator_config::{Mount, NO_PORT},
    tenant,
};

/// The operator's health port, which closes when this is dropped.
struct HealthPort {
    is_open: Arc<AtomicBool>,
    server: Option<JoinHandle<()>>,
}

impl HealthPort {
    fn open(port: &Port) -> Self {
        let listener = TcpListener::bind(port.address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let is_open = Arc::new(AtomicBool::new(true));
        let keeps_serving = Arc::clone(&is_open);
        let server = thread::spawn(move || {
            while keeps_serving.load(Ordering::Relaxed) {
                if let Ok((mut stream, _)) = listener.accept() {
                    let _ = stream.read(&mut [0; 1024]);
                    let _ = stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
                }
                thread::sleep(Duration::from_millis(10));
            }
        });
        Self { is_open, server: Some(server) }
    }
}

impl Drop for HealthPort {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::Relaxed);
        self.server.take().unwrap().join().unwrap();
    }
}

fn until_drift_advises(sidecar: &Sidecar, advice: &str) -> Report {
    sidecar.until(advice, |status| {
        let advises = |finding: &serde_json::Value| {
            finding["reason"] == "ConfigDrift" && finding["fix"].as_str().unwrap().starts_with(advice)
        };
        status.list("findings").iter().any(advises)
    })
}

#[test]
fn a_late_grant_for_snapshots_is_a_warning_until_the_operator_restarts() {
    let (account, namespace) = tenant();
    account.grant(&namespace, flink::OPERATOR_RULES);
    let port = Port::reserve();
    let running = HealthPort::open(&port);
    let mount = Mount::new(&namespace, &format!("kubernetes.operator.health.probe.port: {}", port.address.port()));
    let sidecar = mount.probe(&account, "serve --operator-version 1.15").sidecar();
    let check = || mount.probe(&account, "check-rbac --operator-version 1.15");
    for report in [sidecar.until_ready(), check().report(0)] {
        assert!(report.finding("Denied")["fix"].to_string().contains("needs a restart"), "{report}");
    }
    let fix = mount.probe(&account, "check-rbac --operator-version 1.15 --fix").run().exits(0);
    assert!(fix.stderr.contains("needs a restart"), "{fix}");

    Cluster::shared().apply_yaml(&fix.stdout);
    let status = until_drift_advises(&sidecar, "restart");
    assert_eq!((status.errors(), status.warnings()), (vec![], vec!["ConfigDrift"]));
    assert!(status.finding("ConfigDrift").to_string().contains("ignores FlinkStateSnapshots"), "{status}");

    account.revoke(&namespace);
    until_drift_advises(&sidecar, "first add a binding");
    account.grant(&namespace, flink::OPERATOR_RULES);
    until_drift_advises(&sidecar, "restart");

    drop(running);
    sidecar.until("the port to close", |status| status["operator"]["port"] != "up");
    let _restarted = HealthPort::open(&port);
    sidecar.until_ready();
    let status = sidecar.until("a safe restart", |status| status["restart"]["safe"] == true);
    assert_eq!(status.warnings(), NONE);
}

#[test]
fn so_is_a_late_crd_unless_snapshots_are_switched_off() {
    let cluster = Cluster::start();
    let [deployments, session_jobs, snapshots, blue_green] = flink::crds();
    cluster.apply(&[deployments, session_jobs, blue_green]);
    let (account, namespace) = (cluster.account(), cluster.namespace());
    account.grant(&namespace, flink::OPERATOR_RULES);
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    let mounts = [true, false]
        .map(|on| Mount::new(&namespace, &format!("{NO_PORT}\nkubernetes.operator.snapshot.resource.enabled: {on}")));
    let [wanted, unwanted] = mounts.each_ref().map(|mount| mount.probe(&account, "serve").sidecar());
    let status = wanted.until_watching(5);
    assert!(status.finding("ResourceNotServed")["fix"].to_string().contains("needs a restart"), "{status}");
    unwanted.until_watching(5);

    cluster.apply(&[snapshots]);
    until_drift_advises(&wanted, "restart");
    assert_eq!(unwanted.until_watching(6).warnings(), NONE);
}

#[test]
fn a_permission_that_was_there_at_start_needs_no_restart_when_it_comes_back() {
    let (account, namespace) = crate::operator_config::bound_tenant();
    let mount = Mount::new(&namespace, NO_PORT);
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until_watching(6);
    account.revoke(&account.namespace);
    sidecar.until("a denial", |status| status.warnings() == ["Denied"]);
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    sidecar.until("no finding", |status| status.list("findings").is_empty());
}
