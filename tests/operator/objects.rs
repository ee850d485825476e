//! The objects that tenants create.

use serde_json::{Value, json};

pub const API_VERSION: &str = "flink.apache.org/v1beta1";
pub const FINALIZER: &str = "flinkdeployments.flink.apache.org/finalizer";
pub const CANARY: &str = "flink.apache.org/canary";

pub fn flink(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

pub fn job(namespace: &str, name: &str) -> Value {
    let process = json!({"resource": {"memory": "1024m", "cpu": 1}});
    let spec = json!({
        "image": "flink:1.20",
        "flinkVersion": "v1_20",
        "serviceAccount": "flink",
        "jobManager": process,
        "taskManager": process,
        "job": {"jarURI": "local:///opt/flink/job.jar", "parallelism": 1, "upgradeMode": "stateless"},
    });
    flink("FlinkDeployment", namespace, name, &spec)
}

pub fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"].is_array()
}

pub fn has_error(object: &Value) -> bool {
    object["status"]["error"].as_str().is_some_and(|error| !error.is_empty())
}
