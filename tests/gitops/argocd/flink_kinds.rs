//! The Flink checks on objects made for one case each.

use serde_json::{Value, json};
use test_support::job::{SECRET, millis_ago, time_ago};

use super::library::{assert_statuses, recipe};

const JOB_KINDS: [&str; 3] = ["FlinkDeployment", "FlinkSessionJob", "FlinkBlueGreenDeployment"];
const VERDICT: &str = "Degraded (cause: user): its checkpoints fail";

fn object(kind: &str, spec: &Value, status: &Value) -> Value {
    let (version, metadata) = ("flink.apache.org/v1beta1", json!({"name": "job", "generation": 1}));
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

/// A copy with one value set, at a path such as `status.jobStatus.state`.
fn with(object: &Value, path: &str, value: impl Into<Value>) -> Value {
    let mut changed = object.clone();
    *path.split('.').fold(&mut changed, |parent, key| &mut parent[key]) = value.into();
    changed
}

fn with_annotation(object: &Value, name: &str, value: impl Into<Value>) -> Value {
    with(object, &format!("metadata.annotations.operator-probe/{name}"), value)
}

/// Its status has every field of the stamp, whatever its kind.
fn running(kind: &str) -> Value {
    let status = json!({
        "observedGeneration": 1, "jobStatus": {"state": "RUNNING"}, "jobManagerDeploymentStatus": "READY",
        "blueGreenState": "ACTIVE_BLUE", "reconciliationStatus": {"state": "DEPLOYED"}, "error": SECRET,
    });
    object(kind, &json!({"job": {}}), &status)
}

/// Its status looks healthy, so only the verdict can make it Degraded.
fn judged_degraded(kind: &str) -> Value {
    let annotations = json!({
        "operator-probe/judged": "1/1/RUNNING/READY/ACTIVE_BLUE",
        "operator-probe/argocd": "Degraded",
        "operator-probe/verdict": VERDICT,
    });
    with(&running(kind), "metadata.annotations", annotations)
}

fn snapshot(state: &str) -> Value {
    object("FlinkStateSnapshot", &json!({}), &json!({"state": state, "error": SECRET}))
}

pub fn each_field_of_the_stamp_counts() {
    for judged in JOB_KINDS.map(judged_degraded) {
        let cases = [
            (judged.clone(), "Degraded"),
            (with(&judged, "metadata.generation", 2), "Progressing"),
            (with(&judged, "status.observedGeneration", 2), "Progressing"),
            (with(&judged, "status.jobStatus.state", "FINISHED"), "Healthy"),
            (with(&judged, "status.jobManagerDeploymentStatus", "ERROR"), "Degraded"),
            (with(&judged, "status.blueGreenState", "ACTIVE_GREEN"), "Healthy"),
        ];
        let answers = assert_statuses(&recipe("flink"), &cases);
        assert_eq!(answers[0].message, VERDICT);
        for health in &answers[1..] {
            assert!(health.message.starts_with("No current verdict"), "{health:?}");
        }
    }
}

pub fn an_expired_or_garbled_verdict_is_dropped() {
    let judged = judged_degraded("FlinkDeployment");
    let cases = [
        (with_annotation(&judged, "expires", time_ago(-300)), "Degraded"),
        (with_annotation(&judged, "expires", time_ago(5)), "Healthy"),
        (with_annotation(&judged, "expires", "never"), "Healthy"),
        (with_annotation(&judged, "expires", 7), "Healthy"),
        (with_annotation(&judged, "argocd", "degraded"), "Healthy"),
        (with_annotation(&judged, "argocd", Value::Null), "Healthy"),
        (with_annotation(&judged, "judged", json!({})), "Healthy"),
        (with_annotation(&judged, "verdict", Value::Null), "Degraded"),
    ];
    assert_statuses(&recipe("flink"), &cases);
}

pub fn the_fallback_says_what_the_status_proves() {
    let job = running("FlinkDeployment");
    let failed = with(&job, "status.jobStatus.state", "FAILED");
    let suspending = with(&job, "spec.job.state", "suspended");
    let suspended = with(&with(&suspending, "status.jobStatus.state", "FINISHED"), "status.error", "");
    let edited = |object: &Value| with(object, "metadata.generation", 2);
    let job_manager_error = |seconds| {
        let deployed = with(&job, "status.reconciliationStatus.reconciliationTimestamp", millis_ago(seconds));
        with(&deployed, "status.jobManagerDeploymentStatus", "ERROR")
    };
    let blue_green = |state: &str, job: &str| {
        object("FlinkBlueGreenDeployment", &json!({}), &json!({"blueGreenState": state, "jobStatus": {"state": job}}))
    };
    let cases = [
        (job.clone(), "Healthy"),
        (with(&job, "status.jobStatus.state", "RESTARTING"), "Progressing"),
        (with(&job, "status.jobManagerDeploymentStatus", "MISSING"), "Progressing"),
        (with(&job, "status.reconciliationStatus.state", "ROLLED_BACK"), "Degraded"),
        (failed.clone(), "Degraded"),
        (job_manager_error(10), "Progressing"),
        (job_manager_error(240), "Degraded"),
        (edited(&failed), "Progressing"),
        (edited(&with(&failed, "status.observedGeneration", Value::Null)), "Progressing"),
        // A session cluster.
        (with(&failed, "spec", json!({})), "Healthy"),
        (suspending, "Progressing"),
        (edited(&suspended), "Healthy"),
        (edited(&with(&suspended, "status.error", SECRET)), "Progressing"),
        (blue_green("ACTIVE_GREEN", "RUNNING"), "Healthy"),
        (blue_green("TRANSITIONING_TO_GREEN", "RUNNING"), "Progressing"),
        (blue_green("INITIALIZING_BLUE", "FAILING"), "Degraded"),
        (edited(&blue_green("INITIALIZING_BLUE", "FAILING")), "Progressing"),
    ];
    for health in assert_statuses(&recipe("flink"), &cases) {
        assert!(!health.message.contains(SECRET), "{health:?}");
    }
}

pub fn odd_objects_are_progressing() {
    let mut cases = Vec::new();
    for kind in JOB_KINDS.into_iter().chain(["FlinkStateSnapshot"]) {
        for odd in [json!(null), json!("text"), json!(1.5), json!(false), json!([1]), json!({})] {
            let status = json!({
                "observedGeneration": odd, "jobStatus": odd, "reconciliationStatus": odd, "state": odd,
                "jobManagerDeploymentStatus": odd, "blueGreenState": odd, "error": odd,
            });
            cases.push((with(&object(kind, &odd, &odd), "metadata.annotations", odd.clone()), "Progressing"));
            cases.push((object(kind, &json!({"job": odd, "template": odd}), &status), "Progressing"));
        }
    }
    assert_statuses(&recipe("flink"), &cases);
}

pub fn the_switch_shows_a_job_as_suspended() {
    let by_status = object("FlinkDeployment", &json!({"job": {"state": "suspended"}}), &Value::Null);
    let by_verdict = with_annotation(&judged_degraded("FlinkSessionJob"), "argocd", "Suspended");
    let switched = recipe("flink").to_string().replace(r#"SUSPENDED = \"Healthy\""#, r#"SUSPENDED = \"Suspended\""#);
    for (config, expected) in [(recipe("flink"), "Healthy"), (serde_json::from_str(&switched).unwrap(), "Suspended")] {
        for health in assert_statuses(&config, &[(by_status.clone(), expected), (by_verdict.clone(), expected)]) {
            assert!(health.message.contains("suspended"), "{health:?}");
        }
    }
}

pub fn a_snapshot_is_judged_by_its_state() {
    let annotated = with_annotation(&with_annotation(&snapshot("FAILED"), "judged", "1////"), "argocd", "Healthy");
    let cases = [
        (snapshot("TRIGGER_PENDING"), "Progressing"),
        (snapshot("IN_PROGRESS"), "Progressing"),
        (snapshot("COMPLETED"), "Healthy"),
        (snapshot("FAILED"), "Degraded"),
        (snapshot("ABANDONED"), "Degraded"),
        (annotated, "Degraded"),
    ];
    for health in assert_statuses(&recipe("flink"), &cases) {
        assert!(!health.message.contains(SECRET), "{health:?}");
    }
}

pub fn a_stuck_deletion_is_degraded() {
    let deleted = |object: &Value, seconds| with(object, "metadata.deletionTimestamp", time_ago(seconds));
    let judged = judged_degraded("FlinkDeployment");
    let cases = [
        (deleted(&judged, 3600), "Degraded"),
        // A deletion raises the generation, so a verdict from before it is dropped.
        (deleted(&with(&judged, "metadata.generation", 2), 0), "Progressing"),
        (deleted(&snapshot("COMPLETED"), 3600), "Degraded"),
        (deleted(&snapshot("FAILED"), 0), "Progressing"),
    ];
    assert_eq!(assert_statuses(&recipe("flink"), &cases)[0].message, VERDICT);
}
