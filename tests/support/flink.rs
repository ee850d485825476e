//! Small stand-ins for what the Flink operator's chart installs, and the way to the real charts.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::Api;

/// How many watches the Flink profile keeps in each watched namespace.
pub const WATCHES_PER_TENANT: usize = 6;

/// Enough for every operator version and feature.
pub const OPERATOR_RULES: &[&str] = &[
    "*:*.flink.apache.org",
    "*:deployments.apps",
    "*:deployments.apps/scale",
    "*:deployments.apps/finalizers",
    "*:ingresses.networking.k8s.io",
    "*:leases.coordination.k8s.io",
    "*:configmaps",
    "*:events",
    "*:pods",
    "*:secrets",
    "*:services",
];

/// What the operator needs in its own namespace.
pub const OWN_NAMESPACE_RULES: &[&str] = &["list:flinkstatesnapshots.flink.apache.org", "*:leases.coordination.k8s.io"];

pub fn crds() -> [Value; 4] {
    [
        ("FlinkDeployment", "flinkdep"),
        ("FlinkSessionJob", "sessionjob"),
        ("FlinkStateSnapshot", "flinksnp"),
        ("FlinkBlueGreenDeployment", "flinkbgdep"),
    ]
    .map(|(kind, short_name)| crate::crd("flink.apache.org", "v1beta1", kind, &[short_name]))
}

/// The Deployment of a FlinkDeployment's JobManager, with one ready pod. Without one, a RUNNING job is Degraded.
///
/// The API server drops its `status` on a create, so [`start_job_manager`] writes that in a second request.
pub fn job_manager_deployment(namespace: &str, name: &str) -> Value {
    let labels = json!({"app": name, "component": "jobmanager", "type": "flink-native-kubernetes"});
    let pod = json!({"containers": [{"name": "flink-main-container", "image": "flink"}]});
    let available = json!({"type": "Available", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
        "status": {"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "conditions": [available]},
    })
}

/// Creates [`job_manager_deployment`], status included.
pub fn start_job_manager(api: &Api, namespace: &str, name: &str) {
    let deployment = job_manager_deployment(namespace, name);
    let deployments = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
    api.post(&deployments, &deployment);
    api.patch(&format!("{deployments}/{name}/status"), &json!({"status": deployment["status"]}));
}

/// `$FLINK_CHARTS/VERSION`, which holds `crds.yaml` and the chart rendered for the namespace `flink-system`:
/// `cluster-wide.yaml` with the defaults, `namespaced.yaml` with `watchNamespaces: [team-a, team-b]`.
pub fn chart(version: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FLINK_CHARTS").expect("set FLINK_CHARTS to a folder of rendered charts"))
        .join(version)
}
