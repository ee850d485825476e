//! deploy/examples/flux under helm-controller.

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use test_support::{Cluster, crd, documents, project_path};

use super::controller::Controller;
use super::source;

/// With the real chart if `FLINK_OPERATOR_CHART` names it, and otherwise with the stand-in.
pub fn the_example_installs_the_sidecar() {
    let chart = std::env::var_os("FLINK_OPERATOR_CHART").map_or(project_path("tests/deploy/chart"), PathBuf::from);
    let cluster = Cluster::start();
    cluster.apply(&["Certificate", "Issuer"].map(|kind| crd("cert-manager.io", "v1", kind, &[])));
    let flux = Controller::start(&cluster, "helm-controller", "flink-system");

    let mut example = documents(&fs::read_to_string(project_path("deploy/examples/flux/release.yaml")).unwrap());
    // No kubelet runs, so the pod would never be ready.
    example[1]["spec"]["install"] = json!({"disableWait": true});
    // The stand-in needs a namespace to watch.
    example[1]["spec"]["values"] = json!({"watchNamespaces": [cluster.namespace()]});
    cluster.apply(&example);
    let release = &example[1];
    let version = release["spec"]["chart"]["spec"]["version"].as_str().unwrap();
    source::publish(&cluster, "HelmChart", "flink-system", "flink-system-flink-kubernetes-operator", &chart, version);
    println!("flux: {}", flux.until_ready_is(release, "True"));

    let deployment = cluster.get("/apis/apps/v1/namespaces/flink-system/deployments/flink-kubernetes-operator");
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    let names: Vec<_> = containers.iter().map(|container| &container["name"]).collect();
    assert_eq!(names, ["flink-kubernetes-operator", "flink-webhook", "probe"]);
    assert_eq!(containers[2]["image"], "registry.example.com/operator-probe:0.1.0");
    assert_eq!(containers[2]["env"][2], json!({"name": "PROBE_OPERATOR_VERSION", "value": version}));
    let service = cluster.get("/api/v1/namespaces/flink-system/services/flink-operator-webhook-service");
    assert_eq!(service["spec"]["publishNotReadyAddresses"], true);
}
