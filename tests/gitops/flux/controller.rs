//! Flux's real kustomize-controller and helm-controller.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use test_support::{Account, Cluster, Process, documents, eventually, project_path, require};

use super::source;
use crate::go;

/// Watches one namespace. Prints the end of its log when a test fails.
pub struct Controller<'a> {
    cluster: &'a Cluster,
    account: Account<'a>,
    process: Process,
}

impl<'a> Controller<'a> {
    pub fn start(cluster: &'a Cluster, program: &str, namespace: &str) -> Self {
        cluster.apply(&source::crds());
        cluster.apply(&crds_of(program));
        let account = Account::create(cluster, namespace, program);
        account.grant_everywhere(&["*:*.*"]);
        let mut command = Process::command(go::program(program));
        command.env("KUBECONFIG", &account.kubeconfig.path).env("RUNTIME_NAMESPACE", namespace);
        command.args(["--watch-all-namespaces=false", "--metrics-addr=0", "--health-addr=0"]);
        Self { cluster, account, process: Process::spawn(&mut command) }
    }

    /// The `Ready` condition of a Kustomization or HelmRelease.
    pub fn ready(&self, release: &Value) -> Value {
        let status = self.cluster.get(&self.cluster.path_of(release))["status"].take();
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == "Ready").cloned().unwrap_or_default()
    }

    /// Waits until that condition has this status, and returns its message.
    #[track_caller]
    pub fn until_ready_is(&self, release: &Value, status: &str) -> String {
        let ready = eventually(&format!("Ready to be {status}"), || {
            std::thread::sleep(POLL);
            require(self.ready(release), |ready| ready["status"] == status)
        });
        ready["message"].as_str().unwrap().into()
    }

    /// Waits until Flux has judged the FlinkDeployments as they are now, and asserts that it is still waiting.
    #[track_caller]
    pub fn assert_keeps_waiting(&self, release: &Value) {
        let count_reads = || {
            let requests = self.account.requests().into_iter();
            requests.filter(|request| request.resource == "flinkdeployments" && request.verb != "patch").count()
        };
        // The second of two more reads shows that the first did not end the wait.
        let enough = count_reads() + 2;
        eventually("Flux to look again", || {
            std::thread::sleep(POLL);
            let has_looked = count_reads() >= enough;
            let ready = self.ready(release);
            assert_eq!(ready["status"], "Unknown", "{ready}");
            require(ready, |_| has_looked)
        });
    }
}

/// Flux itself polls only every few seconds.
const POLL: std::time::Duration = std::time::Duration::from_millis(200);

impl Drop for Controller<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.process.stderr();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- the end of Flux's log\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

/// The controller's own CRD, from the source that it was built from.
fn crds_of(program: &str) -> Vec<Value> {
    let module = format!("github.com/fluxcd/{program}");
    let required = fs::read_to_string(project_path("tests/gitops/go/go.mod")).unwrap();
    let version = required.split_once(&format!("{module} ")).unwrap().1.split_whitespace().next().unwrap();
    let cache = Command::new("go").args(["env", "GOMODCACHE"]).env("GOTOOLCHAIN", "local").output().unwrap().stdout;
    let folder = Path::new(str::from_utf8(&cache).unwrap().trim()).join(format!("{module}@{version}/config/crd/bases"));
    let files = fs::read_dir(folder).unwrap().map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    files.flat_map(|text| documents(&text)).collect()
}
