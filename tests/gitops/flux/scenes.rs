//! Flux's controllers deploy a job, the test writes its status as the operator would, and the real sidecar judges it.

use std::fs;
use std::path::Path;
use std::time::Instant;

use serde_json::{Value, json};
use test_support::helm::{path_with_tools, run};
use test_support::job::millis_ago;
use test_support::{Cluster, Process, Sidecar, documents, eventually, flink, project_path, require, scratch};

use super::controller::Controller;
use super::source;

pub fn a_kustomization_fails_and_is_fixed() {
    fails_and_is_fixed(&Scene::kustomization());
}

pub fn a_helm_release_fails_and_is_fixed() {
    fails_and_is_fixed(&Scene::helm_release());
}

fn fails_and_is_fixed(scene: &Scene) {
    let Scene { flux, release, .. } = scene;
    scene.commit(1, 0);
    // The job has no status, so it never ran.
    flux.assert_keeps_waiting(release);

    // The operator records no generation for a first spec that it refuses. So after an edit, Flux's own check of the
    // generation does not hide the old error.
    let error = json!({
        "type": "org.apache.flink.kubernetes.operator.exception.ValidationException",
        "message": "Job parallelism must be larger than 0",
    });
    scene.set_status(&json!({
        "error": error.to_string(),
        "jobManagerDeploymentStatus": "MISSING",
        "reconciliationStatus": {"state": "UPGRADING"},
    }));
    scene.until_published("1///MISSING/", "Failed");
    let verdict_at = Instant::now();
    let message = flux.until_ready_is(release, "False");
    assert!(message.contains("/job status: 'Failed'"), "{message}");
    let failed_after = verdict_at.elapsed();

    scene.commit(2, 1);
    scene.until_published("2///MISSING/", "InProgress");
    flux.assert_keeps_waiting(release);

    flink::start_job_manager(Cluster::shared(), &scene.namespace, "job");
    scene.set_status(&running(2));
    let running_at = Instant::now();
    flux.until_ready_is(release, "True");
    let (kind, ready_after) = (&release["kind"], running_at.elapsed());
    println!(
        "flux: {kind} failed {failed_after:.1?} after the verdict, and was Ready {ready_after:.1?} after the job ran"
    );
}

pub fn a_verdict_on_evidence_fails_nothing() {
    let scene = Scene::kustomization();
    scene.commit(1, 1);
    // It says RUNNING, but has no JobManager Deployment.
    scene.set_status(&running(1));
    eventually("a verdict that expires", || {
        require(scene.annotations(), |ours| ours["operator-probe/argocd"] == "Degraded")
    });
    assert!(scene.annotations()["operator-probe/expires"].is_string());

    // A new commit makes Flux check again, with that verdict in place.
    scene.commit(2, 1);
    eventually("the second commit to be Ready", || {
        let is_second = |ready: &Value| ready["message"].as_str().is_some_and(|message| message.ends_with("2.0.0"));
        require(scene.flux.ready(&scene.release), |ready| ready["status"] == "True" && is_second(ready))
    });
    assert_eq!(scene.annotations()["operator-probe/argocd"], "Degraded");
}

/// Flux has a kustomize of its own, and that is the one which builds the component for most users.
pub fn flux_builds_the_component() {
    let (cluster, scene) = (Cluster::shared(), Scene::kustomization());
    let mut child = scene.release.clone();
    child["metadata"]["name"] = json!("child");
    child["spec"]["suspend"] = json!(true);
    let checks = child["spec"].as_object_mut().unwrap().remove("healthCheckExprs").unwrap();
    let repository = scratch::dir().join("jobs");
    write_with_component(&repository.join("templates"), &child);
    source::publish(cluster, "GitRepository", &scene.namespace, "jobs", &repository, "1.0.0");

    let path = cluster.path_of(&child);
    eventually("Flux to create the child", || cluster.try_get(&path));
    assert_eq!(cluster.get(&path)["spec"]["healthCheckExprs"], checks);
}

fn running(generation: u32) -> Value {
    let since = millis_ago(3600);
    json!({
        "error": null,
        "observedGeneration": generation,
        "jobManagerDeploymentStatus": "READY",
        "jobStatus": {"state": "RUNNING", "updateTime": since.to_string()},
        "reconciliationStatus": {"state": "DEPLOYED", "reconciliationTimestamp": since},
    })
}

/// A namespace with a sidecar, and a Kustomization or HelmRelease of one FlinkDeployment named `job`.
struct Scene {
    namespace: String,
    release: Value,
    flux: Controller<'static>,
    _sidecar: Sidecar,
}

impl Scene {
    fn kustomization() -> Self {
        let source = json!({"kind": "GitRepository", "name": "jobs"});
        let spec =
            json!({"interval": "1h", "prune": true, "wait": true, "path": "jobs/templates", "sourceRef": source});
        let scene = Self::start("kustomize", "v1", "Kustomization", &spec);
        let metadata = json!({"namespace": scene.namespace, "name": "jobs"});
        let repository =
            json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "GitRepository", "metadata": metadata});
        Cluster::shared().apply(&[repository]);
        scene
    }

    fn helm_release() -> Self {
        let chart = json!({"chart": "jobs", "sourceRef": {"kind": "HelmRepository", "name": "jobs"}});
        Self::start("helm", "v2", "HelmRelease", &json!({"interval": "1h", "chart": {"spec": chart}}))
    }

    fn start(tool: &str, version: &str, kind: &str, spec: &Value) -> Self {
        let cluster = Cluster::shared();
        let (namespace, operator) = (cluster.namespace(), cluster.account());
        operator.grant(&namespace, flink::OPERATOR_RULES);
        operator.grant(&operator.namespace, flink::OWN_NAMESPACE_RULES);
        let sidecar = operator.probe(&format!("serve -n {namespace} --publish")).sidecar();
        let flux = Controller::start(cluster, &format!("{tool}-controller"), &namespace);
        let release = with_component(&json!({
            "apiVersion": format!("{tool}.toolkit.fluxcd.io/{version}"),
            "kind": kind,
            "metadata": {"namespace": namespace, "name": "jobs"},
            "spec": spec,
        }));
        cluster.apply(std::slice::from_ref(&release));
        Self { namespace, release, flux, _sidecar: sidecar }
    }

    /// Publishes the job, in a folder that is both a chart and plain manifests, and waits until Flux has applied it.
    fn commit(&self, number: u32, parallelism: u32) {
        let (cluster, namespace, version) = (Cluster::shared(), &self.namespace, format!("{number}.0.0"));
        let folder = scratch::dir().join("jobs");
        fs::create_dir_all(folder.join("templates")).unwrap();
        fs::write(folder.join("Chart.yaml"), format!("apiVersion: v2\nname: jobs\nversion: {version}")).unwrap();
        let job = json!({
            "apiVersion": "flink.apache.org/v1beta1",
            "kind": "FlinkDeployment",
            "metadata": {"namespace": namespace, "name": "job"},
            "spec": {"serviceAccount": "flink", "job": {"parallelism": parallelism}},
        });
        fs::write(folder.join("templates/job.yaml"), job.to_string()).unwrap();
        if self.release["kind"] == "HelmRelease" {
            source::publish(cluster, "HelmChart", namespace, &format!("{namespace}-jobs"), &folder, &version);
        } else {
            source::publish(cluster, "GitRepository", namespace, "jobs", &folder, &version);
        }
        eventually("Flux to create the job", || cluster.try_get(&self.job_path()));
        eventually("Flux to apply the spec", || {
            require(cluster.get(&self.job_path()), |live| live["spec"] == job["spec"])
        });
    }

    fn job_path(&self) -> String {
        format!("/apis/flink.apache.org/v1beta1/namespaces/{}/flinkdeployments/job", self.namespace)
    }

    fn set_status(&self, status: &Value) {
        Cluster::shared().patch(&format!("{}/status", self.job_path()), &json!({"status": status}));
    }

    fn annotations(&self) -> Value {
        Cluster::shared().get(&self.job_path())["metadata"]["annotations"].clone()
    }

    /// Waits for the first verdict with this stamp, and asserts its word.
    #[track_caller]
    fn until_published(&self, stamp: &str, word: &str) {
        let ours = eventually(stamp, || require(self.annotations(), |ours| ours["operator-probe/judged"] == stamp));
        assert_eq!(ours["operator-probe/kstatus"], word, "{ours}");
    }
}

/// The object as the shipped component leaves it.
fn with_component(object: &Value) -> Value {
    let folder = scratch::dir();
    write_with_component(&folder, object);
    let mut kubectl = Process::command("kubectl");
    documents(&run(kubectl.env("PATH", path_with_tools()).arg("kustomize").arg(folder)).exits(0).stdout).remove(0)
}

fn write_with_component(folder: &Path, object: &Value) {
    fs::create_dir_all(folder).unwrap();
    run(Process::command("cp").arg("-R").arg(project_path("deploy/gitops/flux")).arg(folder)).exits(0);
    fs::write(folder.join("release.yaml"), object.to_string()).unwrap();
    fs::write(folder.join("kustomization.yaml"), "resources: [release.yaml]\ncomponents: [flux]").unwrap();
}
