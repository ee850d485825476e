//! Faults of a job that has started, of which its status says little or nothing.

use std::time::Instant;

use serde_json::{Value, json};
use test_support::require;

use crate::install::{Install, TENANT};
use crate::job::{Fault, Job};
use crate::supplied::Supplied;
use crate::verdicts::{ERROR_TEXT, Expected, FAULTS, HEALTHY, Verdicts, is_bad, verdict_of};

pub fn each_gets_its_verdict(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let cases = [crash_every_20_seconds, restart_loop, out_of_memory, checkpoints_fail, port_blocked, slow_savepoint];
    Verdicts::during(&install, |verdicts| verdicts.side_by_side(&cases)).assert_always_ready();
}

fn restart_loop(verdicts: &Verdicts) {
    let job = verdicts.start(Job::application(verdicts.install, "restart-loop"));
    throw(verdicts, &job, Fault::Throw, "a restart loop");
}

fn crash_every_20_seconds(verdicts: &Verdicts) {
    let job = Job::application(verdicts.install, "crashes").with_setting("restart-strategy.type", "fixed-delay");
    let job = verdicts.start(job.with_setting("restart-strategy.fixed-delay.attempts", "1000"));
    throw(verdicts, &job, Fault::ThrowAfter20Seconds, "a crash every 20 s");
}

fn throw(verdicts: &Verdicts, job: &Job, fault: Fault, title: &str) {
    job.start_fault(fault);
    job.until_answer_has("/exceptions", ERROR_TEXT);
    let began = Instant::now();
    let shown = verdicts.until_shown(Expected {
        fault: title,
        name: &job.name,
        counted_from: "the first exception",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "restart-loop",
    });
    assert!(shown.explained["message"].as_str().unwrap().contains(ERROR_TEXT), "{:#}", shown.explained);

    // Long enough for each source of evidence to be read again.
    until_samples(verdicts, job, 70);
    let history = verdicts.history(&job.name, Some(began));
    verdicts.until_recovered(&shown, "no more exceptions", || job.end_fault(fault));
    let lapse = history.iter().skip_while(|(_, item)| !is_bad(item)).find(|(_, item)| !is_bad(item));
    assert!(lapse.is_none(), "{lapse:#?}");
}

fn out_of_memory(verdicts: &Verdicts) {
    let job = verdicts.start(Job::application(verdicts.install, "out-of-memory"));
    job.start_fault(Fault::EatMemory);
    job.until_answer_has("/exceptions", "OOMKilled");
    let shown = verdicts.until_shown(Expected {
        fault: "each TaskManager is OOMKilled",
        name: &job.name,
        counted_from: "the first kill",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "out-of-memory",
    });
    until_samples(verdicts, &job, 30);
    verdicts.until_recovered(&shown, "no more kills", || job.end_fault(Fault::EatMemory));
}

fn checkpoints_fail(verdicts: &Verdicts) {
    let job = Job::application(verdicts.install, "checkpoints")
        .with_setting("execution.checkpointing.timeout", "10s")
        .with_setting("execution.checkpointing.tolerable-failed-checkpoints", "1000");
    let job = verdicts.start(job);
    job.start_fault(Fault::BlockSnapshots);
    job.until_answer_has("/checkpoints", "Checkpoint expired");
    let shown = verdicts.until_shown(Expected {
        fault: "every checkpoint fails",
        name: &job.name,
        counted_from: "the first failure",
        sidecar: "Degraded, unknown",
        command: "Degraded, unknown",
        rule: "checkpoints-fail",
    });
    verdicts.until_recovered(&shown, "checkpoints that complete", || job.end_fault(Fault::BlockSnapshots));
}

fn port_blocked(verdicts: &Verdicts) {
    let install = verdicts.install;
    let job = verdicts.start(Job::application(install, "unreachable"));
    let address = |pod: &Value| pod["status"]["podIP"].as_str().unwrap().to_owned();
    let (operator, job_manager) = (address(&install.pod()), address(&job.pods("jobmanager")[0]));
    install.node.block_traffic(&operator, &job_manager);
    let shown = verdicts.until_shown(Expected {
        fault: "the operator's pod cannot reach port 8081",
        name: &job.name,
        counted_from: "the first dropped packet",
        sidecar: "Degraded, cluster",
        // The API server's proxy does reach the port.
        command: "Degraded, unknown",
        rule: "not-observed",
    });
    verdicts.until_recovered(&shown, "opening the port", || install.node.unblock_traffic(&operator, &job_manager));
}

fn slow_savepoint(verdicts: &Verdicts) {
    let job = verdicts.start(Job::application(verdicts.install, "slow-savepoint"));
    job.start_fault(Fault::BlockSnapshots);
    job.edit(&json!({"restartNonce": 1}));
    let events = format!("get events --field-selector involvedObject.name={},reason=Suspended -o name", job.name);
    job.wait("the savepoint", || require(verdicts.install.kubectl(TENANT, &events).stdout, |names| !names.is_empty()));

    let began = Instant::now();
    // Longer than any fault takes to show.
    until_samples(verdicts, &job, 130);
    verdicts.until_explained(&job.name, "Progressing, none", "taking-savepoint");
    let mut said: Vec<_> = verdicts.history(&job.name, Some(began)).iter().map(|(_, item)| verdict_of(item)).collect();
    let samples = format!("all {} samples", said.len());
    said.dedup();
    assert_eq!(said, ["Progressing, none"]);
    FAULTS.add(&["a slow savepoint", &said[0], &samples, "the Event `Suspended`", "the same", "`taking-savepoint`"]);

    job.end_fault(Fault::BlockSnapshots);
    job.until_running();
    verdicts.until(&job.name, HEALTHY);
    let bad = verdicts.history(&job.name, None).into_iter().find(|(_, item)| is_bad(item));
    assert!(bad.is_none(), "{bad:#?}");
}

fn until_samples(verdicts: &Verdicts, job: &Job, count: usize) {
    let since = Some(Instant::now());
    job.wait("more samples", || {
        require(verdicts.history(&job.name, since).len(), |seen| *seen >= count).map_err(|seen| seen.to_string())
    });
}
