use serde_json::{Value, json};

use super::unreadable_field;
use crate::operators::flink::{
    FlinkKind,
    FlinkKind::{BlueGreen, Deployment, SessionJob, Snapshot},
};

const TOO_LARGE: Option<&str> = Some("does not fit a 32-bit integer");
const NOT_A_MAP: Option<&str> = Some("is not a map");

/// An object with nothing but this JSON at this path, in which `[0]` is a list.
fn object(path: &str, value: &str) -> String {
    path.rsplit('.').fold(value.into(), |inner, step| match step.strip_suffix("[0]") {
        Some(list) => format!(r#"{{"{list}": [{inner}]}}"#),
        None => format!(r#"{{"{step}": {inner}}}"#),
    })
}

fn assert_problem(kind: FlinkKind, path: &str, value: &str, problem: Option<&str>) {
    let expected = problem.map(|problem| format!("{path} {problem}"));
    assert_eq!(unreadable_field(kind, &object(path, value)), expected, "{kind:?} {path}: {value:.80}");
}

#[test]
fn a_flink_configuration_must_be_a_map() {
    for (kind, path) in [
        (Deployment, "spec.flinkConfiguration"),
        (SessionJob, "spec.flinkConfiguration"),
        (BlueGreen, "spec.template.spec.flinkConfiguration"),
    ] {
        for value in [r#""a: b""#, r#""{}""#, r#""""#, "[]", r#"[{"a": "b"}]"#, "1", "true"] {
            assert_problem(kind, path, value, NOT_A_MAP);
        }
        for value in ["{}", "null", r#"{"a": [1e99, null], "flinkConfiguration": "", "parallelism": 3000000000}"#] {
            assert_problem(kind, path, value, None);
        }
    }
}

#[test]
fn only_32_bit_fields_have_a_32_bit_limit() {
    let port = "spec.taskManager.podTemplate.spec.containers[0].livenessProbe.httpGet.port";
    let mode = "spec.podTemplate.spec.volumes[0].secret.defaultMode";
    for (kind, path, value, problem) in [
        (Deployment, "spec.job.parallelism", "2147483647", None),
        (Deployment, "spec.job.parallelism", "2147483648", TOO_LARGE),
        (Deployment, "spec.job.parallelism", "-2147483648", None),
        (Deployment, "spec.job.parallelism", "-2147483649", TOO_LARGE),
        (SessionJob, "spec.job.parallelism", "3e9", TOO_LARGE),
        (BlueGreen, "spec.template.spec.jobManager.replicas", "3000000000", TOO_LARGE),
        (Snapshot, "spec.backoffLimit", "3000000000", TOO_LARGE),
        (Snapshot, "status.failures", "3000000000", TOO_LARGE),
        (Deployment, "spec.restartNonce", "1800000000000", None),
        (Deployment, "spec.podTemplate.spec.securityContext.runAsUser", "4294967294", None),
        (Deployment, port, "3000000000", TOO_LARGE),
        (Deployment, port, r#""3000000000""#, None),
        (Deployment, mode, "420", None),
        (Deployment, mode, "2147483648", TOO_LARGE),
        (Deployment, mode, "3000000000", None),
        (Deployment, mode, "3e9", None),
        (Deployment, mode, "1077777777777", TOO_LARGE),
    ] {
        assert_problem(kind, path, value, problem);
    }
}

#[test]
fn what_the_api_server_refuses_or_drops_does_not_count() {
    for (kind, path, value) in [
        (Deployment, "spec.job.parallelism", r#""many""#),
        (Deployment, "spec.podTemplate", r#""text""#),
        (Deployment, "spec.podTemplate.spec.containers", r#"{"priority": 3000000000}"#),
        (SessionJob, "spec.taskManager.replicas", "3000000000"),
        (BlueGreen, "spec.flinkConfiguration", "[]"),
        (Snapshot, "spec.flinkConfiguration", "[]"),
        (Deployment, "spec", "{ cut off"),
    ] {
        assert_problem(kind, path, value, None);
    }
}

#[test]
fn the_phrase_gives_the_position_in_a_list_but_no_key_of_the_user() {
    let container = |quantity: Value| json!({"env": null, "resources": {"limits": {"hunter2": quantity}}});
    let containers = [json!("1Gi"), json!(3_000_000_000_u64), json!("nonsense"), json!("")].map(container);
    let object = json!({"spec": {"job": null, "podTemplate": {"spec": {"containers": containers}}}});
    assert_eq!(
        unreadable_field(Deployment, &format!("{object:#}")).unwrap(),
        "spec.podTemplate.spec.containers[3].resources.limits.* is an empty quantity"
    );
}

#[test]
fn nesting_counts_from_the_top_of_the_object_and_not_inside_strings() {
    let nested = |levels: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(levels - 1), "]".repeat(levels - 1));
    for (kind, path, deepest) in [
        (Deployment, "spec.flinkConfiguration", 996),
        (BlueGreen, "spec.template.spec.flinkConfiguration", 994),
        (Snapshot, "metadata.managedFields", 996),
    ] {
        assert_problem(kind, path, &nested(deepest), None);
        assert_problem(kind, path, &nested(deepest + 1), Some("is nested too deeply"));
        let wide = json!({"text": format!("\"{}", "{".repeat(5000)), "list": vec![json!({}); 5000]});
        assert_problem(kind, path, &wide.to_string(), None);
    }
}
