//! The one-shot commands that concern permissions, and the size of the image.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use test_support::{Account, Probe};

use crate::measure::{Run, medians};
use crate::table::{Figure, row};
use crate::tenant_cluster::{TenantCluster, in_tenants, tenants};
use crate::{delay, peers};

pub fn size() {
    let compressed = |binary: &Path| {
        Figure::bytes(Run::new("gzip", "--stdout --no-name").file(binary).output().metadata().unwrap().len())
    };
    row("the image's one layer, by gzip", compressed(Probe::binary()))
        .optional_peer("the CSI livenessprobe binary", peers::on_path("livenessprobe").as_deref().map(compressed))
        .at_most(Figure::Mebibytes(4.0))
        .print();
}

fn check(account: &Account, count: usize) -> Run {
    Run::probe(&format!("check-rbac {}", in_tenants(count))).connected(&account.kubeconfig)
}

fn can_i(account: &Account) -> Run {
    let question = format!("auth can-i list flinkdeployments.flink.apache.org {}", in_tenants(1));
    Run::new(peers::kubectl(), &question).connected(&account.kubeconfig)
}

pub fn check_rbac() {
    const CAN_I: &str = "one `kubectl auth can-i`";
    let account = TenantCluster::shared().operator(1000);
    let [mut one, mut hundred, mut thousand] = [1, 100, 1000].map(|count| check(&account, count));
    let mut can_i = can_i(&account);
    let mut rakkess =
        peers::on_path("rakkess").map(|rakkess| Run::new(rakkess, &in_tenants(1)).connected(&account.kubeconfig));

    let runs = [&mut one, &mut hundred, &mut thousand, &mut can_i];
    let ([one, hundred, thousand, can_i], rakkess) = if let Some(rakkess) = &mut rakkess {
        let [one, hundred, thousand, can_i] = runs;
        let [times @ .., rakkess] = medians(11, [one, hundred, thousand, can_i, rakkess]);
        (times, Some(rakkess))
    } else {
        (medians(11, runs), None)
    };
    let row = |size, ours| {
        let row = row(format!("`check-rbac`, {size}"), ours).peer(CAN_I, can_i);
        row.optional_peer("rakkess, for each namespace", rakkess)
    };
    row("1 namespace", one).at_most_times(0.4, "`can-i`", can_i).print();
    row("100 namespaces", hundred).at_most_times(3.0, "`can-i`", can_i).print();
    row("1,000 namespaces", thousand).at_most_times(12.0, "100 namespaces", hundred).print();
}

pub fn round_trips() {
    const LATENCY: Duration = Duration::from_millis(50);
    let cluster = TenantCluster::shared();
    let account = cluster.operator(1);
    let [near, far] =
        [Duration::ZERO, LATENCY].map(|latency| account.kubeconfig.via(delay::proxy(cluster.address(), latency)));
    let count = |run: &dyn Fn() -> Run| {
        let [near, far] = medians(7, [&mut run().connected(&near), &mut run().connected(&far)]);
        Figure::Count(far.saturating_sub(near).div_duration_f64(LATENCY))
    };
    row("`check-rbac`, 1 namespace, round trips of 50 ms, handshakes included", count(&|| check(&account, 1)))
        .peer("one `kubectl auth can-i`", count(&|| can_i(&account)))
        .at_most(Figure::Count(8.0))
        .print();
}

pub fn others() {
    let cluster = TenantCluster::shared();
    let account = cluster.operator(1000);
    let report = |what: &str, mut run: Run| {
        let [time] = medians(3, [&mut run]);
        row(what, time).print();
    };

    let subject = format!("--operator-namespace {} --service-account {}", account.namespace, account.name);
    let mut generate = Run::probe(&format!("gen-rbac {} {subject}", in_tenants(1000)));
    let manifests = generate.output();
    report("`gen-rbac`, 1,000 namespaces", generate);
    // The manifests have it, and the chart does not.
    account.grant_everywhere(&["list:nodes"]);
    let from_manifests = Run::probe("check-rbac --rbac").file(&manifests).connected(&account.kubeconfig);
    report("`check-rbac --rbac` on those manifests", from_manifests);

    install_operator(cluster, &account, 100);
    report("`doctor`, an operator with 100 namespaces", Run::probe("doctor").connected(&cluster.admin()));

    // Once is enough: each denial is a request of its own.
    row("`check-rbac`, 500 namespaces, all denied", check(&cluster.operator(0), 500).exits(1).time()).print();
}

/// What `doctor` reads of an install. No controller runs, so the status is written too.
fn install_operator(cluster: &TenantCluster, account: &Account, count: usize) {
    let metadata = json!({"namespace": account.namespace, "name": "operator"});
    let config = format!("kubernetes.operator.watched.namespaces: {}\n", tenants(count).join(","));
    let labels = json!({"app": "operator"});
    let pod = json!({
        "serviceAccountName": account.name,
        "containers": [{
            "name": "operator",
            "image": "flink-kubernetes-operator:1.15.0",
            "env": [{"name": "FLINK_CONF_DIR", "value": "/conf"}],
            "volumeMounts": [{"name": "config", "mountPath": "/conf"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": "operator"}}],
    });
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"flink-conf.yaml": config}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    ];
    cluster.apply(&objects);
    let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    cluster.patch(&format!("{}/status", cluster.path_of(&objects[1])), &json!({"status": status}));
}
