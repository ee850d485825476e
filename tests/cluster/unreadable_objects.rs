//! Objects that the operator cannot read.

use serde_json::{Value, json};
use test_support::{Cluster, Probe, Report, documents, flink};

use crate::tenant;

const SECRET: &str = "hunter2";
const STOPS: &str = "the operator cannot read it, and stops on it for every tenant; correct or delete it";

const OBJECTS: &str = r#"
apiVersion: flink.apache.org/v1beta1
kind: FlinkBlueGreenDeployment
metadata: {name: block-of-text}
spec:
  template:
    spec:
      flinkConfiguration: |
        s3.secret-key: hunter2
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkSessionJob
metadata: {name: canary, labels: {flink.apache.org/canary: "true"}}
spec: {job: {parallelism: 3000000000}}
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: empty-limit}
spec: {podTemplate: {spec: {containers: [{name: main, resources: {limits: {hunter2: ""}}}]}}}
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkStateSnapshot
metadata: {name: held-by-finalizer, finalizers: [example.com/keep]}
spec: {backoffLimit: 2147483648}
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: sound}
spec: {restartNonce: 1800000000000, flinkConfiguration: {a: {b: [c]}}, job: {parallelism: 2147483647}}
"#;

/// The unreadable ones among `OBJECTS`, by name.
const FIELDS: [(&str, &str); 4] = [
    ("block-of-text", "spec.template.spec.flinkConfiguration is not a map"),
    ("canary", "spec.job.parallelism does not fit a 32-bit integer"),
    ("empty-limit", "spec.podTemplate.spec.containers[0].resources.limits.* is an empty quantity"),
    ("held-by-finalizer", "spec.backoffLimit does not fit a 32-bit integer"),
];

fn expected(fields: &[(&str, &str)]) -> Vec<Value> {
    fields.iter().map(|(name, field)| json!([name, "user", format!("{STOPS}: {field}")])).collect()
}

fn failed(items: &Value) -> Vec<Value> {
    let failed = items.as_array().into_iter().flatten().filter(|item| item["verdict"] == "Failed");
    let mut failed: Vec<_> = failed.map(|item| json!([item["name"], item["cause"], item["message"]])).collect();
    failed.sort_by_key(Value::to_string);
    failed
}

#[test]
fn a_file_names_them_in_yaml_and_in_json() {
    let list = json!({"kind": "List", "items": documents(OBJECTS)});
    for file in [OBJECTS.to_owned(), list.to_string(), format!("{list:#}")] {
        let report = Probe::new("workloads -f -").stdin(&file).report(1);
        assert_eq!(failed(&report["items"]), expected(&FIELDS), "{file}");
        assert_eq!(report.list("items").len(), FIELDS.len() + 1);
    }
}

#[test]
fn the_command_and_the_sidecar_name_them_until_they_are_corrected() {
    let (cluster, (account, namespace)) = (Cluster::shared(), tenant());
    account.grant(&namespace, flink::OPERATOR_RULES);
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    let mut objects = documents(OBJECTS);
    for object in &mut objects {
        object["metadata"]["namespace"] = json!(namespace);
    }
    cluster.apply(&objects);
    cluster.delete(&objects[3..4]);

    // No later status can fix them, so a gate does not wait.
    let report = account.probe(&format!("workloads -n {namespace} --wait 1h")).report(1);
    assert_eq!(failed(&report["items"]), expected(&FIELDS));

    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    let until = |fields| {
        sidecar.until("the verdicts", |status: &Report| failed(&status["workloads"]["items"]) == expected(fields))
    };
    let status = until(&FIELDS);
    for told in [status.to_string(), sidecar.assert_status("/metrics", 200).body, sidecar.logs()] {
        assert!(!told.contains(SECRET), "{told}");
    }

    let corrected = json!({"spec": {"template": {"spec": {"flinkConfiguration": {"a": "b"}}}}});
    cluster.patch(&cluster.path_of(&objects[0]), &corrected);
    until(&FIELDS[1..]);
}
