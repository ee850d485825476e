//! deploy/gitops/argocd renders, and reads the stamp that `probe` writes. The `gitops` suite runs its scripts.

use serde_json::{Value, json};
use test_support::helm::{path_with_tools, run};
use test_support::{Probe, Process, documents, project_path, scratch};

use crate::shipped;

fn helm_values(folder: &str) -> Value {
    shipped(&format!("deploy/gitops/argocd/{folder}/values.yaml"))["configs"]["cm"].take()
}

#[test]
fn the_components_add_the_same_checks_as_the_helm_values() {
    let kinds = ["FlinkBlueGreenDeployment", "FlinkDeployment", "FlinkSessionJob", "FlinkStateSnapshot"];
    let flink = kinds.map(|kind| format!("flink.apache.org_{kind}"));
    for (folder, kinds) in [("flink", &flink[..]), ("operator", &["apps_Deployment".into()])] {
        let mut expected = helm_values(folder);
        let mut keys: Vec<_> = expected.as_object().unwrap().keys().cloned().collect();
        keys.sort();
        assert_eq!(keys, kinds.iter().map(|kind| format!("resource.customizations.health.{kind}")).collect::<Vec<_>>());

        let metadata = json!({"namespace": "argocd", "name": "argocd-cm"});
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"url": "kept"}});
        let file = scratch::file("argocd-cm.yaml", config.to_string());
        let dir = file.parent().unwrap();
        let kustomization = json!({"resources": ["argocd-cm.yaml"], "components": [folder]});
        std::fs::write(dir.join("kustomization.yaml"), kustomization.to_string()).unwrap();
        let component = project_path(&format!("deploy/gitops/argocd/{folder}"));
        run(Process::command("cp").arg("-R").arg(component).arg(dir)).exits(0);
        let rendered = run(Process::command("kubectl").env("PATH", path_with_tools()).arg("kustomize").arg(dir));

        expected["url"] = "kept".into();
        assert_eq!(documents(&rendered.exits(0).stdout)[0]["data"], expected);
    }
}

#[test]
fn the_script_joins_the_fields_of_the_stamp_in_our_order() {
    let status = json!({
        "observedGeneration": 6, "jobStatus": {"state": "RUNNING"},
        "jobManagerDeploymentStatus": "READY", "blueGreenState": "ACTIVE_BLUE",
    });
    let object = json!({"kind": "FlinkDeployment", "metadata": {"name": "job", "generation": 7}, "status": status});
    let report = Probe::new("workloads -o json -f -").stdin(object.to_string()).run().json();

    let values = helm_values("flink");
    let script = values["resource.customizations.health.flink.apache.org_FlinkDeployment"].as_str().unwrap();
    let between = |start: &str, end: &str| script.split_once(start).unwrap().1.split_once(end).unwrap().0;
    let field = |variable: &str| {
        let path = between(&format!("local {variable} = text(get(obj, "), ")");
        path.split(", ").fold(&object, |parent, key| &parent[key.trim_matches('"')]).to_string().replace('"', "")
    };
    let fields: Vec<_> = between("local stamp = table.concat({", r#"}, "/")"#).split(", ").map(field).collect();
    assert_eq!(report["items"][0]["stamp"], fields.join("/"));
}
