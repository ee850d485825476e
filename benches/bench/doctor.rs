//! `probe doctor` on an install of the Flink operator.

use std::fs;

use serde_json::{Value, json};
use test_support::job::Job;
use test_support::{Account, Options, Probe};

use crate::measure::{Run, medians};
use crate::table::row;
use crate::tenant_cluster::{TenantCluster, in_tenants, tenant, tenants};
use crate::{delay, objects, peers};

pub fn small_install() {
    let cluster = TenantCluster::start(Options::default());
    install_flink(&cluster, 2);
    grant_to_jobs(&cluster, 2);
    for number in 0..2 {
        Job::running(&cluster, &tenant(number), "orders");
    }
    let admin = cluster.admin();
    row("`doctor`, 2 namespaces, 2 jobs", Run::probe("doctor").connected(&admin).median()).print();
    let round_trips = delay::round_trips(&cluster, &admin, 3, || Run::probe("doctor"));
    row("`doctor`, the same, round trips of 50 ms, handshakes included", round_trips).print();
}

pub fn large_install() {
    const WHAT: &str = "`doctor`, 100 namespaces, 10,000 jobs";
    const PEER: &str = "`kubectl get`";
    let cluster = TenantCluster::shared();
    cluster.grow_resources(10_000);
    cluster.touch_resources();
    install_flink(cluster, objects::NAMESPACES);
    let doctor = || Run::with_peak_memory(Probe::binary(), "doctor").connected(&cluster.admin());
    let unbound = doctor().exits(1).time();

    grant_to_jobs(cluster, objects::NAMESPACES);
    let mut ours = doctor();
    let mut kubectl = Run::with_peak_memory(&peers::kubectl(), "get flinkdeployments -A").connected(&cluster.admin());
    let [time, kubectl_time] = medians(5, [&mut ours, &mut kubectl]);
    row(WHAT, time).peer(PEER, kubectl_time).at_most_times(0.5, PEER, kubectl_time).print();
    row(format!("{WHAT}, peak resident"), ours.peak_memory()).peer(PEER, kubectl.peak_memory()).print();
    row(format!("{WHAT}, no job's account bound, one run"), unbound).print();

    let unreadable = [json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "metadata": {"namespace": tenant(0), "name": "unreadable"},
        "spec": {"flinkConfiguration": "text"},
    })];
    cluster.apply(&unreadable);
    let time = doctor().exits(1).time();
    cluster.delete(&unreadable);
    row(format!("{WHAT}, one that the operator cannot read, one run"), time).print();
}

/// An operator that watches the first `count` tenants, each of which has a ServiceAccount for its jobs.
fn install_flink(cluster: &TenantCluster, count: usize) {
    let account = cluster.operator(count);
    let in_namespace = |namespace: &str, name| json!({"namespace": namespace, "name": name});
    for namespace in tenants(count) {
        cluster.apply(&[
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": in_namespace(&namespace, "flink")}),
        ]);
    }
    let config = format!("kubernetes.operator.watched.namespaces: {}\n", tenants(count).join(","));
    let metadata = in_namespace(&account.namespace, "operator");
    cluster.apply(&[
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"flink-conf.yaml": config}}),
    ]);
    let container = json!({
        "name": "operator",
        "image": "flink-kubernetes-operator:1.15.0",
        "env": [{"name": "FLINK_CONF_DIR", "value": "/conf"}],
        "volumeMounts": [{"name": "config", "mountPath": "/conf"}],
    });
    let volume = json!({"name": "config", "configMap": {"name": "operator"}});
    deploy_operator(cluster, &account, json!({"containers": [container], "volumes": [volume]}));
}

fn grant_to_jobs(cluster: &TenantCluster, count: usize) {
    let manifests = Run::probe(&format!("gen-rbac --profile flink-job {}", in_tenants(count))).output();
    cluster.apply_yaml(&fs::read_to_string(manifests).unwrap());
}

/// Creates a Deployment of `pod` that runs as `account`. No controller runs, so the status is written too.
pub fn deploy_operator(cluster: &TenantCluster, account: &Account, mut pod: Value) {
    pod["serviceAccountName"] = account.name.as_str().into();
    let labels = json!({"app": "operator"});
    let deployment = [json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": account.namespace, "name": "operator"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })];
    cluster.apply(&deployment);
    let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    cluster.patch(&format!("{}/status", cluster.path_of(&deployment[0])), &json!({"status": status}));
}
