//! deploy/helm/post-render.

use serde_json::json;
use test_support::helm::{Helm, IMAGE, run};
use test_support::{Process, documents, project_path};

use crate::{of_kind, sidecar};

#[test]
fn helm_3_and_4_pass_on_its_arguments() {
    let image = format!("registry.example.com:5000/probe@sha256:{}", "0".repeat(64));
    for helm in [Helm::V3, Helm::V4] {
        let arguments = [image.as_str(), "rbac-watch", "PROBE_NAMESPACE=a,b"];
        let rendered = documents(&helm.run(Process::command, "template", "", &arguments).exits(0).stdout);
        assert_eq!(sidecar(&rendered)["image"], image);
        assert_eq!(sidecar(&rendered)["env"][3], json!({"name": "PROBE_NAMESPACE", "value": "a,b"}));
        assert_eq!(of_kind(&rendered, "Service")["spec"]["publishNotReadyAddresses"], true);
        assert_eq!(of_kind(&rendered, "ClusterRoleBinding")["subjects"][0]["name"], "flink-operator");
    }
}

#[test]
fn helm_3_and_4_stop_and_show_why_it_refused() {
    for helm in [Helm::V3, Helm::V4] {
        let outcome = helm.run(Process::command, "template", "", &[IMAGE, "PROBE_GRACE=120"]).exits(1);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains("PROBE_GRACE=120: time unit needed"), "{outcome}");
    }
}

#[test]
fn it_says_when_probe_is_not_on_the_path() {
    let script = || {
        let mut script = Process::command(project_path("deploy/helm/post-render"));
        script.arg(IMAGE).env("PATH", "/usr/bin:/bin");
        script
    };
    assert!(run(&mut script()).exits(2).stderr.contains("needs probe on PATH"));
    assert!(run(script().env("HELM_PLUGIN_NAME", "operator-probe")).stdout.contains("needs probe on PATH"));
}
