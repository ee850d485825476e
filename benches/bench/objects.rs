//! A FlinkDeployment as `kubectl apply` and the operator leave it once its job runs, and its JobManager's Deployment.

use serde_json::{Value, json};
use test_support::flink;

use crate::tenant_cluster::tenant;

/// Resources are spread over this many namespaces.
pub const NAMESPACES: usize = 100;

/// The text of the resource with this number, from the text of [`template`].
pub fn numbered(template: &str, number: usize) -> String {
    template.replace("THE_JOB", &format!("orders-{number:06}")).replace("THE_TENANT", &tenant(number % NAMESPACES))
}

/// It has no managedFields: the API server adds them, and `kubectl get` leaves them out.
pub fn template() -> Value {
    let resource = json!({"resource": {"cpu": 1, "memory": "2048m"}});
    let spec = json!({
        "flinkVersion": "v1_20",
        "image": "flink:1.20.1",
        "serviceAccount": "flink",
        "flinkConfiguration": {
            "execution.checkpointing.interval": "60s",
            "high-availability.storageDir": "s3://flink/THE_JOB/ha",
            "high-availability.type": "kubernetes",
            "state.checkpoints.dir": "s3://flink/THE_JOB/checkpoints",
            "state.savepoints.dir": "s3://flink/THE_JOB/savepoints",
            "taskmanager.numberOfTaskSlots": "2",
        },
        "job": {"jarURI": "local:///opt/flink/job.jar", "parallelism": 4, "state": "running", "upgradeMode": "savepoint"},
        "jobManager": resource,
        "taskManager": resource,
    });
    let mut object = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "metadata": {"name": "THE_JOB", "namespace": "THE_TENANT", "labels": {"app.kubernetes.io/name": "THE_JOB"}},
        "spec": spec,
    });
    let applied = object.to_string();
    let metadata = &mut object["metadata"];
    metadata["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
    metadata["finalizers"] = json!(["flinkdeployments.flink.apache.org/finalizer"]);
    metadata["creationTimestamp"] = "2026-09-01T12:00:00Z".into();
    metadata["generation"] = 1.into();
    metadata["uid"] = "5d1c7a52-0b7e-4c0e-9f43-6a1f2e8b9c10".into();
    object["status"] = status(&spec);
    object
}

fn status(spec: &Value) -> Value {
    let reconciled =
        json!({"spec": spec, "resource_metadata": {"apiVersion": "flink.apache.org/v1beta1", "firstDeployment": true}});
    json!({
        "clusterInfo": {
            "flink-revision": "cb1e7b5 @ 2025-01-28T21:32:14+01:00",
            "flink-version": "1.20.1",
            "total-cpu": "3.0",
            "total-memory": "6442450944",
        },
        "conditions": [{
            "lastTransitionTime": "2026-09-01T12:01:00.030099649Z",
            "message": "Job status RUNNING",
            "reason": "Running",
            "status": "True",
            "type": "Running",
        }],
        "jobManagerDeploymentStatus": "READY",
        "jobStatus": {
            "checkpointInfo": {"lastPeriodicCheckpointTimestamp": 0},
            "jobId": "9b0e4f6a1c2d48e7a35f60718293c4d5",
            "jobName": "THE_JOB",
            "savepointInfo": {"lastPeriodicSavepointTimestamp": 0, "savepointHistory": []},
            "startTime": "1788264030000",
            "state": "RUNNING",
            "updateTime": "1788264060000",
        },
        "lifecycleState": "STABLE",
        "observedGeneration": 1,
        "reconciliationStatus": {
            "lastReconciledSpec": reconciled.to_string(),
            "lastStableSpec": reconciled.to_string(),
            "reconciliationTimestamp": 1_788_264_005_000_u64,
            "state": "DEPLOYED",
        },
        "taskManager": {"labelSelector": "component=taskmanager,app=THE_JOB", "replicas": 2},
    })
}

/// The Deployment of the resource with this number, with as many fields as Flink gives it.
pub fn job_manager(number: usize) -> Value {
    let name = numbered("THE_JOB", number);
    let mut deployment = flink::job_manager_deployment(&numbered("THE_TENANT", number), &name);
    let port = |name, port| json!({"name": name, "containerPort": port});
    let size = json!({"cpu": "1", "memory": "2Gi"});
    let files = ["log4j-console.properties", "config.yaml"].map(|file| json!({"key": file, "path": file}));
    deployment["metadata"]["annotations"] = json!({"flinkdeployment.flink.apache.org/generation": "1"});
    deployment["spec"]["template"]["spec"] = json!({
        "serviceAccountName": "flink",
        "containers": [{
            "name": "flink-main-container",
            "image": "flink:1.20.1",
            "command": ["/docker-entrypoint.sh"],
            "args": ["bash", "-c", "kubernetes-jobmanager.sh kubernetes-application "],
            "env": [{"name": "_POD_IP_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "ports": [port("rest", 8081), port("jobmanager-rpc", 6123), port("blobserver", 6124)],
            "resources": {"requests": size, "limits": size},
            "volumeMounts": [{"name": "flink-config-volume", "mountPath": "/opt/flink/conf"}],
        }],
        "volumes": [{"name": "flink-config-volume", "configMap": {"name": format!("flink-config-{name}"), "items": files}}],
    });
    deployment
}
