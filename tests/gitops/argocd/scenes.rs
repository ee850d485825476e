//! Argo CD's controller and the sidecar on a real API server. The test writes the status, as the operator would.

use std::time::Instant;

use serde_json::{Value, json};
use test_support::job::{SECRET, item, millis_ago};
use test_support::{Cluster, Sidecar, eventually, flink, require};

use super::controller::Application;

/// A namespace with a sidecar that publishes, and an Application whose first wave is a job.
struct Scene {
    namespace: String,
    sidecar: Sidecar,
    application: Application,
}

impl Scene {
    fn start() -> Self {
        let (account, namespace) = (Cluster::shared().account(), Cluster::shared().namespace());
        account.grant(&namespace, flink::OPERATOR_RULES);
        account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
        let sidecar = account.probe(&format!("serve --publish -n {namespace}")).sidecar();
        Self { application: Application::new(&namespace), namespace, sidecar }
    }

    /// Commits the job and, in a second wave, a ConfigMap that names the release. Waits until the job is applied.
    fn commit(&self, spec: &Value, release: &str) -> String {
        let (version, metadata) = ("flink.apache.org/v1beta1", json!({"name": "job"}));
        let data = json!({"release": release});
        let commit = self.application.sync_in_waves(&[
            json!({"apiVersion": version, "kind": "FlinkDeployment", "metadata": metadata, "spec": spec}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "next"}, "data": data}),
        ]);
        self.application.until("the job to be applied", |status| {
            let result = &status["operationState"]["syncResult"];
            result["revision"] == commit && result["resources"][0]["status"] == "Synced"
        });
        commit
    }

    fn job_path(&self) -> String {
        format!("/apis/flink.apache.org/v1beta1/namespaces/{}/flinkdeployments/job", self.namespace)
    }

    fn report(&self, generation: u32, state: &str, error: Option<&str>) {
        let now = millis_ago(0);
        let status = json!({
            "observedGeneration": generation, "jobManagerDeploymentStatus": "READY", "error": error,
            "jobStatus": {"state": state, "updateTime": now.to_string()},
            "reconciliationStatus": {"state": "DEPLOYED", "reconciliationTimestamp": now},
        });
        Cluster::shared().patch(&format!("{}/status", self.job_path()), &json!({"status": status}));
    }

    fn second_wave(&self) -> Value {
        let path = format!("/api/v1/namespaces/{}/configmaps/next", self.namespace);
        Cluster::shared().get(&path)["data"]["release"].take()
    }
}

pub fn a_job_goes_bad_and_the_fix_syncs() {
    let scene = Scene::start();
    let application = &scene.application;
    flink::start_job_manager(Cluster::shared(), &scene.namespace, "job");
    let first = scene.commit(&json!({"image": "first", "job": {}}), "first");
    scene.report(1, "RUNNING", None);
    application.until_synced(&first);
    application.until_health("Healthy", "Healthy");

    // The fallback calls this Progressing, so Degraded can only come from the verdict.
    scene.report(1, "RECONCILING", Some(&format!("cannot log in with {SECRET}")));
    scene.sidecar.until("the verdict", |status| item(&status["workloads"]["items"], "job")["verdict"] == "Degraded");
    let judged_at = Instant::now();
    let status = application.until_health("Degraded", "the operator reports an error");
    println!("Argo CD: Degraded {:.1} s after the verdict", judged_at.elapsed().as_secs_f32());
    assert!(!status.to_string().contains(SECRET), "{status:#}");

    // Argo CD has read the verdict on the new spec and the old error, and goes on waiting.
    let fix = scene.commit(&json!({"image": "fixed", "job": {}}), "fixed");
    let status =
        application.until("the verdict on the edit", |status| status.to_string().contains("an edit is waiting"));
    assert_eq!(status["health"]["status"], "Progressing", "{status:#}");
    assert_eq!(status["operationState"]["phase"], "Running", "{status:#}");
    assert_eq!(scene.second_wave(), "first");

    scene.report(2, "RUNNING", None);
    application.until_synced(&fix);
    assert_eq!(scene.second_wave(), "fixed");
    application.until_health("Healthy", "Healthy");
}

pub fn a_suspended_job_holds_no_wave() {
    let scene = Scene::start();
    let spec = json!({"job": {"state": "suspended"}});
    // With no status yet, the fallback answers.
    scene.application.until_synced(&scene.commit(&spec, "first"));
    assert_eq!(scene.second_wave(), "first");

    let status = json!({"jobManagerDeploymentStatus": "MISSING", "reconciliationStatus": {"state": "UPGRADING"}});
    Cluster::shared().patch(&format!("{}/status", scene.job_path()), &json!({"status": status}));
    eventually("the verdict to be published", || {
        let annotations = Cluster::shared().get(&scene.job_path())["metadata"]["annotations"].take();
        require(annotations, |annotations| annotations["operator-probe/argocd"] == "Suspended")
    });
    // This commit leaves the job as it is, so the verdict answers.
    scene.application.until_synced(&scene.commit(&spec, "second"));
    assert_eq!(scene.second_wave(), "second");
    scene.application.until_health("Healthy", "suspended");
}
