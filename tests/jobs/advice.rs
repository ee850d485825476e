//! Faults that only a person can end, and that the step which `--explain` prints does what it says.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::node::eventually;
use test_support::require;

use crate::doctor::command_in;
use crate::install::{Install, OPERATOR, OTHER_TENANT, SYSTEM, TENANT};
use crate::job::{DATA, Fault, Job};
use crate::supplied::Supplied;
use crate::table::seconds;
use crate::verdicts::{ERROR_TEXT, Expected, FAULTS, Verdicts, verdict_of};

impl Install {
    /// Runs the command in a resource's `next` that begins with `program`, with its placeholders filled in.
    #[track_caller]
    pub fn run_advised(&self, explained: &Value, program: &str, placeholders: &[(&str, &str)]) {
        let printed = format!("{program}{}", command_in(&explained["next"], &format!("`{program}")));
        let command = placeholders.iter().fold(printed, |command, (word, value)| command.replace(word, value));
        println!("$ {command}");
        run(self.node.command("bash").args(["-o", "pipefail", "-c", &command])).exits(0);
    }
}

pub fn each_step_works(supplied: &Supplied) {
    let install = Install::ready(supplied);
    Verdicts::during(&install, |verdicts| verdicts.side_by_side(&[blocked_edit, stuck_snapshot])).assert_always_ready();
    // These take the operator away from every job.
    Verdicts::during(&install, |verdicts| {
        let job = verdicts.start(Job::application(&install, "lost").with_ha());
        no_operator_and_no_pods(verdicts, &job);
        lost_ha_data(verdicts, &job);
        namespace_deleted(verdicts, &job);
    });
}

fn run_advised_patch(install: &Install, explained: &Value, placeholders: &[(&str, &str)]) {
    install.run_advised(explained, &format!("kubectl -n {TENANT} patch"), placeholders);
}

fn blocked_edit(verdicts: &Verdicts) {
    // By default, the operator goes on to a last-state upgrade by itself.
    let job = Job::application(verdicts.install, "blocked")
        .with_setting("kubernetes.operator.job.upgrade.last-state-fallback.enabled", "false")
        .with_setting("restart-strategy.type", "fixed-delay")
        .with_setting("restart-strategy.fixed-delay.attempts", "1000")
        .with_setting("restart-strategy.fixed-delay.delay", "20 s");
    let job = verdicts.start(job);
    job.start_fault(Fault::Throw);
    job.until_answer_has("/exceptions", ERROR_TEXT);
    job.until("a restart", |object| object["status"]["jobStatus"]["state"] == "RESTARTING");
    // The edit would end the fault, since the job then looks for its faults elsewhere.
    job.edit(&json!({"job": {"args": ["/nowhere"]}}));
    let shown = verdicts.until_shown(Expected {
        fault: "a restart loop blocks an edit in savepoint mode",
        name: &job.name,
        counted_from: "the edit",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "edit-blocked",
    });
    let last_checkpoint = job.until_checkpoint()["latest"]["completed"]["external_path"].clone();
    verdicts
        .until_recovered(&shown, "the advised patch", || run_advised_patch(verdicts.install, &shown.explained, &[]));
    assert_eq!(job.restored_from(), last_checkpoint);
    job.delete();
}

/// The operator deletes a savepoint through its job, and this one's job is gone.
fn stuck_snapshot(verdicts: &Verdicts) {
    let install = verdicts.install;
    let savepoint = json!({"alreadyExists": true, "disposeOnDelete": true, "path": format!("file://{DATA}/savepoint")});
    let snapshot = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkStateSnapshot",
        "metadata": {"name": "snapshot"},
        "spec": {"jobReference": {"kind": "FlinkDeployment", "name": "gone"}, "savepoint": savepoint},
    });
    install.node.apply(TENANT, &[snapshot]);
    verdicts.until("snapshot", "Completed, none");
    install.kubectl(TENANT, "delete flinkstatesnapshot snapshot --wait=false").exits(0);
    let shown = verdicts.until_shown(Expected {
        fault: "a snapshot's deletion hangs",
        name: "snapshot",
        counted_from: "the deletion",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "cleanup-failed",
    });
    run_advised_patch(install, &shown.explained, &[]);
    until_gone(install, "flinkstatesnapshot snapshot");
}

/// The sidecar is asked while the operator is frozen, since it ends with the operator's pod.
fn no_operator_and_no_pods(verdicts: &Verdicts, job: &Job) {
    let install = verdicts.install;
    install.node.signal_container(&install.container(OPERATOR), "STOP");
    install.until_status("the operator's loss", |status| status.errors().contains(&"OperatorDown"));
    install.kubectl(TENANT, &format!("delete deployment {}", job.name)).exits(0);
    let deleted = Instant::now();
    let shown_after = verdicts.until(&job.name, "Degraded, operator") - deleted;

    install.kubectl(SYSTEM, &format!("scale deploy/{OPERATOR} --replicas 0")).exits(0);
    install.kubectl(SYSTEM, "delete pod --all --grace-period 1").exits(0);
    verdicts.until_explained(&job.name, "Degraded, operator", "no-jobmanager");
    assert_eq!(job.read()["status"]["jobStatus"]["state"], "RUNNING");
    let (fault, after) = ("no operator, and the job's pods are gone", seconds(shown_after));
    FAULTS.add(&[fault, "Degraded, operator", &after, "the Deployment's deletion", "the same", "`no-jobmanager`"]);
}

fn lost_ha_data(verdicts: &Verdicts, job: &Job) {
    let install = verdicts.install;
    job.wait("its pods to go", || require(job.pods("jobmanager"), Vec::is_empty).map_err(|_| "a pod".into()));
    install.kubectl(TENANT, &format!("delete configmaps -l app={}", job.name)).exits(0);
    install.kubectl(SYSTEM, &format!("scale deploy/{OPERATOR} --replicas 1")).exits(0);
    install.until_ready();
    let shown = verdicts.until_shown(Expected {
        fault: "its HA data is lost too",
        name: &job.name,
        counted_from: "the operator's return",
        sidecar: "Failed, unknown",
        command: "Failed, unknown",
        rule: "state-lost",
    });
    let checkpoint = retained_checkpoint(install, job);
    verdicts.until_recovered(&shown, "the advised patch", || {
        run_advised_patch(install, &shown.explained, &[("PATH", &checkpoint)]);
    });
    assert_eq!(job.restored_from(), checkpoint);
}

/// The URL of a folder with a `_metadata` file in the job's storage.
fn retained_checkpoint(install: &Install, job: &Job) -> String {
    let entries = |folder| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut folders = entries(install.data.join(&job.name).join("checkpoints")).flat_map(entries);
    let checkpoint = folders.find(|folder| folder.join("_metadata").exists()).unwrap();
    format!("file:{DATA}/{}", checkpoint.strip_prefix(&install.data).unwrap().display())
}

fn namespace_deleted(verdicts: &Verdicts, job: &Job) {
    let install = verdicts.install;
    // The namespace's controller deletes kinds in no fixed order. The job hangs only if the binding goes first.
    install.unbind_operator(TENANT);
    install.until_status("the loss of access", |status| status.errors().contains(&"Denied"));
    install.node.kubectl(&format!("delete namespace {TENANT} --wait=false")).exits(0);
    let deleted = Instant::now();
    let explained = verdicts.until_explained(&job.name, "Degraded, operator", "namespace-terminating");
    let after = seconds(deleted.elapsed());
    // With no access, the sidecar has no evidence. Its finding `Denied` is what reports this fault.
    let (_, by_sidecar) = verdicts.history(&job.name, Some(deleted)).pop().unwrap();
    assert_ne!(by_sidecar["verdict"], "Healthy");
    FAULTS.add(&[
        "the namespace is deleted with a job in it",
        &verdict_of(&by_sidecar),
        &format!("{after}, for `--explain`"),
        "the deletion",
        "Degraded, operator",
        "`namespace-terminating`",
    ]);

    install.helm(&json!({"watchNamespaces": [OTHER_TENANT]}));
    run_advised_patch(install, &explained, &[]);
    until_gone(install, &format!("namespace {TENANT}"));
}

#[track_caller]
fn until_gone(install: &Install, object: &str) {
    eventually(&format!("{object} to go"), || {
        require(install.kubectl(TENANT, &format!("get {object}")), |get| get.stderr.contains("NotFound"))
    });
}
