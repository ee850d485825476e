//! deploy/gitops/flux, as kustomize renders it. Flux's own library and controllers judge it in tests/gitops.

use std::fs;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{Probe, Process, project_path, scratch};

use crate::examples::build;
use crate::{of_kind, shipped};

const KUSTOMIZATION: [&str; 2] = ["kustomize.toolkit.fluxcd.io/v1", "Kustomization"];
const HELM_RELEASE: [&str; 2] = ["helm.toolkit.fluxcd.io/v2", "HelmRelease"];

fn object([api_version, kind]: [&str; 2]) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "jobs"}, "spec": {"interval": "10m"}})
}

fn with_component(objects: &[Value]) -> Vec<Value> {
    let folder = scratch::dir();
    run(Process::command("cp").arg("-R").arg(project_path("deploy/gitops/flux")).arg(&folder)).exits(0);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    fs::write(folder.join("objects.yaml"), list.to_string()).unwrap();
    fs::write(folder.join("kustomization.yaml"), "resources: [objects.yaml]\ncomponents: [flux]").unwrap();
    build(&folder)
}

fn checks() -> Vec<Value> {
    shipped("deploy/gitops/flux/checks.yaml")["healthCheckExprs"].as_array().unwrap().clone()
}

#[test]
fn kustomizations_and_helm_releases_get_a_check_for_each_kind() {
    let rendered = with_component(&[object(KUSTOMIZATION), object(HELM_RELEASE)]);
    assert_eq!(rendered.len(), 2);
    for object in &rendered {
        assert_eq!(object["spec"], json!({"interval": "10m", "healthCheckExprs": checks()}));
    }
    for crd in test_support::flink::crds() {
        of_kind(&checks(), crd["spec"]["names"]["kind"].as_str().unwrap());
    }
}

#[test]
fn checks_for_other_kinds_stay_and_one_for_a_flink_kind_is_replaced() {
    let other = json!({"apiVersion": "example.com/v1", "kind": "Widget", "current": "status.ready"});
    let flink = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "current": "true"});
    let mut kustomization = object(KUSTOMIZATION);
    kustomization["spec"]["healthCheckExprs"] = json!([other, flink]);
    let rendered = with_component(&[kustomization]);
    assert_eq!(rendered[0]["spec"]["healthCheckExprs"], json!([vec![other], checks()].concat()));
    assert_eq!(with_component(&rendered), rendered);
}

#[test]
fn an_object_that_opts_out_or_has_no_such_field_stays_as_it_is() {
    let mut opted_out = [object(KUSTOMIZATION), object(HELM_RELEASE)];
    for object in &mut opted_out {
        object["metadata"]["labels"] = json!({"operator-probe/health-checks": "disabled"});
    }
    let others = [["helm.toolkit.fluxcd.io/v2beta1", "HelmRelease"], ["example.com/v1", "Kustomization"]].map(object);
    let objects = [opted_out, others].concat();
    let rendered = with_component(&objects);
    assert_eq!(rendered.len(), objects.len());
    assert!(objects.iter().all(|object| rendered.contains(object)), "{rendered:#?}");
}

#[test]
fn each_expression_lists_the_fields_of_the_stamp_in_order() {
    let job = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkDeployment",
        "metadata": {"name": "job", "generation": 7},
        "status": {
            "observedGeneration": 6,
            "jobStatus": {"state": "RUNNING"},
            "jobManagerDeploymentStatus": "READY",
            "blueGreenState": "ACTIVE_BLUE",
        },
    });
    let report = Probe::new("workloads -o json -f -").stdin(job.to_string()).run().json();
    let read = |field: &str| {
        let value = field.trim().split(".?").fold(&job, |parent, key| &parent[key]);
        value.to_string().replace('"', "")
    };
    for check in checks().iter().filter(|check| check["kind"] != "FlinkStateSnapshot") {
        for key in ["inProgress", "failed", "current"] {
            let (_, rest) = check[key].as_str().unwrap().split_once("== [").unwrap();
            let (fields, _) = rest.split_once(']').unwrap();
            let stamp = fields.split(',').map(read).collect::<Vec<_>>().join("/");
            assert_eq!(report["items"][0]["stamp"], stamp, "{key} of {}", check["kind"]);
        }
    }
}
