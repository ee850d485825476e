//! A one-node cluster with a real kubelet and containerd, on a network of its own.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::Value;

use crate::helm::{path_with_tools, run};
use crate::{Outcome, Process, eventually_within, flink, project_path, require, scratch, tools};

/// Waits for a condition without asking so often that the cluster starves.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(Duration::from_mins(3), what, || {
        attempt().inspect_err(|_| std::thread::sleep(Duration::from_millis(500)))
    })
}

pub struct Node {
    dir: PathBuf,
    /// The first process of the cluster's PID namespace ends with this one, and everything else with that.
    unshare: Process,
    api_server: Mutex<Option<Process>>,
    api_server_flags: Vec<String>,
}

impl Node {
    /// A node with the project's own image, and stand-ins for the operator's image and CRDs.
    pub fn start() -> Self {
        let images = scratch::dir();
        let mut build = Command::new(project_path("tests/kubelet/images.sh"));
        build.arg(&images).arg(project_path("target/tmp/image"));
        assert!(build.status().unwrap().success(), "could not build the images");

        let node = Self::start_with(&images, Vec::new());
        node.install_crds(&flink::crds());
        node
    }

    /// An empty cluster. The node has each image archive in `images`, among which must be the pause image.
    pub fn start_with(images: &Path, api_server_flags: Vec<String>) -> Self {
        let dir = scratch::dir();
        let mut unshare = Process::command("unshare");
        unshare.args(["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]);
        let unshare = Process::spawn(script(&mut unshare, &dir, "node").arg(images));
        let mut node = Self { dir, unshare, api_server: Mutex::default(), api_server_flags };
        eventually("the node's network", || {
            node.unshare.assert_running();
            require(node.unshare.stdout(), |said| said.contains("ready for the API server"))
        });
        node.start_api_server();
        eventually("the node", || {
            node.unshare.assert_running();
            require(node.get("/api/v1/nodes/node")?, |node| node["spec"]["taints"].is_null())
        });
        node
    }

    pub fn install_crds(&self, crds: &[Value]) {
        self.apply("default", crds);
        // kubectl fails, and does not wait, for a CRD that has no conditions yet.
        eventually("the CRDs", || {
            require(self.kubectl("wait --for condition=Established crd --all"), |wait| wait.code == Some(0))
        });
    }

    pub fn start_api_server(&self) {
        let mut bash = self.command("bash");
        let mut server = Process::spawn(script(&mut bash, &self.dir, "api-server").args(&self.api_server_flags));
        eventually("the API server", || {
            server.assert_running();
            require(self.kubectl("get --raw /readyz"), |outcome| outcome.code == Some(0))
        });
        *self.api_server.lock().unwrap() = Some(server);
    }

    pub fn stop_api_server(&self) {
        *self.api_server.lock().unwrap() = None;
    }

    /// A command on the cluster's network, as its administrator.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Process::command("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.unshare.pid())).arg(program);
        command.env("PATH", path_with_tools()).env("KUBECONFIG", self.dir.join("kubeconfig"));
        command.current_dir(project_path(""));
        command
    }

    pub fn kubectl(&self, arguments: &str) -> Outcome {
        run(self.command("kubectl").args(arguments.split_whitespace()))
    }

    pub fn try_apply(&self, namespace: &str, objects: &[Value]) -> Outcome {
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects});
        let file = scratch::file("objects.json", list.to_string());
        run(self.command("kubectl").args(["apply", "--server-side", "-n", namespace, "-f"]).arg(file))
    }

    pub fn apply(&self, namespace: &str, objects: &[Value]) {
        self.try_apply(namespace, objects).exits(0);
    }

    /// The body of a successful answer.
    pub fn fetch(&self, url: &str) -> Result<String, String> {
        let outcome = run(self.command("busybox").args(["wget", "-qO-", url]));
        if outcome.code == Some(0) { Ok(outcome.stdout) } else { Err(outcome.stderr) }
    }

    /// Reads from the API server, more cheaply than a run of kubectl.
    pub fn get(&self, path: &str) -> Result<Value, Value> {
        Ok(serde_json::from_str(&self.fetch(&format!("http://127.0.0.1:8001{path}"))?).unwrap())
    }

    pub fn ask_kubelet(&self, path: &str) -> String {
        self.fetch(&format!("http://127.0.0.1:10255{path}")).unwrap()
    }

    /// Drops all that one pod sends to another, as a NetworkPolicy would. Both are given by their addresses.
    pub fn block_traffic(&self, from: &str, to: &str) {
        // No pod has this MAC address.
        self.ip_in_pod(from, &format!("neighbour replace {to} dev eth0 lladdr 02:00:00:00:00:02")).exits(0);
    }

    pub fn unblock_traffic(&self, from: &str, to: &str) {
        self.ip_in_pod(from, &format!("neighbour delete {to} dev eth0")).exits(0);
    }

    /// Runs `ip` in the network namespace of the pod with this address.
    fn ip_in_pod(&self, address: &str, arguments: &str) -> Outcome {
        let ip = |network: &Path, arguments: &str| {
            let mut nsenter = Process::command("nsenter");
            run(nsenter.arg(format!("--net={}", network.display())).arg("ip").args(arguments.split_whitespace()))
        };
        let networks = std::fs::read_dir(format!("/proc/{}/root/run/netns", self.unshare.pid())).unwrap();
        let has_address = |network: &PathBuf| ip(network, "address").stdout.contains(&format!("inet {address}/"));
        let network = networks.map(|entry| entry.unwrap().path()).find(has_address);
        ip(&network.unwrap_or_else(|| panic!("no pod has the address {address}")), arguments)
    }

    /// Sends a signal, such as `STOP`, to the first process of the container that this entry of a pod's
    /// `containerStatuses` describes.
    pub fn signal_container(&self, status: &Value, signal: &str) {
        let id = status["containerID"].as_str().unwrap().trim_start_matches("containerd://");
        let socket = format!("/proc/{}/root/run/containerd/containerd.sock", self.unshare.pid());
        let mut ctr = self.command("ctr");
        run(ctr.args(["--address", &socket, "--namespace", "k8s.io", "task", "kill", "--signal", signal, id])).exits(0);
    }
}

fn script<'a>(command: &'a mut Command, dir: &Path, part: &str) -> &'a mut Command {
    let servers = tools::control_plane("kubelet");
    command.env("PATH", format!("{}:{}", servers.parent().unwrap().display(), path_with_tools()));
    command
        .env("KUBECONFIG", dir.join("kubeconfig"))
        .current_dir(dir)
        .arg(project_path("tests/support/node/node.sh"))
        .arg(part)
}

/// What this machine lacks to run a node.
pub fn missing_requirement() -> Option<String> {
    let succeeds = |script: &str| run(Process::command("sh").args(["-c", script])).code == Some(0);
    if !succeeds("unshare --net --pid --fork --mount-proc true") {
        return Some("root on Linux".into());
    }
    let programs =
        ["buildah", "containerd", "runc", "ip", "openssl", "/bin/busybox", "/usr/lib/cni/bridge", "/usr/bin/python3"];
    let missing = programs.into_iter().find(|program| !succeeds(&format!("command -v {program}")));
    missing.map(|program| format!("{program}, which .ci/run installs"))
}
