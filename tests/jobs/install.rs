//! A cluster of one node, with the upstream chart and the sidecar installed as the README says.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::helm::{IMAGE, run};
use test_support::node::{Node, eventually};
use test_support::{AnswerLog, Outcome, Probe, require, scratch, tools};

use crate::certificate::{Certificate, cert_manager_crds};
use crate::job::Job;
use crate::supplied::{OPERATOR_REPOSITORY, Supplied};

pub const SYSTEM: &str = "flink-system";
pub const TENANT: &str = "team-a";
pub const OTHER_TENANT: &str = "team-b";
/// The release, its Deployment and that Deployment's first container.
pub const OPERATOR: &str = "flink-kubernetes-operator";
pub const WEBHOOK: &str = "flink-webhook";
pub const WEBHOOK_SERVICE: &str = "flink-operator-webhook-service";
pub const SESSION_JOB_SETTINGS: &str = concat!(
    "kubernetes.operator.user.artifacts.allowed-schemes: file\n",
    "kubernetes.operator.reconcile.interval: 15 s\n",
    "kubernetes.operator.observer.progress-check.interval: 5 s\n",
);

/// The ways to add the sidecar.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    /// With these arguments after the image.
    PostRenderer(&'a [&'a str]),
    /// Without the patch of the webhook's Service that `deploy/helm/values.yaml` asks for.
    ValuesAlone,
}

pub struct Install {
    pub node: Node,
    pub audit: AnswerLog,
    pub supplied: Supplied,
    pub certificate: Certificate,
    /// A folder that every job's pods share, for checkpoints and faults.
    pub data: PathBuf,
}

impl Install {
    /// The README's install with the chart's defaults, once it works.
    pub fn ready(supplied: &Supplied) -> Self {
        let install = Self::prepare(supplied);
        install.helm(&json!({}));
        install.until_ready();
        install
    }

    /// The same, and the operator takes a session job's jar from a file. Its intervals are the chart's.
    pub fn ready_for_session_jobs(supplied: &Supplied) -> Self {
        let install = Self::prepare(supplied);
        install.helm(&json!({"defaultConfiguration": {"flink-conf.yaml": SESSION_JOB_SETTINGS}}));
        install.until_ready();
        install
    }

    /// The cluster and its namespaces, with nothing installed yet.
    pub fn prepare(supplied: &Supplied) -> Self {
        let (audit, mut flags) = AnswerLog::with_flags();
        // With etcd 3.4, the watch cache answers Flink's watch of its pods with a 500.
        flags.push("--watch-cache=false".into());
        let node = Node::start_with(supplied.images(), flags);
        node.install_crds(&cert_manager_crds());
        let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        node.apply("default", &[SYSTEM, TENANT, OTHER_TENANT].map(namespace));

        let data = scratch::dir();
        fs::set_permissions(&data, Permissions::from_mode(0o777)).unwrap();
        let install = Self { node, audit, supplied: supplied.clone(), certificate: Certificate::valid(), data };
        install.set_keystore(&install.certificate.keystore);
        install
    }

    /// Installs or upgrades through the post-renderer, with these values over the suite's own. It does not wait.
    pub fn helm(&self, values: &Value) {
        self.helm_with(Method::PostRenderer(&[]), values);
    }

    pub fn helm_with(&self, method: Method, values: &Value) {
        let (program, plugins) = (tools::bin_dir(&["kubernetes-helm=4"]).join("helm"), scratch::dir());
        let helm = || {
            let mut helm = self.node.command(&program);
            helm.env("HELM_DATA_HOME", &plugins);
            helm
        };
        let mut upgrade = helm();
        upgrade.args(["upgrade", "--install", OPERATOR, &self.supplied.chart, "-n", SYSTEM]);
        let own = json!({
            "image": {"repository": OPERATOR_REPOSITORY, "tag": self.supplied.version},
            "watchNamespaces": [TENANT, OTHER_TENANT],
        });
        for values in [&own, values] {
            upgrade.arg("-f").arg(scratch::file("values.yaml", values.to_string()));
        }
        match method {
            Method::PostRenderer(arguments) => {
                run(helm().args(["plugin", "install", "deploy/helm"])).exits(0);
                upgrade.args(["--post-renderer", "operator-probe", "--post-renderer-args", IMAGE]);
                upgrade.args(arguments.iter().flat_map(|argument| ["--post-renderer-args", argument]));
            }
            Method::ValuesAlone => {
                let image = format!("operatorPod.sidecarContainers[0].image={IMAGE}");
                upgrade.args(["-f", "deploy/helm/values.yaml", "--set", &image]);
            }
        }
        run(&mut upgrade).exits(0);
        self.set_ca_bundle(&self.certificate);
    }

    /// Waits until the pod is Ready and a tenant can write.
    #[track_caller]
    pub fn until_ready(&self) {
        eventually("the pod to be Ready", || require(self.pod()["status"].clone(), is_ready));
        self.until_writes_work(TENANT);
    }

    /// Replaces the pod, and returns once the old one is gone.
    pub fn restart(&self) {
        self.kubectl(SYSTEM, "delete pod -l app.kubernetes.io/name").exits(0);
    }

    /// A tenant's write, as a dry run.
    pub fn try_write(&self, namespace: &str) -> Outcome {
        let file = scratch::file("job.json", Job::application(self, "dry-run").manifest().to_string());
        self.kubectl(namespace, &format!("create --dry-run=server -f {}", file.display()))
    }

    #[track_caller]
    pub fn until_writes_work(&self, namespace: &str) {
        eventually("a write to work", || require(self.try_write(namespace), |write| write.code == Some(0)));
    }

    pub fn kubectl(&self, namespace: &str, arguments: &str) -> Outcome {
        self.node.kubectl(&format!("-n {namespace} {arguments}"))
    }

    /// Runs `probe` as the cluster's administrator, from outside any pod.
    pub fn probe(&self, arguments: &str) -> Outcome {
        run(self.node.command(Probe::binary()).args(arguments.split_whitespace()))
    }

    /// The items of a list, by its path.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        eventually(path, || self.node.get(path))["items"].as_array().unwrap().clone()
    }

    /// The operator's pod, or `null` while there is none.
    pub fn pod(&self) -> Value {
        let pods = self.list(&format!("/api/v1/namespaces/{SYSTEM}/pods"));
        pods.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null()).unwrap_or_default()
    }

    /// The status of a container of the operator's pod.
    pub fn container(&self, name: &str) -> Value {
        find(&self.pod()["status"]["containerStatuses"], "name", name)
    }

    fn print_state(&self) {
        eprintln!("{}", self.node.kubectl("get pods,flinkdeployments,flinksessionjobs,events -A").stdout);
        for namespace in [SYSTEM, TENANT] {
            for pod in self.kubectl(namespace, "get pods -o name").stdout.lines() {
                let logs = self.kubectl(namespace, &format!("logs {pod} --all-containers --prefix --tail 40"));
                eprintln!("{}", logs.stdout);
            }
        }
    }
}

impl Drop for Install {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_state();
        }
        // Only an orderly end removes a container's control groups, which belong to the whole machine.
        // The operator goes first, so that it brings nothing back.
        for scope in [&format!("-n {SYSTEM}"), "-A"] {
            self.node.kubectl(&format!("delete deployments --all {scope} --wait=false"));
            self.node.kubectl(&format!("delete pods --all {scope} --grace-period=1 --timeout=60s"));
        }
    }
}

pub fn is_ready(pod_status: &Value) -> bool {
    find(&pod_status["conditions"], "type", "Ready")["status"] == "True"
}

fn find(list: &Value, key: &str, value: &str) -> Value {
    list.as_array().into_iter().flatten().find(|item| item[key] == value).cloned().unwrap_or_default()
}
