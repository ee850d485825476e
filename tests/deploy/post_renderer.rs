//! deploy/helm/post-render.

use serde_json::json;
use test_support::helm::{Helm, IMAGE};
use test_support::{Process, documents};

use crate::{chart, of_kind, post_render, sidecar, with_sidecar};

#[test]
fn helm_3_and_4_pass_on_its_arguments() {
    let image = format!("registry.example.com:5000/probe@sha256:{}", "0".repeat(64));
    for helm in [Helm::V3, Helm::V4] {
        let arguments = [image.as_str(), "rbac-watch", "PROBE_NAMESPACE=a,b"];
        let rendered = documents(&helm.run(Process::command, "template", "", &arguments).exits(0).stdout);
        assert_eq!(sidecar(&rendered)["image"], image);
        assert_eq!(sidecar(&rendered)["env"][2], json!({"name": "PROBE_NAMESPACE", "value": "a,b"}));
        assert_eq!(of_kind(&rendered, "Service")["spec"]["publishNotReadyAddresses"], true);
        assert_eq!(of_kind(&rendered, "ClusterRoleBinding")["subjects"][0]["name"], "flink-operator");
    }
}

#[test]
fn variables_arrive_as_the_strings_that_were_typed() {
    let values = ["true", "5", "", "it's {a: b} # c=d", r#"$HOME "\n" %s"#];
    let arguments: Vec<_> = values.iter().enumerate().map(|(index, value)| format!("V{index}={value}")).collect();
    let rendered = with_sidecar(&chart(""), &arguments.iter().map(String::as_str).collect::<Vec<_>>());
    let given = &sidecar(&rendered)["env"].as_array().unwrap()[2..];
    assert_eq!(given.iter().map(|variable| &variable["value"]).collect::<Vec<_>>(), values);
}

#[test]
fn workloads_are_on_until_a_variable_replaces_the_setting() {
    let env =
        |arguments: &[&str]| sidecar(&with_sidecar(&chart(""), arguments))["env"].as_array().unwrap()[1..].to_vec();
    assert_eq!(env(&[]), [json!({"name": "PROBE_WORKLOADS", "value": "true"})]);
    assert_eq!(
        env(&["A=1", "PROBE_WORKLOADS=false", "A=2"]),
        [json!({"name": "PROBE_WORKLOADS", "value": "false"}), json!({"name": "A", "value": "2"})]
    );
}

#[test]
fn a_mistake_stops_the_install_and_is_named() {
    let (plain, by_values) = (chart(""), chart("-f deploy/helm/values.yaml"));
    let foreign = plain.replace("- name: flink-kubernetes-operator", "- name: manager");
    let cases: [(&str, &[&str], &str); 7] = [
        (&plain, &[], "must be the image"),
        (&plain, &["restart"], "must be the image"),
        (&plain, &["PROBE_CONFIG=/a/b"], "the image comes first"),
        (&plain, &[IMAGE, "restrat"], "'restrat' is neither"),
        ("", &[IMAGE], "no Deployment"),
        (&by_values, &[IMAGE], "not both"),
        (&foreign, &[IMAGE], "containers/0/name"),
    ];
    for (manifests, arguments, complaint) in cases {
        let outcome = post_render(manifests, arguments);
        assert!(
            outcome.code != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(complaint),
            "{outcome}"
        );
    }
}

#[test]
fn the_operators_watch_namespaces_must_be_repeated() {
    let values = test_support::scratch::file("values.yaml", "operatorPod: {env: [{name: WATCH_NAMESPACES, value: a}]}");
    let manifests = chart(&format!("-f {}", values.display()));
    assert!(post_render(&manifests, &[IMAGE]).exits(2).stderr.contains("WATCH_NAMESPACES"));
    assert_eq!(sidecar(&with_sidecar(&manifests, &["WATCH_NAMESPACES=a"]))["env"][2]["value"], "a");
}
