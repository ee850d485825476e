//! The check for the operator's Deployment, against Argo CD's own check for Deployments.

use std::fs;

use serde_json::{Value, json};
use test_support::job::time_ago;
use test_support::{documents, project_path};

use super::library::{assert_statuses, judge, judge_by_stock, recipe};

/// The container as the component ships it.
fn sidecar() -> Value {
    let component = fs::read_to_string(project_path("deploy/kustomize/container/kustomization.yaml")).unwrap();
    documents(documents(&component)[0]["patches"][0]["patch"].as_str().unwrap())[0][0]["value"].take()
}

/// It was rolled out, and its one pod has been unready for this many seconds.
fn unavailable(container: &Value, seconds: i64) -> Value {
    let conditions = json!([
        {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        {"type": "Available", "status": "False", "lastTransitionTime": time_ago(seconds)},
    ]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "operator", "generation": 2},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "main"}, container]}}},
        "status": {"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "conditions": conditions},
    })
}

/// Every combination of the fields that the stock check reads.
fn variants(deployment: Value) -> Vec<Value> {
    let reasons = json!(["NewReplicaSetAvailable", "ReplicaSetUpdated", "ProgressDeadlineExceeded"]);
    let choices = [
        ("/spec", "paused", json!([null, true])),
        ("/spec", "replicas", json!([null, 0, 2])),
        ("/status", "observedGeneration", json!([1, 2])),
        ("/status", "replicas", json!([null, 2, 3])),
        ("/status", "updatedReplicas", json!([null, 1, 2])),
        ("/status", "availableReplicas", json!([null, 2])),
        ("/status/conditions/0", "reason", reasons),
    ];
    choices.iter().fold(vec![deployment], |so_far, (parent, key, values)| {
        let mut next = Vec::new();
        for mut variant in so_far {
            for value in values.as_array().unwrap() {
                variant.pointer_mut(parent).unwrap()[key] = value.clone();
                next.push(variant.clone());
            }
        }
        next
    })
}

pub fn other_deployments_keep_the_stock_health() {
    let namesake = unavailable(&json!({"name": "probe", "readinessProbe": {"httpGet": {"port": 80}}}), 3600);
    let mut deleted = namesake.clone();
    deleted["metadata"]["deletionTimestamp"] = time_ago(60).into();
    let bare = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "bare", "generation": 1}});
    let deployments = [variants(namesake), variants(unavailable(&sidecar(), 0)), vec![deleted, bare]].concat();

    let (stock, ours) = (judge_by_stock(&deployments), judge(&recipe("operator"), &deployments));
    for ((deployment, stock), ours) in deployments.iter().zip(&stock).zip(&ours) {
        assert_eq!((&ours.status, &ours.message), (&stock.status, &stock.message), "{deployment}");
        // Argo CD 3.3 to 3.5 take nil for an empty status.
        assert!(ours.by_script && !stock.by_script, "{deployment}");
    }
    for status in ["Healthy", "Progressing", "Suspended", "Degraded"] {
        assert!(stock.iter().any(|health| health.status == status), "no Deployment is {status}");
    }
    println!("Argo CD: {} Deployments have the stock status and message", deployments.len());
}

pub fn only_a_lasting_unready_sidecar_is_degraded() {
    let lasting = unavailable(&sidecar(), 360);
    let changed = |pointer: &str, value: Value| {
        let mut deployment = lasting.clone();
        *deployment.pointer_mut(pointer).unwrap() = value;
        deployment
    };
    let cases = [
        (lasting.clone(), "Degraded"),
        (unavailable(&sidecar(), 60), "Progressing"),
        (changed("/status/conditions/1/status", json!("True")), "Progressing"),
        (changed("/status/conditions/1/lastTransitionTime", Value::Null), "Progressing"),
        // The steps of a rollout that may fix it.
        (changed("/metadata/generation", json!(3)), "Progressing"),
        (changed("/status/updatedReplicas", json!(0)), "Progressing"),
        (changed("/status/conditions/0/reason", json!("ReplicaSetUpdated")), "Progressing"),
    ];
    assert_statuses(&recipe("operator"), &cases);
    assert_eq!(judge_by_stock(&[lasting])[0].status, "Progressing");
}
