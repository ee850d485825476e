//! A FlinkDeployment with the status, pods and Events that an operator and a kubelet would give it.

use std::time::SystemTime;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Api, flink, scratch};

pub const JOB_ID: &str = "0123456789abcdef0123456789abcdef";
/// Stands for a credential in text that a tenant controls.
pub const SECRET: &str = "hunter2";
const HOUR: i64 = 3600;

/// The time this many seconds ago, in milliseconds since 1970.
pub fn millis_ago(seconds: i64) -> i64 {
    i64::try_from(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis()).unwrap() - seconds * 1000
}

/// The same, in RFC 3339.
pub fn time_ago(seconds: i64) -> String {
    Timestamp::from_second(millis_ago(seconds) / 1000).unwrap().to_string()
}

pub struct Job<'a> {
    api: &'a Api,
    pub namespace: String,
    pub name: String,
    /// Its path in the API.
    pub path: String,
}

impl<'a> Job<'a> {
    /// An application that runs as the account `flink`, and has no status yet.
    pub fn create(api: &'a Api, namespace: &str, name: &str) -> Self {
        Self::with_spec(api, "FlinkDeployment", namespace, name, &json!({"serviceAccount": "flink", "job": {}}))
    }

    /// A resource of any Flink kind, with the label `job=NAME`.
    pub fn with_spec(api: &'a Api, kind: &str, namespace: &str, name: &str, spec: &Value) -> Self {
        let metadata = json!({"name": name, "labels": {"job": name}});
        let collection = format!("/apis/flink.apache.org/v1beta1/namespaces/{namespace}/{}s", kind.to_lowercase());
        api.post(
            &collection,
            &json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
        Self { api, namespace: namespace.into(), name: name.into(), path: format!("{collection}/{name}") }
    }

    /// It has a ready JobManager, and has run for an hour.
    pub fn running(api: &'a Api, namespace: &str, name: &str) -> Self {
        let job = Self::create(api, namespace, name);
        job.start_job_manager().report("RUNNING");
        job
    }

    /// It has a ready JobManager and waits for TaskManagers, well within the deadline.
    pub fn starting(api: &'a Api, namespace: &str, name: &str) -> Self {
        let job = Self::create(api, namespace, name);
        job.start_job_manager().report_since("CREATED", 0);
        job
    }

    pub fn start_job_manager(&self) -> &Self {
        flink::start_job_manager(self.api, &self.namespace, &self.name);
        self
    }

    /// Makes its JobManager's Deployment say that it has had no ready pod for this many seconds.
    pub fn lose_job_manager_pod(&self, seconds: i64) {
        let available = json!({"type": "Available", "status": "False", "lastTransitionTime": time_ago(seconds)});
        let path = format!("/apis/apps/v1/namespaces/{}/deployments/{}/status", self.namespace, self.name);
        self.api.patch(&path, &json!({"status": {"readyReplicas": 0, "conditions": [available]}}));
    }

    /// Writes the status of a job that was deployed an hour ago, and has been in this state since.
    pub fn report(&self, state: &str) {
        self.report_since(state, HOUR);
    }

    /// The same, for a job that was deployed this many seconds ago.
    pub fn report_since(&self, state: &str, seconds: i64) {
        let since = millis_ago(seconds);
        self.set_status(&json!({
            "observedGeneration": 1,
            "jobManagerDeploymentStatus": "READY",
            "jobStatus": {"state": state, "jobId": JOB_ID, "updateTime": since.to_string()},
            "reconciliationStatus": {"state": "DEPLOYED", "reconciliationTimestamp": since},
        }));
    }

    /// Changes only the job's state, as of now.
    pub fn change_to(&self, state: &str) {
        self.set_status(&json!({"jobStatus": {"state": state, "updateTime": millis_ago(0).to_string()}}));
    }

    /// A merge patch.
    pub fn set_status(&self, status: &Value) {
        self.api.patch(&format!("{}/status", self.path), &json!({"status": status}));
    }

    /// Adds the pod `NAME-COMPONENT`, and returns its name. It is on no node, so nothing asks a kubelet for its log.
    pub fn add_pod(&self, component: &str, status: &Value) -> String {
        let core = format!("/api/v1/namespaces/{}", self.namespace);
        // No controller creates it, and a pod is refused without it.
        let account = json!({"namespace": self.namespace, "name": "default"});
        self.api.apply(&[json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})]);
        let name = format!("{}-{component}", self.name);
        let metadata = json!({"name": name, "labels": {"app": self.name, "component": component}});
        let spec = json!({"containers": [{"name": "flink-main-container", "image": "flink"}]});
        self.api.post(&format!("{core}/pods"), &json!({"metadata": metadata, "spec": spec}));
        self.api.patch(&format!("{core}/pods/{name}/status"), &json!({"status": status}));
        name
    }

    /// Adds an Event about it that has just happened `count` times.
    pub fn add_event(&self, reason: &str, message: &str, count: u32) {
        self.add_event_about("FlinkDeployment", &self.name, reason, message, count);
    }

    pub fn add_event_about(&self, kind: &str, name: &str, reason: &str, message: &str, count: u32) {
        let now = time_ago(0);
        let event = json!({
            "metadata": {"name": scratch::unique("event")},
            "involvedObject": {"kind": kind, "namespace": self.namespace, "name": name},
            "reason": reason, "message": message, "count": count, "firstTimestamp": now, "lastTimestamp": now,
        });
        self.api.post(&format!("/api/v1/namespaces/{}/events", self.namespace), &event);
    }
}

/// The item of this name, in a list of verdicts.
#[track_caller]
pub fn item<'a>(items: &'a Value, name: &str) -> &'a Value {
    let found = items.as_array().into_iter().flatten().find(|item| item["name"] == name);
    found.unwrap_or(&Value::Null)
}

/// An item's verdict and cause, as in `Degraded cluster`.
pub fn verdict(item: &Value) -> String {
    format!("{} {}", item["verdict"], item["cause"]).replace('"', "")
}

/// An item's evidence that was, or was not, checked, as lines of `SOURCE: MESSAGE`.
pub fn evidence(item: &Value, checked: bool) -> String {
    let facts = item["evidence"].as_array().into_iter().flatten().filter(|fact| fact["checked"] == checked);
    let line = |fact: &Value| [&fact["source"], &fact["message"]].map(|text| text.as_str().unwrap()).join(": ");
    facts.map(line).collect::<Vec<_>>().join("\n")
}
