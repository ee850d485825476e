//! Argo CD's application controller and repo server on the shared cluster, and Applications from local Git.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{Cluster, Port, Process, crd, eventually, require, scratch, tools};

use super::library::recipe;
use crate::go;

const NAMESPACE: &str = "argocd";
const API_VERSION: &str = "argoproj.io/v1alpha1";

pub fn redis_server() -> PathBuf {
    tools::bin_dir(&["redis-server"]).join("redis-server")
}

struct ArgoCd {
    controller: Process,
    _servers: [Process; 2],
    _ports: [Port; 4],
}

static ARGO_CD: LazyLock<ArgoCd> = LazyLock::new(|| {
    configure(Cluster::shared());
    let ports = [(); 4].map(|()| Port::reserve());
    let [redis_port, repo_port, repo_metrics, metrics] = ports.each_ref().map(|port| port.address.port().to_string());
    let redis_flag = format!("--redis=127.0.0.1:{redis_port}");

    let mut redis = Process::command(redis_server());
    redis.current_dir(scratch::dir()).args(["--bind", "127.0.0.1", "--port", &redis_port, "--save", ""]);
    let mut repo_server = component("argocd-repo-server");
    repo_server.args([&redis_flag, "--address=127.0.0.1", "--port", &repo_port, "--disable-tls", "--client-ca-path="]);
    repo_server.env("PATH", path_with_signature_check());
    repo_server.args(["--metrics-address=127.0.0.1", "--metrics-port", &repo_metrics]);
    let mut servers = [Process::spawn(&mut redis), Process::spawn(&mut repo_server)];
    for (server, port) in servers.iter_mut().zip(&ports) {
        eventually("Argo CD's servers to listen", || {
            server.assert_running();
            TcpStream::connect(port.address)
        });
    }

    let mut controller = component("argocd-application-controller");
    controller.env("KUBECONFIG", Cluster::shared().admin().in_namespace(NAMESPACE).path);
    controller.env("ARGOCD_FAKE_IN_CLUSTER", "true");
    controller.args([&redis_flag, &format!("--repo-server=127.0.0.1:{repo_port}"), "--repo-server-plaintext"]);
    // Its metrics have no flag for the address. The suite's network has only loopback.
    controller.args(["--metrics-port", &metrics, "--persist-resource-health"]);
    ArgoCd { controller: Process::spawn(&mut controller), _servers: servers, _ports: ports }
});

/// Argo CD is one program, which a variable turns into each of its components.
fn component(name: &str) -> Command {
    let dir = scratch::dir();
    let mut command = Process::command(go::program("cmd"));
    command.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_GPG_ENABLED", "false");
    command.env("ARGOCD_ASK_PASS_SOCK", dir.join("ask-pass.sock")).env("TMPDIR", dir);
    command
}

/// The repo server runs this script of its image on every commit. Our project asks for no signatures.
fn path_with_signature_check() -> String {
    let script = scratch::file("git-verify-wrapper.sh", "#!/bin/sh\n");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    format!("{}:{}", script.parent().unwrap().display(), std::env::var("PATH").unwrap())
}

fn configure(cluster: &Cluster) {
    let crds = ["Application", "AppProject"].map(|kind| {
        let mut crd = crd("argoproj.io", "v1alpha1", kind, &[]);
        // The controller writes the status through the object itself.
        crd["spec"]["versions"][0]["subresources"] = json!({});
        crd
    });
    cluster.apply(&crds);
    cluster.create_namespace(NAMESPACE);
    let labels = json!({"app.kubernetes.io/part-of": "argocd"});
    let metadata = |name: &str| json!({"namespace": NAMESPACE, "name": name, "labels": labels});
    let secret = json!({"server.secretkey": "test"});
    let project = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]});
    cluster.apply(&[
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm"), "data": recipe("flink")}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": secret}),
        json!({"apiVersion": API_VERSION, "kind": "AppProject", "metadata": metadata("default"), "spec": project}),
    ]);
}

/// An Application that deploys to the namespace of its name.
pub struct Application {
    name: String,
    repository: PathBuf,
}

impl Application {
    pub fn new(namespace: &str) -> Self {
        LazyLock::force(&ARGO_CD);
        let application = Self { name: namespace.into(), repository: scratch::dir() };
        application.git(&["init"]);
        application
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Process::command("git");
        git.current_dir(&self.repository).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        run(git.args(arguments)).exits(0).stdout.trim().into()
    }

    /// Commits the objects, each in a wave after the one before, and starts a sync with no retries. Returns the commit.
    pub fn sync_in_waves(&self, objects: &[Value]) -> String {
        for (wave, object) in objects.iter().enumerate() {
            let mut object = object.clone();
            object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] = wave.to_string().into();
            fs::write(self.repository.join(format!("{wave}.json")), object.to_string()).unwrap();
        }
        self.git(&["add", "."]);
        self.git(&["commit", "--message=change"]);
        let commit = self.git(&["rev-parse", "HEAD"]);
        let url = format!("file://{}", self.repository.display());
        Cluster::shared().apply(&[json!({
            "apiVersion": API_VERSION,
            "kind": "Application",
            "metadata": {"namespace": NAMESPACE, "name": self.name},
            "spec": {
                "project": "default",
                "source": {"repoURL": url, "path": ".", "targetRevision": commit},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": self.name},
            },
            "operation": {"sync": {"revision": commit}},
        })]);
        commit
    }

    /// Waits for a status that meets the condition.
    #[track_caller]
    pub fn until(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let path = format!("/apis/{API_VERSION}/namespaces/{NAMESPACE}/applications/{}", self.name);
        eventually(what, || require(Cluster::shared().get(&path)["status"].take(), &condition))
    }

    /// Waits for the sync of this commit to end, and asserts that it worked.
    #[track_caller]
    pub fn until_synced(&self, commit: &str) {
        let status = self.until("the sync to end", |status| {
            let operation = &status["operationState"];
            operation["operation"]["sync"]["revision"] == commit && operation["phase"] != "Running"
        });
        assert_eq!(status["operationState"]["phase"], "Succeeded", "{status:#}");
    }

    /// Waits until it is Synced with this health, and a resource's health has these words in its message.
    #[track_caller]
    pub fn until_health(&self, health: &str, words: &str) -> Value {
        self.until(&format!("Synced, {health} and {words:?}"), |status| {
            let mut resources = status["resources"].as_array().into_iter().flatten();
            let has_words = |resource: &Value| resource["health"]["message"].to_string().contains(words);
            status["sync"]["status"] == "Synced" && status["health"]["status"] == health && resources.any(has_words)
        })
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = ARGO_CD.controller.stderr();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of Argo CD's log\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
