//! One Helm release of the stand-in chart, with a namespace of its own and one tenant.

use serde_json::{Value, json};
use test_support::helm::{Helm, IMAGE};
use test_support::node::{Node, eventually};
use test_support::{Outcome, documents, require, scratch};

pub const OPERATOR: &str = "flink-kubernetes-operator";

pub struct Release<'a> {
    pub node: &'a Node,
    pub namespace: String,
    pub tenant: String,
}

impl<'a> Release<'a> {
    /// The namespaces, with nothing installed yet.
    pub fn prepare(node: &'a Node) -> Self {
        Self::named(node, &scratch::unique("flink"), &scratch::unique("team"))
    }

    pub fn named(node: &'a Node, namespace: &str, tenant: &str) -> Self {
        node.apply("default", &[namespace, tenant].map(namespace_object));
        Self { node, namespace: namespace.into(), tenant: tenant.into() }
    }

    /// Installs through the post-renderer with these arguments, and waits for the pod to be Ready.
    pub fn ready(node: &'a Node, extras: &[&str]) -> Self {
        let release = Self::prepare(node);
        release.install(Helm::V4, "--set webhook.create=false", extras);
        release.wait_until_ready(true);
        release
    }

    pub fn install(&self, helm: Helm, values: &str, extras: &[&str]) {
        self.upgrade(helm, values, &[&[IMAGE], extras].concat());
    }

    pub fn upgrade(&self, helm: Helm, values: &str, post_render: &[&str]) {
        let arguments = format!("--install -n {} --set watchNamespaces={{{}}} {values}", self.namespace, self.tenant);
        helm.run(|program| self.node.command(program), "upgrade", &arguments, post_render).exits(0);
    }

    pub fn kubectl(&self, arguments: &str) -> Outcome {
        self.node.kubectl(&format!("-n {} {arguments}", self.namespace))
    }

    pub fn exec_probe(&self, arguments: &str) -> Outcome {
        self.kubectl(&format!("exec deploy/{OPERATOR} -c probe -- /probe {arguments}"))
    }

    fn list(&self, query: &str) -> Vec<Value> {
        let list = eventually(query, || self.node.get(&format!("/api/v1/namespaces/{}/{query}", self.namespace)));
        list["items"].as_array().unwrap().clone()
    }

    /// `null` while there is none.
    pub fn pod(&self) -> Value {
        let pods = self.list("pods?labelSelector=app.kubernetes.io/name");
        pods.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null()).unwrap_or_default()
    }

    pub fn container(&self, name: &str) -> Value {
        find(&self.pod()["status"]["containerStatuses"], "name", name)
    }

    pub fn is_ready(&self) -> bool {
        find(&self.pod()["status"]["conditions"], "type", "Ready")["status"] == "True"
    }

    #[track_caller]
    pub fn wait_until_ready(&self, ready: bool) {
        eventually(&format!("Ready to be {ready}"), || require(self.is_ready(), |seen| *seen == ready));
    }

    /// Of the operator, and of all other containers together.
    pub fn restarts(&self) -> (u64, u64) {
        let pod = self.pod();
        let count = |operator: bool| {
            let statuses = pod["status"]["containerStatuses"].as_array().unwrap().iter();
            let chosen = statuses.filter(|status| (status["name"] == OPERATOR) == operator);
            chosen.map(|status| status["restartCount"].as_u64().unwrap()).sum()
        };
        (count(true), count(false))
    }

    #[track_caller]
    pub fn wait_for_restart(&self) {
        eventually("a restart", || require(self.restarts().0, |count| *count > 0));
    }

    /// The message of an Event that has all these words.
    #[track_caller]
    pub fn event(&self, words: &[&str]) -> String {
        eventually(&format!("an Event with {words:?}"), || {
            let events = self.list("events");
            let messages: Vec<_> = events.iter().filter_map(|event| event["message"].as_str()).collect();
            let found = messages.iter().find(|message| words.iter().all(|word| message.contains(word)));
            found.map(ToString::to_string).ok_or_else(|| messages.join("\n"))
        })
    }

    /// The address of a port of the pod, which stays in reach while the API server is not.
    pub fn url(&self, port: u16) -> String {
        format!("http://{}:{port}", self.pod()["status"]["podIP"].as_str().unwrap())
    }

    pub fn freeze_operator(&self) {
        self.node.fetch(&format!("{}/freeze", self.url(8085))).unwrap();
    }

    /// Waits until the kubelet has seen the operator's liveness probe pass this many more times.
    #[track_caller]
    pub fn outlive_probes(&self, count: u64) {
        let labels = [OPERATOR, &self.namespace, "Liveness", "successful"].map(|value| format!("=\"{value}\""));
        let passes = || -> u64 {
            let metrics = self.node.ask_kubelet("/metrics/probes");
            let mut totals = metrics.lines().filter(|line| line.starts_with("prober_probe_total"));
            let total = totals.find(|line| labels.iter().all(|label| line.contains(label)));
            total.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
        };
        let goal = passes() + count;
        eventually(&format!("{goal} passed liveness probes"), || require(passes(), |seen| *seen >= goal));
    }

    pub fn unbind(&self) {
        self.node.kubectl(&format!("-n {} delete rolebinding flink-operator-role-binding", self.tenant)).exits(0);
    }

    pub fn rebind(&self) {
        let binding = "rolebinding flink-operator-role-binding --role flink-operator";
        let account = format!("--serviceaccount {}:flink-operator", self.namespace);
        self.node.kubectl(&format!("-n {} create {binding} {account}", self.tenant)).exits(0);
    }

    pub fn submit_job(&self, name: &str) -> Outcome {
        let job =
            json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": {"name": name}});
        self.node.try_apply(&self.tenant, &[job])
    }

    /// Runs the shipped Job, and returns its exit code and its log.
    pub fn check_rbac_job(&self) -> (i64, String) {
        let set_image = format!("set image --local -f deploy/check-rbac-job.yaml probe={IMAGE} -o yaml");
        self.node.apply(&self.namespace, &documents(&self.node.kubectl(&set_image).exits(0).stdout));
        let code = eventually("the Job to end", || {
            let pod = self.list("pods?labelSelector=job-name").pop().unwrap_or_default();
            pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64().ok_or(pod)
        });
        (code, self.kubectl("logs job/check-rbac").exits(0).stdout)
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let pods = self.kubectl("describe pods");
            let log = self.kubectl(&format!("logs deploy/{OPERATOR} -c probe"));
            eprintln!("{}\n{}", pods.stdout, log.stdout);
        }
        // Only an orderly end removes a container's control groups, which belong to the whole machine.
        self.kubectl("delete deployments,jobs --all --cascade=foreground --timeout=60s");
    }
}

pub fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn find(list: &Value, key: &str, value: &str) -> Value {
    list.as_array().into_iter().flatten().find(|item| item[key] == value).cloned().unwrap_or_default()
}
