//! A cluster with Strimzi's install folder applied, which logs how it answered the operator's account.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use test_support::{
    Account, Answer, AnswerLog, Cluster, Kubeconfig, Options, Probe, eventually_within, rbac, require, scratch,
};

use crate::objects::{condition, kafka};
use crate::supplied::Supplied;

/// The namespace that the stock bindings name.
pub const OWN: &str = "myproject";
/// The name of the stock Deployment, ServiceAccount and Lease.
pub const NAME: &str = "strimzi-cluster-operator";
pub const POD: &str = "strimzi-cluster-operator-6c9d7b5f8d-x2k4q";

/// The stock RoleBindings: for Strimzi's own kinds, for what the operator deploys, and for the Lease.
pub const WATCHED_BINDING: &str = "strimzi-cluster-operator-watched";
pub const NAMESPACED_BINDING: &str = "strimzi-cluster-operator";
pub const LEASE_BINDING: &str = "strimzi-cluster-operator-leader-election";

/// Only bounds how long a failing test takes.
pub const WAIT_LIMIT: Duration = Duration::from_mins(7);

pub struct Install {
    pub supplied: Supplied,
    pub cluster: Cluster,
    pub kubeconfig: Kubeconfig,
    username: String,
    audit_log: AnswerLog,
    stock_rbac: Vec<Value>,
    deployment: Value,
}

impl Install {
    pub fn stock(supplied: &Supplied) -> Self {
        let install = Self::without_rbac(supplied);
        install.cluster.apply(&install.stock_rbac);
        install
    }

    pub fn without_rbac(supplied: &Supplied) -> Self {
        // A starting control plane takes every core it can get, so scenarios take turns.
        let turn = File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("strimzi.lock")).unwrap();
        turn.lock().unwrap();

        let (audit_log, audit_flags) = AnswerLog::with_flags();
        let mut flags: Vec<_> = audit_flags.iter().map(String::as_str).collect();
        // With this gate and an etcd as old as ours, a watch with no resourceVersion fails. The operator opens those.
        flags.push("--feature-gates=WatchList=false");
        let cluster = Cluster::start_with(Options { flags: &flags, ..Options::default() });
        let account = Account::create(&cluster, OWN, NAME);
        let (username, kubeconfig) = (account.username(), account.kubeconfig);

        let mut manifests = supplied.manifests();
        for object in &mut manifests {
            if !["CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding"]
                .contains(&object["kind"].as_str().unwrap())
            {
                object["metadata"]["namespace"] = OWN.into();
            }
        }
        let (stock_rbac, others): (Vec<_>, Vec<_>) =
            manifests.into_iter().partition(|object| object["apiVersion"] == rbac::API_VERSION);
        cluster.apply(&others);
        let deployment = others.into_iter().find(|object| object["kind"] == "Deployment").unwrap();
        Self { supplied: supplied.clone(), cluster, kubeconfig, username, audit_log, stock_rbac, deployment }
    }

    /// Sets a variable in the operator's Deployment. Pods that start later have it.
    pub fn set(&mut self, name: &str, value: &str) {
        let variables = self.deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap();
        variables.retain(|variable| variable["name"] != name);
        variables.push(json!({"name": name, "value": value}));
        self.cluster.apply(std::slice::from_ref(&self.deployment));
    }

    /// The operator's variables, as a kubelet resolves them.
    pub fn environment(&self) -> Vec<(String, String)> {
        let resolve = |variable: &Value| {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                Some("metadata.namespace") => OWN,
                Some("metadata.name") => POD,
                _ => variable["value"].as_str().unwrap(),
            };
            (variable["name"].as_str().unwrap().to_owned(), value.to_owned())
        };
        let variables = self.deployment["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
        variables.iter().map(resolve).chain([("HOSTNAME".into(), POD.into())]).collect()
    }

    /// A command of `probe` as it runs in the operator's pod.
    pub fn probe(&self, command: &str) -> Probe {
        let probe = self.kubeconfig.probe(command).flag("--profile", "strimzi");
        self.environment().into_iter().fold(probe, |probe, (name, value)| probe.env(&name, value))
    }

    fn role_bindings(&self) -> impl Iterator<Item = Value> {
        self.stock_rbac.iter().filter(|object| object["kind"] == "RoleBinding").cloned()
    }

    fn role_binding(&self, name: &str) -> Value {
        self.role_bindings().find(|binding| binding["metadata"]["name"] == name).unwrap()
    }

    pub fn unbind(&self, binding: &str) {
        self.cluster.delete(&[self.role_binding(binding)]);
    }

    pub fn bind(&self, binding: &str) {
        self.cluster.apply(&[self.role_binding(binding)]);
    }

    /// Repeats the RoleBindings that Strimzi's manual asks for in each watched namespace. `None` stands for all.
    pub fn bind_in(&self, namespace: Option<&str>) {
        let repeat = |mut binding: Value| {
            if let Some(namespace) = namespace {
                binding["metadata"]["namespace"] = namespace.into();
            } else {
                binding["kind"] = "ClusterRoleBinding".into();
                binding["metadata"] = json!({"name": binding["roleRef"]["name"]});
            }
            binding
        };
        let needed = self.role_bindings().filter(|binding| binding["metadata"]["name"] != LEASE_BINDING);
        self.cluster.apply(&needed.map(repeat).collect::<Vec<_>>());
    }

    /// How the requests of the operator and its sidecar were answered.
    pub fn answers(&self) -> Vec<Answer> {
        self.audit_log.answers_to(&self.username)
    }

    /// Waits until the object, which is null while absent, meets the condition.
    #[track_caller]
    pub fn until(&self, path: &str, what: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        eventually_within(WAIT_LIMIT, what, || {
            std::thread::sleep(Duration::from_millis(200));
            require(self.cluster.read(path), &mut condition)
        })
    }

    #[track_caller]
    pub fn until_reconciled(&self, path: &str) {
        self.until(path, "a condition in the status", |object| condition(object).is_some());
    }

    /// Shows that the operator works in this namespace: a new Kafka gets a status.
    #[track_caller]
    pub fn assert_served(&self, namespace: &str) {
        let name = scratch::unique("kafka");
        self.until_reconciled(&self.cluster.create(&kafka(namespace, &name)));
    }

    /// Writes the status that a Deployment has once its one pod is ready. No controller or kubelet runs here.
    #[track_caller]
    pub fn make_available(&self, namespace: &str, deployment: &str) {
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{deployment}");
        let generation = self.until(&path, "the Deployment", Value::is_object)["metadata"]["generation"].take();
        let status = json!({
            "observedGeneration": generation,
            "replicas": 1,
            "updatedReplicas": 1,
            "readyReplicas": 1,
            "availableReplicas": 1,
        });
        self.cluster.patch(&format!("{path}/status"), &json!({"status": status}));
    }

    /// Writes the Lease as another pod does that renews it at this time. Returns it.
    pub fn lease_to_another_pod(&self, renewed: &str) -> Value {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": OWN, "name": NAME},
            "spec": {
                "holderIdentity": "strimzi-cluster-operator-6c9d7b5f8d-m7w9z",
                "leaseDurationSeconds": 15,
                "leaseTransitions": 0,
                "acquireTime": renewed,
                "renewTime": renewed,
            },
        });
        self.cluster.apply(std::slice::from_ref(&lease));
        lease
    }
}
