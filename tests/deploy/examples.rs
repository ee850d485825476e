//! deploy/examples. Argo CD and Flux do not run here; the kustomize builds that they would run do.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{Probe, Process, documents, project_path, scratch, tools};

use crate::{chart, inject, of_kind, sidecar};

const EXAMPLE_IMAGE: &str = "registry.example.com/operator-probe:0.1.0";

pub fn build(folder: &Path) -> Vec<Value> {
    let mut kustomize = Process::command(tools::bin_dir(&["kustomize"]).join("kustomize"));
    kustomize
        .args(["build", "--enable-helm", "--helm-command"])
        .arg(tools::bin_dir(&["kubernetes-helm=3"]).join("helm"));
    documents(&run(kustomize.arg(folder)).exits(0).stdout)
}

#[track_caller]
fn assert_protected(rendered: &[Value]) {
    assert_eq!(sidecar(rendered)["image"], EXAMPLE_IMAGE);
    assert_eq!(of_kind(rendered, "Service")["spec"]["publishNotReadyAddresses"], true);
}

#[test]
fn the_argo_cd_recipe_builds() {
    let copy = |from: &str, to: &Path| run(Process::command("cp").arg("-R").arg(project_path(from)).arg(to)).exits(0);
    let deploy = scratch::dir().join("deploy");
    let (recipe, charts) = (deploy.join("examples/argocd"), deploy.join("examples/argocd/charts"));
    copy("deploy", &deploy);
    // kustomize downloads no chart that it finds here.
    fs::create_dir(&charts).unwrap();
    copy("tests/deploy/chart", &charts.join("flink-kubernetes-operator"));
    assert_protected(&build(&recipe));
}

/// The chart after the post-renderer of the Flux example, with these of its options uncommented.
fn post_rendered_by_flux(options: &[&str]) -> Vec<Value> {
    let example = fs::read_to_string(project_path("deploy/examples/flux/release.yaml")).unwrap();
    let uncomment = |paragraph: &str| {
        let is_chosen = options.iter().any(|option| paragraph.contains(&format!("## {option}:")));
        if is_chosen { paragraph.replace(" # ", " ") } else { paragraph.to_owned() }
    };
    let example = documents(&example.split("\n\n").map(uncomment).collect::<Vec<_>>().join("\n"));
    build_on(&chart(""), of_kind(&example, "HelmRelease")["spec"]["postRenderers"][0]["kustomize"].clone())
}

pub fn build_on(manifests: &str, mut kustomization: Value) -> Vec<Value> {
    let manifests = scratch::file("chart.yaml", manifests);
    kustomization["resources"] = json!(["chart.yaml"]);
    fs::write(manifests.with_file_name("kustomization.yaml"), kustomization.to_string()).unwrap();
    build(manifests.parent().unwrap())
}

#[test]
fn the_flux_recipe_adds_what_inject_adds() {
    let example = documents(&fs::read_to_string(project_path("deploy/examples/flux/release.yaml")).unwrap());
    let version = of_kind(&example, "HelmRelease")["spec"]["chart"]["spec"]["version"].as_str().unwrap();
    Probe::new("gen-rbac --operator-namespace flink-system").env("PROBE_OPERATOR_VERSION", version).run().exits(0);
    let set_version = format!("PROBE_OPERATOR_VERSION={version}");

    let options_and_arguments: [(&[&str], &[&str]); 3] =
        [(&[], &[]), (&["restart"], &["restart"]), (&["publish", "restart"], &["PROBE_PUBLISH=true", "restart"])];
    for (options, arguments) in options_and_arguments {
        let by_flux = post_rendered_by_flux(options);
        let arguments = [&[EXAMPLE_IMAGE, &set_version], arguments].concat();
        let by_inject = documents(&inject(&chart(""), &arguments).exits(0).stdout);
        assert_protected(&by_flux);
        for kind in ["Deployment", "Service"] {
            assert_eq!(of_kind(&by_flux, kind)["spec"], of_kind(&by_inject, kind)["spec"], "with {options:?}");
        }
    }
}

#[test]
fn the_manuals_value_and_patch_turn_workloads_off() {
    let manual = fs::read_to_string(project_path("docs/install.md")).unwrap();
    let quoted = |start: &str| manual.split('`').find(|code| code.starts_with(start)).unwrap();
    let off = [json!({"name": "PROBE_WORKLOADS", "value": "false"})];

    let by_value = chart(&format!("-f deploy/helm/values.yaml {}", quoted("--set-string").replace('\'', "")));
    assert_eq!(sidecar(&documents(&by_value))["env"].as_array().unwrap()[1..], off);

    let manifests = scratch::file("chart.yaml", chart("-f deploy/helm/values.yaml"));
    let patch = json!({"target": {"kind": "Deployment"}, "patch": format!("- {}", quoted("{op: replace"))});
    let kustomization = json!({"resources": ["chart.yaml"], "patches": [patch]});
    fs::write(manifests.with_file_name("kustomization.yaml"), kustomization.to_string()).unwrap();
    assert_eq!(sidecar(&build(manifests.parent().unwrap()))["env"].as_array().unwrap()[1..], off);
}

#[test]
fn the_other_operator_gets_a_profile_and_settings_that_probe_accepts() {
    let rendered = build(&project_path("deploy/examples/other-operator"));
    let (container, profile) = (sidecar(&rendered), of_kind(&rendered, "ConfigMap"));
    let pod = &of_kind(&rendered, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(container["image"], EXAMPLE_IMAGE);
    assert_eq!(pod["volumes"][0]["configMap"]["name"], profile["metadata"]["name"]);
    assert_eq!(pod["volumes"][0]["name"], container["volumeMounts"][0]["name"]);

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mounted = scratch::file("profile.yaml", text(&profile["data"]["profile.yaml"]));
    let (mount, folder) =
        (text(&container["volumeMounts"][0]["mountPath"]), mounted.parent().unwrap().to_str().unwrap());
    let set = |probe: Probe, variable: &Value| {
        probe.env(&text(&variable["name"]), text(&variable["value"]).replace(&mount, folder))
    };
    let probe = container["env"]
        .as_array()
        .unwrap()
        .iter()
        .fold(Probe::new("gen-rbac --operator-namespace widget-system"), set);
    let grants = documents(&probe.run().exits(0).stdout);
    assert_eq!(of_kind(&grants, "RoleBinding")["subjects"][0]["name"], pod["serviceAccountName"]);
}
