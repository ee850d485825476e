//! Objects as large as etcd allows.

use serde_json::{Value, json};
use test_support::{Account, Cluster, eventually_within, flink, require};

use crate::NONE;

/// More than 64 MiB in one page.
const JOBS_IN_LARGEST: usize = 75;
/// Enough namespaces to pass the limit, were each to hold a page or a few objects.
const OTHER_NAMESPACES: usize = 24;
const JOBS_IN_OTHERS: usize = 3;
const JOBS: usize = JOBS_IN_LARGEST + OTHER_NAMESPACES * JOBS_IN_OTHERS;
const MEMORY_LIMIT_KIB: u64 = 64 << 10;
const WAIT_LIMIT: std::time::Duration = std::time::Duration::from_mins(10);

fn create_job(cluster: &Cluster, namespace: &str, metadata: &Value) {
    let spec = json!({"flinkConfiguration": {"padding": "x".repeat(1_000_000)}});
    let job = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata, "spec": spec});
    cluster.post(&format!("/apis/flink.apache.org/v1beta1/namespaces/{namespace}/flinkdeployments"), &job);
}

/// A namespace of jobs that the operator has taken up.
fn fill(cluster: &Cluster, account: &Account, jobs: usize) -> String {
    let namespace = cluster.namespace();
    account.grant(&namespace, flink::OPERATOR_RULES);
    for number in 0..jobs {
        let finalizers = ["flinkdeployments.flink.apache.org/finalizer"];
        create_job(cluster, &namespace, &json!({"name": format!("job-{number}"), "finalizers": finalizers}));
    }
    namespace
}

/// As much of an install as `doctor` needs to go on to the tenants. It watches no namespace with jobs.
fn deploy_operator(cluster: &Cluster, account: &Account) {
    let watched = format!("kubernetes.operator.watched.namespaces: {}\n", account.namespace);
    let metadata = json!({"namespace": account.namespace, "name": "flink-kubernetes-operator"});
    let container = json!({
        "name": "flink-kubernetes-operator",
        "image": "flink-kubernetes-operator:1.12.1",
        "command": ["/docker-entrypoint.sh", "operator"],
        "env": [{"name": "FLINK_CONF_DIR", "value": "/conf"}],
        "volumeMounts": [{"name": "config", "mountPath": "/conf"}],
    });
    let volume = json!({"name": "config", "configMap": {"name": metadata["name"]}});
    let pod = json!({"serviceAccountName": account.name, "containers": [container], "volumes": [volume]});
    let labels = json!({"app": "operator"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    cluster.apply(&[
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"flink-conf.yaml": watched}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}),
    ]);
}

/// One test, because filling the cluster takes most of its time.
#[test]
fn namespaces_full_of_1_mb_jobs_are_followed_within_64_mib() {
    let cluster = Cluster::start();
    cluster.apply(&flink::crds());
    let account = cluster.account();
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    let largest = fill(&cluster, &account, JOBS_IN_LARGEST);
    let others: Vec<_> = (0..OTHER_NAMESPACES).map(|_| fill(&cluster, &account, JOBS_IN_OTHERS)).collect();
    let namespaces = format!("{largest},{}", others.join(","));

    let sidecars = ["--workloads", ""].map(|flag| {
        let sidecar = account.probe(&format!("serve -n {namespaces} --stall-after 1s --grace 10m {flag}")).sidecar();
        let status = eventually_within(WAIT_LIMIT, "every watch to be open", || {
            require(sidecar.statusz(), |status| {
                status["ready"] == true && status.watches("open") == status.list("watches").len()
            })
        });
        assert_eq!(status.errors(), NONE);
        sidecar
    });
    assert_eq!(sidecars[0].statusz()["workloads"]["items"].as_array().unwrap().len(), JOBS);

    create_job(&cluster, &largest, &json!({"name": "new"}));
    for sidecar in sidecars {
        let status = eventually_within(WAIT_LIMIT, "the stall", || {
            require(sidecar.statusz(), |status| status.errors() == ["OperatorStalled"])
        });
        assert_eq!(status.finding("OperatorStalled")["namespaces"], json!([largest]));
        let peak = sidecar.process.peak_resident_kib();
        println!("peak resident: {peak} KiB");
        assert!(peak < MEMORY_LIMIT_KIB, "{peak} KiB");
    }

    let listed = cluster.admin().probe("workloads -A --output json").run();
    assert_eq!(listed.json().list("items").len(), JOBS + 1, "{}", listed.stderr);

    // Only a complete list lets doctor count the jobs that no operator watches. It names five.
    deploy_operator(&cluster, &account);
    let checklist = cluster.admin().probe("doctor").run().exits(1);
    assert!(checklist.stdout.contains(&format!("and {} more", JOBS + 1 - 5)), "{checklist}");
}
