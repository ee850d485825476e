//! What the shipped expressions say of single objects.

use serde_json::{Value, json};
use test_support::Probe;

use super::judge::{as_flux_ships, with_our_checks};
use crate::samples::{self, REAL_JOBS, SHARED, Sample};

pub fn samples() {
    assert_safe("shared samples", &samples::read(&SHARED));
    assert_safe("real jobs", &samples::read(&REAL_JOBS));
}

/// What real operators left, which includes blue/green deployments and snapshots.
pub fn captured_objects() {
    let samples: Vec<_> = samples::captured().into_iter().filter(|sample| !sample.judged.is_null()).collect();
    assert_safe("captured objects", &samples);
}

/// Asserts what must hold of each sample, and prints how often Flux agrees with `probe`.
fn assert_safe(title: &str, samples: &[Sample]) {
    assert!(!samples.is_empty());
    let each = |form: fn(&Sample) -> Value| samples.iter().map(form).collect::<Vec<_>>();
    let stock = as_flux_ships(&each(|sample| sample.object.clone()));
    let fallback = with_our_checks(&each(|sample| sample.object.clone()));
    let fresh = with_our_checks(&each(Sample::with_verdict));
    let stale = with_our_checks(&each(Sample::with_stale_verdict));

    let mut report = vec![format!("flux, {} {title}:", samples.len())];
    for (column, statuses) in [("as shipped", &stock), ("with a verdict", &fresh), ("with none", &fallback)] {
        let pairs = samples.iter().zip(statuses);
        let differing: Vec<_> = pairs.filter(|(sample, status)| sample.judged["kstatus"] != **status).collect();
        let false_current = differing.iter().filter(|(_, status)| *status == "Current").count();
        report.push(format!("  {column}: {} agree, {false_current} false Current", samples.len() - differing.len()));
        for (Sample { name, judged, .. }, status) in differing {
            if column == "with a verdict" || column == "with none" && status == "Current" {
                report.push(format!("    {name}: {status}, not {} by {}", judged["kstatus"], judged["rule"]));
            }
        }
    }
    println!("{}", report.join("\n"));

    for (index, Sample { name, object, judged }) in samples.iter().enumerate() {
        let word = judged["kstatus"].as_str().unwrap();
        // Flux does not run the expressions while these two differ.
        let generations = [&object["status"]["observedGeneration"], &object["metadata"]["generation"]];
        let lags = generations.iter().all(|number| number.is_i64()) && generations[0] != generations[1];
        match (word, fresh[index].as_str()) {
            (_, "Error") => assert!(object["status"].is_null(), "{name} has a status, but is an error"),
            ("Current" | "Failed", status) if !lags => assert_eq!(status, word, "{name}"),
            (_, status) => assert_eq!(status, "InProgress", "{name}"),
        }
        assert_eq!(stale[index], fallback[index], "{name} believes a stale verdict");
        assert!(fallback[index] != "Failed" || object["kind"] == "FlinkStateSnapshot", "{name} fails with no verdict");
        assert!(fallback[index] != "Current" || word == "Current" || stock[index] == "Current", "{name} is Current");
    }
}

fn object(kind: &str, spec: &Value, status: &Value) -> Value {
    let metadata = json!({"name": "job", "generation": 4});
    json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn deployed(job_state: &str) -> Value {
    json!({"jobStatus": {"state": job_state}, "reconciliationStatus": {"state": "DEPLOYED"}})
}

fn with(mut object: Value, key: &str, value: impl Into<Value>) -> Value {
    object[key] = value.into();
    object
}

fn annotated(mut object: Value, stamp: &str, word: &str) -> Value {
    object["metadata"]["annotations"] = json!({"operator-probe/judged": stamp, "operator-probe/kstatus": word});
    object
}

#[track_caller]
fn assert_statuses(cases: &[(Value, &str)]) {
    let objects: Vec<_> = cases.iter().map(|(object, _)| object.clone()).collect();
    for ((object, expected), status) in cases.iter().zip(with_our_checks(&objects)) {
        assert_eq!(status, *expected, "{object}");
    }
}

pub fn a_changed_stamp_drops_the_verdict() {
    let mut cases = Vec::new();
    for kind in ["FlinkDeployment", "FlinkSessionJob", "FlinkBlueGreenDeployment"] {
        // Each verdict is on a job of which the fallback says something else.
        for (word, desired, fallback) in [
            ("Current", "running", "InProgress"),
            ("Failed", "running", "InProgress"),
            ("InProgress", "suspended", "Current"),
        ] {
            let status = json!({
                "observedGeneration": 4,
                "jobStatus": {"state": "CREATED"},
                "jobManagerDeploymentStatus": "READY",
                "blueGreenState": "ACTIVE_BLUE",
            });
            let job = object(kind, &json!({"job": {"state": desired}}), &status);
            let report = Probe::new("workloads -o json -f -").stdin(job.to_string()).run().json();
            let stamp = report["items"][0]["stamp"].as_str().unwrap();
            cases.push((annotated(job.clone(), stamp, word), word));
            // The change is to the annotation, since Flux would itself notice one to either generation.
            for position in 0..stamp.split('/').count() {
                let mut fields: Vec<_> = stamp.split('/').collect();
                fields[position] = "3";
                cases.push((annotated(job.clone(), &fields.join("/"), word), fallback));
            }
        }
    }
    assert_statuses(&cases);
}

pub fn the_fallback_for_each_kind() {
    let deployment = |spec: Value, job_state, job_manager: &str| {
        object("FlinkDeployment", &spec, &with(deployed(job_state), "jobManagerDeploymentStatus", job_manager))
    };
    let session_job = |status: Value| object("FlinkSessionJob", &json!({"job": {}}), &status);
    let blue_green = |desired: &str, state: &str, job_state: &str| {
        let status = json!({"blueGreenState": state, "jobStatus": {"state": job_state}});
        object("FlinkBlueGreenDeployment", &json!({"template": {"spec": {"job": {"state": desired}}}}), &status)
    };
    let snapshot = |state: &str| object("FlinkStateSnapshot", &json!({}), &json!({"state": state}));
    assert_statuses(&[
        (deployment(json!({"job": {}}), "RUNNING", "READY"), "Current"),
        (deployment(json!({"job": {}}), "RUNNING", "MISSING"), "InProgress"),
        (deployment(json!({"job": {}}), "FINISHED", "MISSING"), "Current"),
        (deployment(json!({"job": {}}), "FAILED", "READY"), "InProgress"),
        (deployment(json!({}), "", "READY"), "Current"),
        (deployment(json!({}), "FINISHED", "ERROR"), "InProgress"),
        (session_job(deployed("RUNNING")), "Current"),
        (session_job(deployed("RESTARTING")), "InProgress"),
        (session_job(with(deployed("RUNNING"), "reconciliationStatus", json!({"state": "ROLLED_BACK"}))), "InProgress"),
        (blue_green("running", "ACTIVE_GREEN", "RUNNING"), "Current"),
        (blue_green("running", "ACTIVE_GREEN", "FAILING"), "InProgress"),
        (blue_green("running", "TRANSITIONING_TO_BLUE", "RUNNING"), "InProgress"),
        (blue_green("suspended", "ACTIVE_BLUE", "SUSPENDED"), "Current"),
        (snapshot("IN_PROGRESS"), "InProgress"),
        (snapshot("COMPLETED"), "Current"),
        (snapshot("FAILED"), "Failed"),
        (snapshot("ABANDONED"), "Failed"),
    ]);
}

pub fn odd_objects() {
    let job = |status: Value| object("FlinkSessionJob", &json!({"job": {}}), &status);
    let (running, created) = (job(deployed("RUNNING")), job(deployed("CREATED")));
    let without_status = |desired: &str| {
        let mut job = with(running.clone(), "spec", json!({"job": {"state": desired}}));
        job.as_object_mut().unwrap().remove("status");
        job
    };
    let mut deleted = annotated(running.clone(), "4//RUNNING//", "Current");
    deleted["metadata"]["deletionTimestamp"] = json!("2026-09-01T12:00:00Z");
    assert_statuses(&[
        (deleted, "InProgress"),
        (without_status("running"), "Error"),
        (without_status("suspended"), "Current"),
        (job(json!({})), "InProgress"),
        (job(json!({"jobStatus": {"state": 7}, "reconciliationStatus": {"state": "DEPLOYED"}})), "InProgress"),
        (annotated(job(json!({"jobStatus": {"state": ["RUNNING"]}})), "4////", "Current"), "Error"),
        // A garbled annotation leaves the fallback.
        (annotated(running.clone(), "4//RUNNING//", "nonsense"), "Current"),
        (annotated(created.clone(), "4//CREATED//", "nonsense"), "InProgress"),
        (annotated(running.clone(), "", "Failed"), "Current"),
        (annotated(created, "nonsense", "Current"), "InProgress"),
        // The verdict on an object that had no status says nothing once it has one.
        (annotated(running, "4////", "Failed"), "Current"),
    ]);
}
