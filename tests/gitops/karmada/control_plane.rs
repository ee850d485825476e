//! Karmada's real controller manager on an API server of its own, with one member cluster.
//!
//! Its scheduler and its admission webhook do not run. The test picks the cluster, and adds the IDs that they would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use test_support::{Cluster, Process, crd, documents, eventually, flink, project_path};

use crate::go;

const MEMBER: &str = "member";
const CONTROLLERS: &str = "binding,bindingStatus,execution,workStatus,applicationFailover";

pub struct Karmada {
    controller: Process,
    pub api: Cluster,
    pub member: Cluster,
}

impl Karmada {
    pub fn start() -> Self {
        let (api, member) = (Cluster::start(), Cluster::start());
        member.apply(&flink::crds());
        api.apply(&flink::crds());
        install_karmada_crds(&api);
        join(&api, &member);
        let controller = Process::spawn(
            Process::command(go::program("controller-manager"))
                .env("KUBECONFIG", api.admin().path)
                .args(["--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0"])
                .arg(format!("--controllers={CONTROLLERS}")),
        );
        Self { controller, api, member }
    }

    /// Applies the shipped recipe, with a shorter toleration.
    pub fn install_recipe(&self, toleration_seconds: u32) {
        let shipped = |file| read_documents(project_path("deploy/gitops/karmada").join(file)).remove(0);
        let mut policy = shipped("policy.yaml");
        policy["spec"]["failover"]["application"]["decisionConditions"]["tolerationSeconds"] =
            toleration_seconds.into();
        policy["metadata"]["labels"] = json!({"clusterpropagationpolicy.karmada.io/permanent-id": "policy"});
        self.api.apply(&[shipped("interpreter.yaml"), policy]);
    }

    /// Waits until the policy has claimed this FlinkDeployment, and assigns it to the member.
    pub fn schedule(&self, namespace: &str, name: &str) {
        let path = binding_path(namespace, name);
        eventually("the policy to make a binding", || self.api.try_get(&path));
        let labels = json!({"resourcebinding.karmada.io/permanent-id": name});
        self.api.patch(&path, &json!({"metadata": {"labels": labels}, "spec": {"clusters": [{"name": MEMBER}]}}));
    }
}

impl Drop for Karmada {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.controller.stderr();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- the end of Karmada's log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

pub fn binding_path(namespace: &str, name: &str) -> String {
    format!("/apis/work.karmada.io/v1alpha2/namespaces/{namespace}/resourcebindings/{name}-flinkdeployment")
}

fn read_documents(path: PathBuf) -> Vec<Value> {
    documents(&fs::read_to_string(path).unwrap())
}

/// The CRDs in Karmada's source, and a loose one for Cluster, which an aggregated API server usually serves.
fn install_karmada_crds(api: &Cluster) {
    const MODULE: &str = "github.com/karmada-io/karmada";
    let go_mod = fs::read_to_string(project_path("tests/gitops/go/go.mod")).unwrap();
    let version = go_mod.split_whitespace().skip_while(|word| *word != MODULE).nth(1).unwrap();
    let cache = String::from_utf8(Command::new("go").args(["env", "GOMODCACHE"]).output().unwrap().stdout).unwrap();
    let bases = PathBuf::from(format!("{}/{MODULE}@{version}/charts/karmada/_crds/bases", cache.trim()));
    let files = ["config", "policy", "work"].into_iter().flat_map(|group| fs::read_dir(bases.join(group)).unwrap());
    // `apply` would wait for each in its group's newest version, which Work does not have.
    for definition in files.flat_map(|file| read_documents(file.unwrap().path())) {
        api.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition);
        let spec = &definition["spec"];
        let parts = [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]];
        let path = format!("/apis/{}", parts.map(|part| part.as_str().unwrap()).join("/"));
        eventually("the CRD to be served", || api.try_get(&path));
    }

    let mut cluster = crd("cluster.karmada.io", "v1alpha1", "Cluster", &[]);
    cluster["spec"]["scope"] = "Cluster".into();
    api.apply(&[cluster]);
}

/// Registers the member in Push mode, and marks it ready.
fn join(api: &Cluster, member: &Cluster) {
    let namespace = format!("karmada-es-{MEMBER}");
    api.create_namespace(&namespace);
    let kubeconfig = member.admin();
    let certificate = &read_documents(kubeconfig.path.clone())[0]["clusters"][0]["cluster"]["certificate-authority"];
    let certificate = fs::read_to_string(certificate.as_str().unwrap()).unwrap();
    let secret = json!({"namespace": namespace, "name": MEMBER});
    let credentials = json!({"token": kubeconfig.token(), "caBundle": certificate});
    let spec = json!({"syncMode": "Push", "apiEndpoint": format!("https://{}", member.address()), "secretRef": secret});
    let cluster = json!({
        "apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": MEMBER}, "spec": spec,
    });
    let status = format!("{}/status", api.path_of(&cluster));
    api.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret, "stringData": credentials}), cluster]);
    api.patch(&status, &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
}
