use serde_json::{Value, json};

use super::{job_manager::Answers, *};
use crate::{
    operators::flink::workloads::tests::{DEADLINE, NOW, flink_resource},
    workloads::{
        WorkloadResource,
        evidence::{Checkpointing, Evidence},
        runtime_client::CallError,
        time::format_time,
    },
};

fn ago(seconds: Millis) -> Millis {
    NOW - seconds * SECOND
}

fn time(seconds_ago: Millis) -> String {
    format_time(ago(seconds_ago)).unwrap()
}

fn running() -> FlinkResource {
    flink_resource(&json!({}))
}

/// A job that was deployed three minutes ago, and has waited for slots since.
fn waiting() -> FlinkResource {
    flink_resource(&json!({
        "job=": "CREATED", "status.jobStatus.updateTime": "2m ago",
        "rollout.reconciliationTimestamp": "3m ago", "rollout.lastStableSpec": null,
    }))
}

/// `RULE CAUSE`, or nothing.
fn named(fault: Option<&Fault>) -> String {
    fault.map(|fault| format!("{} {}", fault.rule, fault.cause.as_str())).unwrap_or_default()
}

fn pod(component: &str, age: Millis, status: &Value) -> Value {
    let metadata = json!({"name": "pod", "labels": {"component": component}, "creationTimestamp": time(age)});
    json!({"metadata": metadata, "status": status})
}

#[test]
fn a_pod_is_a_fault_only_once_its_trouble_has_lasted() {
    let unschedulable = |age, message: &str| {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        pod("taskmanager", age, &json!({"conditions": [refusal]}))
    };
    let container = |age, status: Value| pod("taskmanager", age, &json!({"containerStatuses": [status]}));
    let waits = |age, reason: &str, message: &str| {
        container(age, json!({"state": {"waiting": {"reason": reason, "message": message}}}))
    };
    let ended = |reason: &str, age, restarts: u32| {
        let end = json!({"terminated": {"reason": reason, "finishedAt": time(age)}});
        container(3000, json!({"restartCount": restarts, "lastState": end}))
    };
    let ready = |age| {
        let condition = json!({"type": "Ready", "status": "True", "lastTransitionTime": time(age)});
        pod("jobmanager", age, &json!({"conditions": [condition]}))
    };
    for (pod, expected) in [
        (unschedulable(60, "Insufficient cpu"), ""),
        (unschedulable(100, "Insufficient cpu"), "unschedulable cluster"),
        (unschedulable(100, "persistentvolumeclaim \"data\" not found"), "unschedulable user"),
        (waits(100, "ContainerCreating", ""), ""),
        (waits(10, "ErrImagePull", "dial tcp: i/o timeout"), ""),
        (waits(60, "ErrImagePull", "dial tcp: i/o timeout"), "image-pull cluster"),
        (waits(60, "ErrImagePull", "flink:1.99: not found"), "image-pull user"),
        (waits(60, "CreateContainerConfigError", "secret \"s3\" not found"), "container-fails user"),
        (ended("OOMKilled", 20, 1), "out-of-memory user"),
        (ended("OOMKilled", 2000, 1), ""),
        (ended("Error", 20, 1), ""),
        (ended("Error", 20, 2), "container-fails user"),
        (ended("Error", 2000, 9), ""),
        (ready(30), ""),
        (ready(120), "no-taskmanager unknown"),
    ] {
        let findings = pods::read(&waiting(), &[serde_json::from_value(pod.clone()).unwrap()], false, NOW);
        assert_eq!(named(findings.fault.as_ref()), expected, "{pod}");
    }
}

#[test]
fn events_count_only_if_they_are_recent_and_about_this_spec() {
    const THROWN: &str = "java.lang.IllegalStateException: bad record";
    const NO_SLOTS: &str = "x.NoResourceAvailableException: Could not acquire the minimum required resources.";
    let event = |message: &str, count: u32, first, last| {
        let (first, last) = (time(first), time(last));
        json!({"reason": "JobException", "message": message, "count": count, "firstTimestamp": first, "lastTimestamp": last})
    };
    for (resource, event, expected) in [
        (running(), event(THROWN, 2, 40, 20), ""),
        (running(), event(THROWN, 3, 60, 20), "restart-loop user"),
        (running(), event("java.net.ConnectException: refused", 3, 60, 20), "restart-loop unknown"),
        // A few in an hour are no loop, and neither is one that has ended.
        (running(), event(THROWN, 5, 3000, 20), ""),
        (running(), event(THROWN, 30, 290, 200), ""),
        (waiting(), event(NO_SLOTS, 1, 20, 20), "no-slots cluster"),
        (waiting(), event(NO_SLOTS, 1, 200, 200), ""),
    ] {
        let findings = events::read(&resource, &[serde_json::from_value(event.clone()).unwrap()], NOW);
        assert_eq!(named(findings.fault.as_ref()), expected, "{event}");
    }
}

#[test]
fn the_log_gives_the_last_root_exception_and_an_old_one_is_no_fault() {
    let log = |age, root: &str| {
        let lines = ["x.OldException: healed", "x.OuterException: no pod", "\tat a.B(B.java:1)", root, "INFO on we go"];
        lines.map(|line| format!("{} {line}", time(age))).join("\n")
    };
    let quota = "Caused by: io.fabric8.KubernetesClientException: pods \"a\" is forbidden: exceeded quota: cpu";
    let refused =
        "Caused by: x.ClientException: pods is forbidden: User \"system:serviceaccount:a:runner\" cannot list";
    for (log, expected) in
        [(log(10, quota), "over-quota cluster"), (log(900, quota), ""), (log(10, refused), "account-refused user")]
    {
        let findings = log::interpret(&waiting(), &log, false, NOW);
        assert_eq!(named(findings.fault.as_ref()), expected, "{log}");
        assert!(findings.facts[0].detail.as_ref().unwrap().contains("is forbidden"), "{:?}", findings.facts);
    }
}

/// A job with a checkpoint every minute, the last of which completed `age` seconds ago, with `failed` failures since.
fn checkpoints(age: Millis, failed: u64, restarts: u32) -> Answers {
    let completed = json!({"id": 100, "status": "COMPLETED", "latest_ack_timestamp": ago(age)});
    let failure = |number: u64| json!({"id": 100 + number, "status": "FAILED", "failure_timestamp": ago(1)});
    let history: Vec<_> = (1..=failed).rev().map(failure).chain([completed.clone()]).take(10).collect();
    let latest = json!({"completed": completed, "failed": (failed > 0).then(|| failure(failed))});
    let seen = json!({"counts": {"failed": failed}, "latest": latest, "history": history});
    let timing = Checkpointing { interval_seconds: 60, timeout_seconds: 600 };
    Answers { checkpoints: Some((serde_json::from_value(seen).unwrap(), timing)), restarts: Some(restarts) }
}

#[test]
fn checkpoints_are_judged_against_their_interval() {
    for (age, failed, expected, words) in [
        (30, 0, "", "30s old, at an interval of 1m"),
        (200, 2, "", "2 failed since"),
        (200, 3, "checkpoints-fail unknown", "3 failed since"),
        (2500, 40, "checkpoints-fail unknown", "40 failed since"),
        (700, 0, "", "11m 40s old"),
        (800, 0, "checkpoints-late unknown", "13m 20s old"),
    ] {
        let answers = Ok(Some(checkpoints(age, failed, 0)));
        let evidence = job_manager::interpret(&running(), answers, None, Rollout::Ready(None), NOW);
        assert_eq!(named(evidence.fault.as_deref()), expected, "{age} s, {failed} failed");
        assert!(evidence.facts[0].text.contains(words), "{:?}", evidence.facts);
    }
}

/// The fault after each look, a minute apart.
fn faults_over_time(rollout: Rollout, looks: Vec<Result<Option<Answers>, CallError>>) -> Vec<String> {
    let mut earlier = None;
    let look = |(answers, minute): (_, Millis)| {
        let evidence = job_manager::interpret(&running(), answers, earlier.as_ref(), rollout, NOW + minute * 60_000);
        named(earlier.insert(evidence).fault.as_deref())
    };
    looks.into_iter().zip(0..).map(look).collect()
}

#[test]
fn restarts_are_a_loop_only_while_their_count_keeps_growing() {
    let looks = [50, 50, 51, 51, 54, 55, 55].map(|restarts| Ok(Some(checkpoints(0, 0, restarts))));
    let in_loop = "restart-loop unknown";
    assert_eq!(faults_over_time(Rollout::Ready(None), looks.into()), ["", "", "", "", in_loop, in_loop, ""]);
}

#[test]
fn only_a_ready_job_manager_that_is_never_reached_is_a_fault() {
    let twice = |error: fn() -> CallError| vec![Err(error()), Err(error())];
    let (ready, unreachable) = (Rollout::Ready(Some(ago(600))), || CallError::Unreachable);
    assert_eq!(faults_over_time(ready, twice(unreachable)), ["", "jobmanager-unreachable cluster"]);
    assert_eq!(faults_over_time(Rollout::Ready(Some(NOW)), twice(unreachable)), ["", ""]);
    assert_eq!(faults_over_time(Rollout::Unknown, twice(unreachable)), ["", ""]);
    assert_eq!(faults_over_time(ready, twice(|| CallError::Unreadable("TLS".into()))), ["", ""]);
}

#[test]
fn evidence_corrects_the_status_only_while_it_can_still_be_true() {
    let found = |fault: Fault| Evidence { fault: Some(Box::new(fault)), ..Evidence::default() };
    let unschedulable = found(faults::UNSCHEDULABLE.with_cause(Cause::Cluster));
    let in_loop = found(faults::RESTART_LOOP.with_cause(Cause::User));
    let plain = JudgeContext { now: NOW, deadline: DEADLINE, ..JudgeContext::default() };
    let with = |evidence| JudgeContext { cluster: Some(evidence), ..plain };
    let rollout = |rollout| JudgeContext { rollout, ..plain };
    for (resource, context, expected) in [
        (waiting(), with(&unschedulable), "unschedulable Degraded cluster"),
        (running(), with(&unschedulable), "running Healthy none"),
        (running(), with(&in_loop), "restart-loop Degraded user"),
        (running(), rollout(Rollout::Unknown), "running Healthy none"),
        (running(), rollout(Rollout::NotReady(Some(ago(20)))), "jobmanager-not-ready Progressing none"),
        (running(), rollout(Rollout::NotReady(Some(ago(100)))), "no-jobmanager Degraded operator"),
        (running(), rollout(Rollout::Absent), "no-jobmanager Degraded unknown"),
        (
            running(),
            JudgeContext { operator_is_down: true, ..rollout(Rollout::Absent) },
            "no-jobmanager Degraded operator",
        ),
    ] {
        let judged = resource.judge(&context);
        assert_eq!(format!("{} {:?} {}", judged.rule, judged.verdict, judged.cause.as_str()), expected);
    }
}

#[test]
fn the_manual_lists_the_same_faults() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/evidence.md")).unwrap();
    let section = manual.split("\n## ").find(|section| section.starts_with("Faults")).unwrap();
    let written: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(written, faults::ALL.map(|fault| fault.rule));
}
