//! `probe inject`, beside the kustomize component that adds the same sidecar.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::json;
use test_support::helm::{self, Helm, IMAGE};
use test_support::{Process, project_path, scratch, tools};

use crate::measure::{Run, medians};
use crate::objects;
use crate::table::{grouped, row};
use crate::tenant_cluster::tenants;

pub fn beside_kustomize() {
    for count in [2, 100] {
        let manifests = scratch::file("chart.yaml", chart(count));
        let [time, kustomize_time] = medians(5, [&mut inject(&manifests), &mut kustomize(&manifests)]);
        row(format!("`inject`, a chart for {count} namespaces, {}", size(&manifests)), time)
            .peer("kustomize", kustomize_time)
            .print();
    }

    // The component refuses any other Deployment, so this has no peer.
    let mut umbrella = chart(1000);
    for number in 0..1000 {
        let deployment = objects::job_manager(number);
        let spec = json!({"selector": deployment["spec"]["selector"]["matchLabels"], "ports": [{"port": 8081}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": deployment["metadata"], "spec": spec});
        for object in [deployment, service] {
            write!(umbrella, "\n---\n{}", serde_saphyr::to_string(&object).unwrap()).unwrap();
        }
    }
    let manifests = scratch::file("umbrella.yaml", umbrella);
    let what = format!("`inject`, 1,000 namespaces and 1,000 other Deployments and Services, {}", size(&manifests));
    row(what, inject(&manifests).median()).print();
}

/// The stand-in for the Flink operator's chart, rendered for this many namespaces.
fn chart(count: usize) -> String {
    let arguments = format!("-n flink-system --set watchNamespaces={{{}}}", tenants(count).join(","));
    Helm::V3.run(Process::command, "template", &arguments, &[]).exits(0).stdout
}

fn size(file: &Path) -> String {
    format!("{} KB", grouped(fs::read(file).unwrap().len() / 1000))
}

fn inject(manifests: &Path) -> Run {
    Run::probe(&format!("inject {IMAGE}")).reading(manifests)
}

/// Builds the folder of `manifests` with a copy of the component, since kustomize takes no absolute path.
fn kustomize(manifests: &Path) -> Run {
    let folder = manifests.parent().unwrap();
    helm::run(Process::command("cp").arg("-R").arg(project_path("deploy/kustomize")).arg(folder)).exits(0);
    let kustomization = json!({"resources": ["chart.yaml"], "components": ["kustomize/sidecar"]});
    fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    Run::new(tools::bin_dir(&["kustomize"]).join("kustomize"), "build").file(folder)
}
