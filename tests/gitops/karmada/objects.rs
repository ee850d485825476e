//! FlinkDeployments for the cases that the samples lack.

use serde_json::{Value, json};
use test_support::Probe;

pub const OPT_IN: &str = "operator-probe/failover-discards-state";
pub const REGISTRY_OUTAGE: &str = "pulling registry.example.com/count:4: dial tcp 192.0.2.7:443: i/o timeout";

/// `status.error` as the operator writes it when the JobManager's image cannot be pulled.
pub fn pull_error(message: &str) -> String {
    let exception = "org.apache.flink.kubernetes.operator.exception.DeploymentFailedException";
    json!({"type": exception, "message": message, "additionalMetadata": {"reason": "ErrImagePull"}}).to_string()
}

/// `lastReconciledSpec` or `lastStableSpec`.
pub fn recorded_spec(upgrade_mode: &str, is_first_deployment: bool) -> String {
    let spec = json!({"job": {"state": "running", "upgradeMode": upgrade_mode}});
    json!({"spec": spec, "resource_metadata": {"firstDeployment": is_first_deployment}}).to_string()
}

/// A job whose first JobManager is not up yet. The operator records a first deployment as stateless in every mode.
pub fn never_run(upgrade_mode: &str) -> Value {
    json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "metadata": {"namespace": "streams", "name": "count", "generation": 1},
        "spec": {"job": {"upgradeMode": upgrade_mode}},
        "status": {
            "observedGeneration": 1,
            "jobManagerDeploymentStatus": "DEPLOYING",
            "jobStatus": {"state": "RECONCILING"},
            "reconciliationStatus": {"state": "DEPLOYED", "lastReconciledSpec": recorded_spec("stateless", true)},
        },
    })
}

/// A job that has run, and whose JobManager is down.
pub fn has_run(upgrade_mode: &str) -> Value {
    let job = with(&never_run(upgrade_mode), "status.jobStatus.startTime", "1788263820000");
    with(&job, "status.reconciliationStatus.lastStableSpec", recorded_spec("stateless", true))
}

/// A copy with another value at a path such as `spec.job.state`.
pub fn with(object: &Value, path: &str, value: impl Into<Value>) -> Value {
    let mut object = object.clone();
    *path.split('.').fold(&mut object, |parent, key| &mut parent[key]) = value.into();
    object
}

pub fn opted_in(object: &Value) -> Value {
    with(object, &format!("metadata.annotations.{OPT_IN}"), "true")
}

/// A copy with this word for Karmada, under the stamp that `probe` gives it.
pub fn with_word(object: &Value, word: &str) -> Value {
    let report = Probe::new("workloads -o json -f -").stdin(object.to_string()).run().json();
    // A canary is not judged, and gets no stamp.
    let stamped = with(object, "metadata.annotations.operator-probe/judged", report["items"][0]["stamp"].clone());
    with(&stamped, "metadata.annotations.operator-probe/karmada", word)
}
