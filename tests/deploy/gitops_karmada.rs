//! What `deploy/gitops/karmada` renders. The gitops suite runs it under Karmada itself.

use serde_json::{Value, json};
use test_support::helm::{path_with_tools, run};
use test_support::{Probe, Process, documents, project_path};

use crate::of_kind;

fn rendered() -> Vec<Value> {
    let mut kubectl = Process::command("kubectl");
    kubectl.env("PATH", path_with_tools()).arg("kustomize").arg(project_path("deploy/gitops/karmada"));
    documents(&run(&mut kubectl).exits(0).stdout)
}

#[test]
fn the_script_names_the_fields_of_the_stamp_in_order() {
    let object = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "metadata": {"name": "count", "generation": 7},
        "spec": {"job": {}},
        "status": {
            "observedGeneration": 6,
            "jobStatus": {"state": "RUNNING"},
            "jobManagerDeploymentStatus": "READY",
            "blueGreenState": "ACTIVE_BLUE",
        },
    });
    let objects = rendered();
    let customizations = &of_kind(&objects, "ResourceInterpreterCustomization")["spec"]["customizations"];
    let script = customizations["healthInterpretation"]["luaScript"].as_str().unwrap();

    // Each line of the list names one field, by its quoted keys.
    let lines = script.lines().skip_while(|line| !line.contains("function stamp(")).skip(2);
    let value = |line: &str| {
        let keys = line.split('"').skip(1).step_by(2);
        keys.fold(&object, |parent, key| &parent[key]).to_string().replace('"', "")
    };
    let values: Vec<_> = lines.take_while(|line| line.trim() != r#"}, "/")"#).map(value).collect();

    let report = Probe::new("workloads -o json -f -").stdin(object.to_string()).run().json();
    assert_eq!(report["items"][0]["stamp"], values.join("/"));
}

#[test]
fn the_policy_takes_only_labelled_jobs_and_runs_one_copy_of_each() {
    let objects = rendered();
    let policy = &of_kind(&objects, "ClusterPropagationPolicy")["spec"];
    let labelled = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "labelSelector": {"matchLabels": {"operator-probe/failover": "true"}},
    });
    assert_eq!(policy["resourceSelectors"], json!([labelled]));
    assert_eq!(policy["preemption"], "Never");
    assert_eq!(policy["placement"]["spreadConstraints"][0]["maxGroups"], 1);
    assert_eq!(policy["failover"]["application"]["purgeMode"], "Directly");
}

#[test]
fn the_toleration_is_above_the_default_deadline() {
    let help = Probe::new("serve --help").run().exits(0).stdout;
    let (_, after_flag) = help.split_once("--deadline <DURATION>").unwrap();
    let (_, default) = after_flag.split_once("[default:").unwrap();
    let minutes: u64 = default.split_once("m]").unwrap().0.trim().parse().unwrap();

    let objects = rendered();
    let failover = &of_kind(&objects, "ClusterPropagationPolicy")["spec"]["failover"]["application"];
    assert!(failover["decisionConditions"]["tolerationSeconds"].as_u64().unwrap() > minutes * 60);
}
