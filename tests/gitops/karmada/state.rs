//! Karmada deletes what it moves. These tests change one thing in a job that may be moved, and expect it to stay.

use serde_json::{Value, json};

use super::judge::{assert_all_move, assert_all_stay};
use super::objects::{OPT_IN, has_run, never_run, opted_in, recorded_spec, with, with_word};

const RECONCILED: &str = "status.reconciliationStatus.lastReconciledSpec";
const STABLE: &str = "status.reconciliationStatus.lastStableSpec";

/// Each object in the fallback, and with a verdict that says to move it.
fn with_and_without_verdict(objects: &[Value]) -> Vec<Value> {
    objects.iter().flat_map(|object| [object.clone(), with_word(object, "false")]).collect()
}

fn assert_each_change_needs_the_opt_in(movable: &Value, changes: &[(&str, Value)]) {
    assert_all_move(&with_and_without_verdict(std::slice::from_ref(movable)));
    let objects: Vec<_> = changes.iter().map(|(path, value)| with(movable, path, value.clone())).collect();
    let objects = with_and_without_verdict(&objects);
    assert_all_stay(&objects);
    assert_all_move(&objects.iter().map(opted_in).collect::<Vec<_>>());
}

pub fn a_job_that_may_have_run_needs_the_opt_in() {
    let changes = [
        (STABLE, recorded_spec("stateless", true).into()),
        (RECONCILED, recorded_spec("last-state", false).into()),
        // Old operators do not record whether a deployment is the first.
        (RECONCILED, r#"{"job":{"state":"running"}}"#.into()),
        ("status.jobStatus.startTime", "1788263820000".into()),
        ("status.jobStatus.state", "CREATED".into()),
        ("status.jobManagerDeploymentStatus", "DEPLOYING".into()),
        ("status.jobManagerDeploymentStatus", "READY".into()),
        ("status.jobManagerDeploymentStatus", "DEPLOYED_NOT_READY".into()),
        ("spec.job.initialSavepointPath", "s3://state/savepoint-1".into()),
    ];
    let cannot_start = with(&never_run("savepoint"), "status.jobManagerDeploymentStatus", "ERROR");
    assert_each_change_needs_the_opt_in(&cannot_start, &changes);
}

pub fn a_job_that_may_have_state_needs_the_opt_in() {
    let changes = [
        ("spec.job.upgradeMode", "savepoint".into()),
        ("spec.job.upgradeMode", "last-state".into()),
        ("spec.job", json!({"parallelism": 2})),
        (RECONCILED, recorded_spec("savepoint", false).into()),
        (STABLE, recorded_spec("last-state", false).into()),
        ("spec.job.initialSavepointPath", "s3://state/savepoint-1".into()),
        ("status.jobStatus.upgradeSavepointPath", "s3://state/savepoint-1".into()),
        ("status.jobStatus.savepointInfo.lastSavepoint.location", "s3://state/savepoint-1".into()),
        ("status.jobStatus.checkpointInfo.lastCheckpoint.timeStamp", 1.into()),
        ("spec.flinkConfiguration", json!({"high-availability.type": "kubernetes"})),
        ("spec.flinkConfiguration", json!({"state.savepoints.dir": "s3://state"})),
        ("spec.flinkConfiguration", json!({"execution.state-recovery.path": "s3://state/savepoint-1"})),
        ("spec.flinkConfiguration", json!({"execution": {"checkpointing": {"interval": "1m"}}})),
    ];
    let stateless = with(&has_run("stateless"), "spec.flinkConfiguration", json!({"taskmanager.numberOfTaskSlots": 2}));
    assert_each_change_needs_the_opt_in(&stateless, &changes);
    assert_all_stay(&[with(&has_run("savepoint"), &format!("metadata.annotations.{OPT_IN}"), "false")]);
}

pub fn some_resources_stay_despite_the_opt_in() {
    let movable = opted_in(&has_run("stateless"));
    // The first deployment is UPGRADING for as long as the cluster refuses it.
    let first_deployment = with(&never_run("savepoint"), "status.reconciliationStatus.state", "UPGRADING");
    let first_deployment = with(&first_deployment, "status.jobManagerDeploymentStatus", "MISSING");
    assert_all_move(&with_and_without_verdict(&[movable.clone(), first_deployment]));
    assert_all_stay(&with_and_without_verdict(&[
        with(&movable, "spec", json!({"image": "a-session-cluster"})),
        with(&movable, "spec.job.state", "suspended"),
        with(&movable, "metadata.generation", 2),
        with(&movable, "metadata.deletionTimestamp", "2026-09-01T12:00:00Z"),
        with(&movable, "metadata.labels", json!({"flink.apache.org/canary": "true"})),
        with(&movable, "status.reconciliationStatus.state", "UPGRADING"),
        with(&movable, "status.reconciliationStatus.state", "ROLLING_BACK"),
    ]));
}
