//! A tenant's Flink resources, which run `Counter.java`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::{eventually_within, require};

use crate::install::{Install, TENANT};
use crate::supplied::{FLINK_IMAGE, JOB_JAR};

/// What the job does while a file of this name exists.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Throw,
    /// The job runs for 20 s after each restart.
    ThrowAfter20Seconds,
    /// Checkpoints and savepoints hang.
    BlockSnapshots,
    /// The TaskManager is OOMKilled.
    EatMemory,
    /// The job finishes.
    End,
}

/// Where the pods mount [`Install::data`].
pub const DATA: &str = "/data";

pub struct Job<'a> {
    install: &'a Install,
    pub name: String,
    kind: &'static str,
    /// The FlinkDeployment whose JobManager runs it.
    cluster: String,
    spec: Value,
}

impl<'a> Job<'a> {
    /// A FlinkDeployment with no job.
    pub fn session_cluster(install: &'a Install, name: &str) -> Self {
        let spec = json!({
            "image": FLINK_IMAGE,
            "flinkVersion": "v1_20",
            "serviceAccount": "flink",
            "jobManager": {"resource": {"cpu": 0.05, "memory": "700m"}},
            "taskManager": {"resource": {"cpu": 0.05, "memory": "900m"}},
            "flinkConfiguration": {
                "execution.checkpointing.interval": "5s",
                "state.checkpoints.dir": format!("file://{DATA}/{name}/checkpoints"),
                "state.savepoints.dir": format!("file://{DATA}/{name}/savepoints"),
                "jobmanager.memory.jvm-overhead.min": "128m",
                "jobmanager.memory.off-heap.size": "64m",
                "taskmanager.memory.managed.size": "16m",
                // A small request lets many pods fit on the node. The limit is still a whole core or more.
                "kubernetes.jobmanager.cpu.limit-factor": "40",
                "kubernetes.taskmanager.cpu.limit-factor": "40",
            },
            "podTemplate": {"spec": {
                "containers": [{"name": "flink-main-container", "volumeMounts": [{"name": "data", "mountPath": DATA}]}],
                "volumes": [{"name": "data", "hostPath": {"path": install.data}}],
            }},
        });
        Self { install, name: name.into(), kind: "FlinkDeployment", cluster: name.into(), spec }
    }

    /// A FlinkDeployment with a job, upgraded by savepoint.
    pub fn application(install: &'a Install, name: &str) -> Self {
        Self::session_cluster(install, name).with(&json!({"job": job_spec(name, "local")}))
    }

    /// A FlinkSessionJob on this cluster. The operator must allow the scheme `file` for jars.
    pub fn session_job(&self, name: &str) -> Self {
        let spec = json!({"deploymentName": self.name, "job": job_spec(name, "file")});
        Self { install: self.install, name: name.into(), kind: "FlinkSessionJob", cluster: self.name.clone(), spec }
    }

    /// Merges these fields into the spec.
    pub fn with(mut self, changes: &Value) -> Self {
        merge(&mut self.spec, changes);
        self
    }

    pub fn with_setting(self, key: &str, value: &str) -> Self {
        self.with(&json!({"flinkConfiguration": {key: value}}))
    }

    /// Kubernetes HA, and upgrades from the last state.
    pub fn with_ha(self) -> Self {
        let storage = format!("file://{DATA}/{}/ha", self.name);
        self.with_setting("high-availability.type", "kubernetes")
            .with_setting("high-availability.storageDir", &storage)
            .with(&json!({"job": {"upgradeMode": "last-state"}}))
    }

    pub fn manifest(&self) -> Value {
        let metadata = json!({"name": self.name});
        json!({"apiVersion": "flink.apache.org/v1beta1", "kind": self.kind, "metadata": metadata, "spec": self.spec})
    }

    /// Creates it, without waiting.
    pub fn create(self) -> Self {
        self.install.node.apply(TENANT, &[self.manifest()]);
        self
    }

    /// Merges these fields into the live spec, without waiting.
    pub fn edit(&self, changes: &Value) {
        let mut kubectl = self.install.node.command("kubectl");
        kubectl.args(["-n", TENANT, "patch", self.kind, &self.name, "--type", "merge", "-p"]);
        run(kubectl.arg(json!({"spec": changes}).to_string())).exits(0);
    }

    /// Deletes it, and waits until the operator has let it go.
    #[track_caller]
    pub fn delete(&self) {
        self.install.kubectl(TENANT, &format!("delete {} {} --wait=false", self.kind, self.name)).exits(0);
        self.until("its deletion", Value::is_null);
    }

    /// The object, or `null` if there is none.
    pub fn read(&self) -> Value {
        let plural = format!("{}s", self.kind.to_lowercase());
        let all = self.install.list(&format!("/apis/flink.apache.org/v1beta1/namespaces/{TENANT}/{plural}"));
        all.into_iter().find(|object| object["metadata"]["name"] == *self.name).unwrap_or_default()
    }

    /// Waits for the object to meet the condition.
    #[track_caller]
    pub fn until(&self, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
        self.wait(what, || require(self.read(), &condition).map_err(|object| object["status"].to_string()))
    }

    /// Waits until the operator says that the job runs with its current spec.
    #[track_caller]
    pub fn until_running(&self) -> Value {
        self.until("the job to run", |object| {
            let status = &object["status"];
            status["jobStatus"]["state"] == "RUNNING"
                && status["lifecycleState"] == "STABLE"
                && status["observedGeneration"] == object["metadata"]["generation"]
        })
    }

    /// Waits for a completed checkpoint. Returns the JobManager's statistics of checkpoints.
    #[track_caller]
    pub fn until_checkpoint(&self) -> Value {
        self.wait("a checkpoint", || {
            let statistics = self.ask_job_manager("/checkpoints")?;
            require(statistics, |seen| seen["counts"]["completed"].as_u64() > Some(0)).map_err(|seen| seen.to_string())
        })
    }

    /// Waits for a completed checkpoint. Returns the path of the state that the job started from.
    #[track_caller]
    pub fn restored_from(&self) -> String {
        let checkpoints = self.until_checkpoint();
        let path = checkpoints["latest"]["restored"]["external_path"].as_str();
        path.unwrap_or_else(|| panic!("{checkpoints}")).to_owned()
    }

    /// Waits until the JobManager's answer for a path below `/jobs/ID` has these words.
    #[track_caller]
    pub fn until_answer_has(&self, path: &str, words: &str) {
        self.wait(words, || require(self.ask_job_manager(path)?.to_string(), |answer| answer.contains(words)));
    }

    /// Reads a path below `/jobs/ID` of Flink's REST API.
    pub fn ask_job_manager(&self, path: &str) -> Result<Value, String> {
        let object = self.read();
        let id = object["status"]["jobStatus"]["jobId"].as_str().ok_or("the job has no ID")?;
        let pod = self.pods("jobmanager").pop().unwrap_or_default();
        let address = pod["status"]["podIP"].as_str().ok_or("the JobManager has no address")?;
        let body = self.install.node.fetch(&format!("http://{address}:8081/jobs/{id}{path}"))?;
        Ok(serde_json::from_str(&body).unwrap())
    }

    /// The pods of the component `jobmanager` or `taskmanager`.
    pub fn pods(&self, component: &str) -> Vec<Value> {
        let selector = format!("app={},component={component}", self.cluster);
        self.install.list(&format!("/api/v1/namespaces/{TENANT}/pods?labelSelector={selector}"))
    }

    pub fn start_fault(&self, fault: Fault) {
        let file = self.fault_file(fault);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }

    pub fn end_fault(&self, fault: Fault) {
        fs::remove_file(self.fault_file(fault)).unwrap();
    }

    fn fault_file(&self, fault: Fault) -> PathBuf {
        self.install.data.join(format!("{}/faults/{fault:?}", self.name))
    }

    /// Waits long enough for two JVMs to start, one after the other, on a busy machine.
    #[track_caller]
    pub fn wait<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        eventually_within(Duration::from_mins(6), &format!("{what} ({})", self.name), || {
            attempt().inspect_err(|_| std::thread::sleep(Duration::from_secs(1)))
        })
    }
}

fn job_spec(name: &str, scheme: &str) -> Value {
    json!({
        "jarURI": format!("{scheme}://{JOB_JAR}"),
        "args": [format!("{DATA}/{name}/faults")],
        "parallelism": 1,
        "upgradeMode": "savepoint",
    })
}

fn merge(target: &mut Value, changes: &Value) {
    match changes.as_object() {
        Some(fields) => fields.iter().for_each(|(key, change)| merge(&mut target[key], change)),
        None => *target = changes.clone(),
    }
}
