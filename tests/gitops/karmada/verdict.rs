//! When the script believes the sidecar, and what it says otherwise.

use serde_json::{Value, json};

use super::judge::{assert_all_move, assert_all_stay, moved_by_our_script};
use super::objects::{REGISTRY_OUTAGE, has_run, never_run, pull_error, with, with_word};

pub fn a_verdict_needs_every_field_of_its_stamp() {
    // The verdict keeps a job that the fallback moves. With no observedGeneration, a new generation is no waiting edit.
    let job = with_word(&with(&has_run("stateless"), "status.observedGeneration", Value::Null), "true");
    assert_all_stay(std::slice::from_ref(&job));
    assert_all_move(&[
        with(&job, "metadata.generation", 2),
        with(&job, "status.observedGeneration", 1),
        with(&job, "status.jobStatus.state", "CREATED"),
        with(&job, "status.jobManagerDeploymentStatus", "MISSING"),
        with(&job, "status.blueGreenState", "ACTIVE_BLUE"),
    ]);

    // Lua's numbers are floats, and a large one must not be printed with an exponent.
    let old = with(&with(&job, "metadata.generation", 123_456_789), "status.observedGeneration", 123_456_789);
    let expired = with(&job, "metadata.annotations.operator-probe/expires", "2020-01-01T00:00:00Z");
    assert_all_stay(&[with_word(&old, "true"), expired]);
}

pub fn the_fallback_moves_only_what_is_not_up() {
    let job = has_run("stateless");
    let in_state = |state: &str| with(&job, "status.jobStatus.state", state);
    assert_all_move(&["RECONCILING", "INITIALIZING", "CREATED"].map(in_state));
    assert_all_stay(&["RUNNING", "RESTARTING", "FAILED", "FINISHED", "CANCELLING", "SUSPENDED", "NEW"].map(in_state));
    assert_all_move(&[with(&never_run("savepoint"), "status", Value::Null)]);

    let failing = with(&job, "status.error", pull_error(REGISTRY_OUTAGE));
    let stale = |word| with(&with_word(&failing, word), "status.jobManagerDeploymentStatus", "ERROR");
    let edited = with(&with(&stale("false"), "metadata.generation", 2), "status.observedGeneration", 2);
    let recovered = with(&stale("false"), "status.jobStatus.state", "RUNNING");
    assert_all_move(&[stale("false")]);
    assert_all_stay(&[stale("true"), edited, recovered, with_word(&failing, "False?"), failing.clone()]);
}

pub fn odd_objects_cause_no_error() {
    let paths = [
        "metadata.annotations",
        "metadata.annotations.operator-probe/judged",
        "metadata.annotations.operator-probe/karmada",
        "metadata.generation",
        "metadata.labels",
        "spec",
        "spec.job",
        "spec.job.upgradeMode",
        "spec.flinkConfiguration",
        "status",
        "status.error",
        "status.jobStatus",
        "status.jobStatus.state",
        "status.jobStatus.savepointInfo",
        "status.reconciliationStatus",
        "status.reconciliationStatus.lastStableSpec",
    ];
    let values = [Value::Null, json!(false), json!(1.5), json!(""), json!("%[/"), json!([1]), json!({})];
    let garbled = |job: &Value, path| values.iter().map(|value| with(job, path, value.clone())).collect::<Vec<_>>();
    let failing = |mode| with_word(&with(&has_run(mode), "status.error", "it failed"), "false");
    let (stateless, stateful) = (failing("stateless"), failing("savepoint"));

    let answers = moved_by_our_script(&paths.map(|path| garbled(&stateless, path)).concat());
    assert!(answers.contains(&true) && answers.contains(&false));
    // Only the loss of the whole status hides that a job has run.
    let others = paths.into_iter().filter(|path| *path != "status");
    assert_all_stay(&others.flat_map(|path| garbled(&stateful, path)).collect::<Vec<_>>());
}
