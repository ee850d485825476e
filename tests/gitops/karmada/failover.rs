//! The recipe under Karmada's real controllers, with the real sidecar on the member. The test writes the Flink status.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use test_support::job::millis_ago;
use test_support::{eventually, eventually_within, flink, require};

use super::control_plane::{Karmada, binding_path};
use super::objects::{REGISTRY_OUTAGE, has_run, never_run, opted_in, pull_error, with};

const NAMESPACE: &str = "streams";
/// The same ratio as the shipped 600 and 900.
const DEADLINE_SECONDS: u32 = 20;
const TOLERATION_SECONDS: u32 = 30;

/// The scenes share one test, because the last evictions prove that the toleration has passed for the earlier jobs.
pub fn evicts_only_what_is_safe_and_worth_moving() {
    let karmada = Karmada::start();
    karmada.api.create_namespace(NAMESPACE);
    karmada.member.create_namespace(NAMESPACE);
    karmada.api.apply(&[template("unlabelled", &never_run("stateless"))]);
    karmada.install_recipe(TOLERATION_SECONDS);
    let arguments = format!("serve --publish -n {NAMESPACE} --deadline {DEADLINE_SECONDS}s");
    let _sidecar = karmada.member.admin().probe(&arguments).sidecar();

    let mistyped = MemberJob::propagate(&karmada, "mistyped", &never_run("stateless"));
    mistyped.fail_to_pull("registry.example.com/cuont:4: not found");
    mistyped.until_verdict("Degraded (cause: user)", "true");
    mistyped.until_health("Healthy");

    let stateful = MemberJob::propagate(&karmada, "stateful", &has_run("savepoint"));
    stateful.fail_to_pull(REGISTRY_OUTAGE);
    stateful.until_verdict("Degraded (cause: cluster)", "false");
    stateful.until_health("Healthy");

    let starting = MemberJob::propagate(&karmada, "starting", &never_run("stateless"));
    starting.until_verdict("Progressing", "false");
    starting.until_health("Unhealthy");
    flink::start_job_manager(&karmada.member, NAMESPACE, starting.name);
    starting.set_status(&json!({"jobManagerDeploymentStatus": "READY", "jobStatus": {"state": "RUNNING"}}));
    starting.until_verdict("Healthy", "true");
    starting.until_health("Healthy");

    let movable = [
        ("never-run", never_run("savepoint")),
        ("stateless", has_run("stateless")),
        ("opted-in", opted_in(&has_run("savepoint"))),
    ];
    let evicted = movable.map(|(name, object)| {
        let job = MemberJob::propagate(&karmada, name, &object);
        job.fail_to_pull(REGISTRY_OUTAGE);
        let failed_at = Instant::now();
        job.until_verdict("Degraded (cause: cluster)", "false");
        (job, failed_at)
    });
    for (job, failed_at) in evicted {
        job.until_evicted();
        println!("{}: deleted {:.1?} into the outage, tolerating {TOLERATION_SECONDS}s", job.name, failed_at.elapsed());
    }

    for job in [mistyped, stateful, starting] {
        let binding = job.binding();
        assert_eq!(binding["spec"]["clusters"], json!([{"name": "member"}]), "{binding}");
        assert_eq!(binding["status"]["aggregatedStatus"][0]["health"], "Healthy", "{binding}");
        karmada.member.get(&job.path);
    }
    assert_eq!(karmada.api.try_get(&binding_path(NAMESPACE, "unlabelled")).err().map(|reply| reply.status), Some(404));

    // The manual's first step of removal. A binding that kept its failover would be left to the built-in script.
    let policy = "/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies/operator-probe-flink-failover";
    karmada.api.patch(policy, &json!({"spec": {"failover": null}}));
    eventually("the binding to lose its failover", || {
        require(karmada.api.get(&binding_path(NAMESPACE, "stateful")), |binding| binding["spec"]["failover"].is_null())
    });
}

/// The object as a user would give it to Karmada.
fn template(name: &str, object: &Value) -> Value {
    let annotations = object["metadata"].get("annotations").cloned().unwrap_or(json!({}));
    json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {"namespace": NAMESPACE, "name": name, "annotations": annotations},
        "spec": object["spec"],
    })
}

/// The member's copy of a FlinkDeployment.
struct MemberJob<'a> {
    karmada: &'a Karmada,
    name: &'a str,
    path: String,
}

impl<'a> MemberJob<'a> {
    /// Submits the object with the policy's label, and gives its status to the copy, as of now.
    fn propagate(karmada: &'a Karmada, name: &'a str, object: &Value) -> Self {
        let labelled = with(&template(name, object), "metadata.labels.operator-probe/failover", "true");
        let path = karmada.member.path_of(&labelled);
        karmada.api.apply(&[labelled]);
        karmada.schedule(NAMESPACE, name);
        eventually("the copy on the member", || karmada.member.try_get(&path));
        let job = Self { karmada, name, path };
        job.set_status(&with(&object["status"], "reconciliationStatus.reconciliationTimestamp", millis_ago(0)));
        job
    }

    fn set_status(&self, status: &Value) {
        self.karmada.member.patch(&format!("{}/status", self.path), &json!({"status": status}));
    }

    fn fail_to_pull(&self, message: &str) {
        self.set_status(&json!({"jobManagerDeploymentStatus": "ERROR", "error": pull_error(message)}));
    }

    fn binding(&self) -> Value {
        self.karmada.api.get(&binding_path(NAMESPACE, self.name))
    }

    fn until_verdict(&self, verdict: &str, word: &str) {
        eventually(&format!("{} to be {verdict}", self.name), || {
            require(self.karmada.member.get(&self.path), |object| {
                let annotations = &object["metadata"]["annotations"];
                annotations["operator-probe/verdict"].as_str().is_some_and(|text| text.starts_with(verdict))
                    && annotations["operator-probe/karmada"] == word
            })
        });
    }

    fn until_health(&self, health: &str) {
        eventually(&format!("Karmada to call {} {health}", self.name), || {
            require(self.binding(), |binding| binding["status"]["aggregatedStatus"][0]["health"] == health)
        });
    }

    fn until_evicted(&self) {
        eventually_within(Duration::from_mins(2), &format!("{} to be deleted", self.name), || {
            let reply = self.karmada.member.try_get(&self.path).unwrap_or_else(|refusal| refusal);
            require(reply, |reply| reply.status == 404)
        });
        let task = &self.binding()["spec"]["gracefulEvictionTasks"][0];
        assert_eq!([&task["reason"], &task["purgeMode"]], ["ApplicationFailure", "Directly"], "{task}");
    }
}
