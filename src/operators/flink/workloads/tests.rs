use std::{collections::BTreeSet, time::Duration};

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    failure::Failure,
    rules::{BLUE_GREEN, Blame, EVERY_KIND, Effect, JOBS, SNAPSHOTS},
    *,
};
use crate::workloads::{
    Cause, Verdict,
    tracking::{DeploymentIndex, TrackedResource},
};

pub(super) const NOW: Millis = 1_800_000_000_000;
const MINUTE: Millis = 60_000;
pub(super) const DEADLINE: Duration = Duration::from_mins(10);

fn resource(changes: &Value) -> Box<dyn WorkloadResource> {
    Box::new(flink_resource(changes))
}

/// A job that was deployed an hour ago and has run since, with `changes` merged in.
pub(super) fn flink_resource(changes: &Value) -> FlinkResource {
    let recorded = json!({"spec": {"job": {"state": "running"}}}).to_string();
    let mut object = json!({
        "kind": "FlinkDeployment",
        "metadata": {"namespace": "a", "name": "job", "generation": 1, "creationTimestamp": "60m ago"},
        "spec": {"serviceAccount": "runner", "job": {}},
        "status": {
            "observedGeneration": 1,
            "jobManagerDeploymentStatus": "READY",
            "jobStatus": {"state": "RUNNING", "updateTime": "59m ago"},
            "reconciliationStatus": {
                "state": "DEPLOYED", "reconciliationTimestamp": "60m ago",
                "lastReconciledSpec": recorded, "lastStableSpec": recorded,
            },
        },
    });
    merge(&mut object, changes);
    resolve_times(&mut object);
    FlinkResource::read(&RawObject::json(&object.to_string(), "")).unwrap()
}

/// A dotted key is a path, and `null` removes.
fn merge(object: &mut Value, changes: &Value) {
    for (path, value) in changes.as_object().unwrap() {
        let path = path.replace("job=", "status.jobStatus.state").replace("jm=", "status.jobManagerDeploymentStatus");
        let path = path.replace("rollout.", "status.reconciliationStatus.");
        *path.split('.').fold(&mut *object, |node, key| &mut node[key]) = value.clone();
    }
}

fn resolve_times(value: &mut Value) {
    if let Some(minutes) = value.as_str().and_then(|text| text.strip_suffix("m ago")?.parse::<Millis>().ok()) {
        *value = k8s_openapi::jiff::Timestamp::from_millisecond(NOW - minutes * MINUTE).unwrap().to_string().into();
    }
    value.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).for_each(resolve_times);
    value.as_array_mut().into_iter().flatten().for_each(resolve_times);
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    is: String,
    with: Value,
    #[serde(default)]
    beside: Vec<Value>,
    /// For how many minutes it has been watched like this.
    watched: Option<Millis>,
    #[serde(default)]
    complete: bool,
}

#[test]
fn every_rule_has_a_case_and_every_case_its_verdict() {
    let examples: Vec<Example> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let mut used = BTreeSet::new();
    for Example { is, with, beside, watched, complete } in examples {
        let tracked = match watched {
            Some(minutes) => TrackedResource::new(resource(&with), None, DEADLINE, NOW - minutes * MINUTE),
            None => TrackedResource::unwatched(resource(&with)),
        };
        let others: Vec<_> = beside.iter().map(|changes| TrackedResource::unwatched(resource(changes))).collect();
        let judged = DeploymentIndex::new(others.iter().chain([&tracked]), DEADLINE, NOW).judge(&tracked, complete);
        let karmada = if judged.karmada() { "stay" } else { "move" };
        assert_eq!(format!("{} {:?} {} {karmada}", judged.rule, judged.verdict, judged.cause.as_str()), is, "{with}");
        assert_eq!(judged.cause == Cause::None, !judged.verdict.is_bad(), "{with}");
        used.insert(judged.rule);
    }
    let all = [EVERY_KIND, JOBS, SNAPSHOTS, BLUE_GREEN].into_iter().flatten();
    // A rule that copies the child's judgement reports the name of the child's rule.
    let all = all.filter(|rule| rule.effect != Effect::CopyRelated).map(|rule| rule.name);
    assert_eq!(all.filter(|name| !used.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_has_the_same_table() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/workloads.md")).unwrap();
    let rows = manual.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let written: Vec<_> = rows
        .filter(|row| row.len() == 6 && row[1].starts_with('`'))
        .map(|row| [row[1], row[3], row[4]].join(" "))
        .collect();
    let coded = [EVERY_KIND, JOBS, SNAPSHOTS, BLUE_GREEN].into_iter().flatten().map(|rule| {
        let verdict = if rule.effect == Effect::CopyRelated { "its".into() } else { format!("{:?}", rule.verdict) };
        let cause = match rule.blame {
            Blame::Fixed(Cause::None) => "",
            Blame::Fixed(cause) => cause.as_str(),
            Blame::ByError => "by the error",
            Blame::ByRelated => "its",
        };
        format!("`{}` {verdict} {cause}", rule.name)
    });
    assert_eq!(written, coded.collect::<Vec<_>>());
}

#[test]
fn one_restart_that_we_watch_is_not_yet_a_loop() {
    let mut earlier = Some(TrackedResource::new(resource(&json!({})), None, DEADLINE, NOW));
    let mut becomes = |state: &str, second: Millis, judged_at: Millis| {
        let changed = resource(&json!({"job=": state}));
        let tracked = TrackedResource::new(changed, earlier.take(), DEADLINE, NOW + second * 1000);
        DeploymentIndex::new([].into_iter(), DEADLINE, NOW + judged_at * 1000)
            .judge(earlier.insert(tracked), false)
            .verdict
    };
    assert_eq!(becomes("RESTARTING", 0, 59), Verdict::Progressing);
    assert_eq!(becomes("RESTARTING", 1, 61), Verdict::Degraded);
    assert_eq!(becomes("RUNNING", 70, 70), Verdict::Healthy);
    assert_eq!(becomes("RESTARTING", 80, 80), Verdict::Degraded);
    assert_eq!(becomes("RUNNING", 85, 200), Verdict::Degraded);
    assert_eq!(becomes("RUNNING", 85, 240), Verdict::Healthy);
}

#[test]
fn an_unreadable_child_is_the_one_to_correct_and_no_later_status_will_help() {
    let child = json!({"metadata.name": "job-blue", "metadata.generation": 2, "spec.flinkConfiguration": []});
    let parent = json!({"kind": "FlinkBlueGreenDeployment", "status.blueGreenState": "ACTIVE_BLUE"});
    let resources = [child, parent].map(|changes| TrackedResource::unwatched(resource(&changes)));
    let [child, parent] =
        resources.each_ref().map(|tracked| DeploymentIndex::new(resources.iter(), DEADLINE, NOW).judge(tracked, true));
    assert!(child.message().ends_with("correct or delete it: spec.flinkConfiguration is not a map"), "{child:?}");
    assert!(!child.maybe_stale);
    assert_eq!(
        parent.message(),
        "the operator cannot read its active FlinkDeployment: spec.flinkConfiguration is not a map"
    );
}

#[test]
fn the_next_step_points_at_what_is_at_fault() {
    let blue_green = |mut changes: Value| {
        changes["kind"] = "FlinkBlueGreenDeployment".into();
        changes
    };
    let edited = json!({
        "spec": {"template": {"spec": {"image": "b"}}},
        "status.blueGreenState": "ACTIVE_BLUE",
        "status.lastReconciledSpec": r#"{"spec":{"template":{"spec":{"image":"a"}}}}"#,
    });
    let in_transition = json!({"status": {"blueGreenState": "TRANSITIONING_TO_GREEN", "abortTimestamp": "11m ago"}});
    let unreadable = json!({"spec.template.spec.flinkConfiguration": "a: b"});
    let failing = json!({"status.blueGreenState": "ACTIVE_BLUE", "job=": "FAILING"});
    let context = JudgeContext {
        now: NOW,
        deadline: DEADLINE,
        unsettled_since: Some(NOW - 11 * MINUTE),
        ..JudgeContext::default()
    };
    for (changes, rule, advice) in [
        (blue_green(edited), "template-ignored", "probe doctor"),
        (blue_green(in_transition), "transition-stuck", "probe doctor"),
        (blue_green(unreadable), "stops-operator", "correct the spec"),
        (blue_green(failing), "transition-failed", "job-blue or job-green"),
        (json!({"kind": "FlinkStateSnapshot", "status": null}), "snapshot-never-seen", "probe doctor"),
    ] {
        let resource = resource(&changes);
        let judged = resource.judge(&context);
        let step = resource.next_step(&judged, NOW).unwrap();
        assert!(judged.rule == rule && step.contains(advice), "{changes}: {}: {step}", judged.rule);
    }
}

#[test]
fn an_error_gives_its_cause_and_one_line() {
    let exception = |class: &str, message: &str, reason: &str, causes: Value| {
        json!({"type": class, "message": message, "additionalMetadata": {"reason": reason}, "throwableList": causes})
            .to_string()
    };
    let failed = |reason, message| exception("x.DeploymentFailedException", message, reason, json!([]));
    let wrapped = |class: &str, message: &str| {
        let causes = json!([{"type": "x.ClusterDeploymentException", "message": "Could not deploy."}, {"type": class, "message": message}]);
        exception("x.ReconciliationException", "x.ClusterDeploymentException: Could not deploy.", "", causes)
    };
    let api = |message: &str, code: u16| {
        let text = format!(
            "Failure executing: POST at: https://api/x. Message: {message}. Received status: Status(code={code})."
        );
        wrapped("io.fabric8.KubernetesClientException", &text)
    };
    let forbidden = |user| format!("pods is forbidden: User \"system:serviceaccount:{user}\" cannot list");
    for (error, cause, line) in [
        (
            failed("ErrImagePull", "r.example/ timeout:4: not found"),
            Cause::User,
            "ErrImagePull: r.example/ timeout:4: not found",
        ),
        (
            failed("ImagePullBackOff", "Back-off pulling image \"a/session-timeout\""),
            Cause::User,
            "ImagePullBackOff: Back-off",
        ),
        (failed("ErrImagePull", "dial tcp: lookup r.example: no such host"), Cause::Cluster, "ErrImagePull: dial tcp"),
        (failed("ErrImagePull", "429 Too Many Requests"), Cause::Cluster, "ErrImagePull: 429"),
        (failed("OOMKilled", ""), Cause::User, "OOMKilled: DeploymentFailedException"),
        (failed("FailedCreate", "forbidden: exceeded quota: cpu"), Cause::Cluster, "FailedCreate: forbidden"),
        (failed("FailedCreate", "violates PodSecurity \"restricted\""), Cause::User, "FailedCreate: violates"),
        (failed("FailedMount", "configmap \"x\" not found"), Cause::User, "FailedMount: configmap"),
        (failed("FailedMount", "timed out waiting for the condition"), Cause::Cluster, "FailedMount: timed out"),
        (
            api("Deployment \"x\" is invalid: bad", 422),
            Cause::User,
            "Could not deploy: KubernetesClientException: Deployment \"x\" is invalid: bad",
        ),
        (
            api(&forbidden("ops:operator"), 403),
            Cause::Operator,
            "Could not deploy: KubernetesClientException: pods is forbidden",
        ),
        (
            api(&forbidden("a:runner"), 403),
            Cause::User,
            "Could not deploy: KubernetesClientException: pods is forbidden",
        ),
        (api("etcd is down", 503), Cause::Cluster, "Could not deploy: KubernetesClientException: etcd is down"),
        (
            wrapped("java.lang.ClassNotFoundException", "a.Main"),
            Cause::User,
            "Could not deploy: ClassNotFoundException: a.Main",
        ),
        (
            wrapped("java.io.FileNotFoundException", "https://r.example/a.jar"),
            Cause::User,
            "Could not deploy: FileNotFoundException",
        ),
        (
            "x.AException: outer\n\tat a.B(B.java:1)\nCaused by: y.BException: the root\n\tat c.D".into(),
            Cause::Unknown,
            "BException: the root",
        ),
        ("x.SinkException: statusCode=403, then code=503".into(), Cause::Unknown, "SinkException: statusCode=403"),
        (failed("ErrImagePull", "Head \"https://r.example/v2/\": EOF"), Cause::Cluster, "ErrImagePull: Head"),
        ("Job Not Found".into(), Cause::Unknown, "Job Not Found"),
        ("{\"type\":\"cut off".into(), Cause::Unknown, "{\"type\":\"cut off"),
    ] {
        let failure = Failure::read(&error, Some("system:serviceaccount:a:runner"));
        assert!(failure.cause == cause && failure.line.as_ref().unwrap().starts_with(line), "{error}: {failure:?}");
    }
}

#[test]
fn what_a_job_threw_is_the_users_unless_the_root_cause_is_outside_it() {
    let outer = "org.apache.flink.runtime.JobException: Recovery is suppressed by NoRestartBackoffTimeStrategy";
    for (root, cause) in [
        ("java.lang.IllegalArgumentException: timeout must be positive", Cause::User),
        ("java.lang.NullPointerException", Cause::User),
        ("java.lang.Exception: Pod terminated, reason=OOMKilled", Cause::User),
        ("java.net.ConnectException: Connection refused", Cause::Unknown),
        ("org.apache.kafka.common.errors.TimeoutException: Expiring 3 records", Cause::Unknown),
        ("x.JobMasterException: TaskManager with id a is no longer reachable.", Cause::Unknown),
        ("x.NoResourceAvailableException: no slots", Cause::Cluster),
    ] {
        let wrapper = "java.io.IOException: Failed to deserialize";
        let thrown = |message| json!({"type": "org.apache.flink.util.SerializedThrowable", "message": message});
        let mut status = thrown(outer);
        status["throwableList"] = json!([thrown(wrapper), thrown(root)]);
        let trace = format!("{wrapper}\n\tat a.B(B.java:1)\nCaused by: {root}\n\tat c.D(D.java:2)");
        let class = root.split(':').next().unwrap().rsplit('.').next().unwrap();
        for failure in [Failure::read(&status.to_string(), None), Failure::thrown_by_job(&trace)] {
            assert!(failure.cause == cause && failure.line.as_ref().unwrap().contains(class), "{root}: {failure:?}");
        }
    }
    assert_eq!(Failure::thrown_by_job(outer).cause, Cause::Unknown);
}

#[test]
fn a_long_message_keeps_its_class_and_both_ends_once() {
    let root = format!("Sum of {} exceeds the total.", "many parts, ".repeat(50));
    let causes = json!([{"type": "x.ConfigException", "message": root}]);
    let error =
        json!({"type": "x.ReconciliationException", "message": format!("Bad memory: {root}"), "throwableList": causes});
    let line = Failure::read(&error.to_string(), None).line.unwrap();
    assert!(line.starts_with("ConfigException: Bad memory: Sum of") && line.ends_with("exceeds the total."), "{line}");
    assert!(line.matches("Sum of").count() == 1 && line.len() < 320, "{line}");
}

fn any_json() -> impl Strategy<Value = Value> {
    let word =
        prop::sample::select(vec!["", "RUNNING", "FAILED", "READY", "ACTIVE_BLUE", "suspended", "5m ago", "{}", "[1]"]);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        word.prop_map(Value::from),
        any::<String>().prop_map(Value::from)
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        let fields = prop::collection::btree_map("state|message|type|spec|job|throwableList", inner.clone(), 0..3);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Value::from), fields.prop_map(|fields| json!(fields))]
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_value_breaks_the_judge_or_reaches_a_terminal(
        kind in prop::sample::select(&crate::operators::flink::FlinkKind::ALL[..]),
        path in prop::sample::select(vec![
            "spec", "spec.job", "spec.template", "status", "status.error", "job=", "jm=", "status.jobStatus", "status.state",
            "status.conditions", "status.blueGreenState", "status.lastReconciledSpec", "rollout.lastReconciledSpec",
            "rollout.reconciliationTimestamp", "metadata.generation", "metadata.deletionTimestamp", "metadata.name",
        ]),
        value in any_json(),
    ) {
        let resource = resource(&json!({"kind": kind.name(), path: value}));
        let judged = resource.judge(&JudgeContext { now: NOW, deadline: DEADLINE, ..JudgeContext::default() });
        prop_assert!(!(judged.message() + resource.id().name).contains(char::is_control));
        prop_assert_eq!(judged.cause == Cause::None, !judged.verdict.is_bad());
    }
}
