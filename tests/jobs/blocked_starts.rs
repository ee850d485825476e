//! Faults that keep a job's pods from running: the verdict, the cause, and the way back to Healthy.

use serde_json::{Value, json};
use test_support::require;

use crate::install::{Install, TENANT};
use crate::job::Job;
use crate::supplied::Supplied;
use crate::verdicts::{Expected, Verdicts};

pub fn each_gets_its_verdict(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let cases = [unschedulable, over_quota, no_role, binding_deleted, no_such_image, registry_down];
    Verdicts::during(&install, |verdicts| verdicts.side_by_side(&cases)).assert_always_ready();
}

fn unschedulable(verdicts: &Verdicts) {
    let install = verdicts.install;
    let job = with_task_manager_pod(install, "unschedulable", &json!({"nodeSelector": {"pool": "large"}})).create();
    job.wait("a TaskManager", || job.pods("taskmanager").pop().ok_or("none".into()));
    let shown = verdicts.until_shown(Expected {
        fault: "a TaskManager is unschedulable",
        name: &job.name,
        counted_from: "its pod's creation",
        sidecar: "Degraded, cluster",
        command: "Degraded, cluster",
        rule: "unschedulable",
    });
    verdicts.until_recovered(&shown, "a node that fits", || {
        install.node.kubectl("label node node pool=large").exits(0);
    });
}

fn over_quota(verdicts: &Verdicts) {
    let install = verdicts.install;
    // The quota counts only the pods of one priority class, so that it leaves the other jobs alone.
    install.node.kubectl("create priorityclass rationed --value 0").exits(0);
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["rationed"]});
    let spec = json!({"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [scope]}});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "rationed"}, "spec": spec});
    install.node.apply(TENANT, &[quota]);

    let job = with_task_manager_pod(install, "over-quota", &json!({"priorityClassName": "rationed"}))
        .with_setting("slot.request.timeout", "180 s")
        .create();
    job.until("the job to wait for slots", |object| object["status"]["jobStatus"]["state"] == "CREATED");
    // Until Flink gives up on the slots, only the JobManager's log names the quota, and the sidecar reads no log.
    let expected = Expected {
        fault: "a TaskManager is over quota",
        name: &job.name,
        counted_from: "the state CREATED",
        sidecar: "Degraded, unknown",
        command: "Degraded, cluster",
        rule: "over-quota",
    };
    verdicts.until_shown(expected);

    job.until_answer_has("/exceptions", "NoResourceAvailableException");
    let shown = verdicts.until_shown(Expected {
        fault: "over quota, past `slot.request.timeout`",
        counted_from: "Flink's exception",
        sidecar: "Degraded, cluster",
        ..expected
    });
    verdicts.until_recovered(&shown, "deleting the quota", || {
        install.kubectl(TENANT, "delete resourcequota rationed").exits(0);
    });
}

fn no_role(verdicts: &Verdicts) {
    let job = with_own_account(verdicts.install, "no-role").create();
    job.wait("a crash", || {
        let pod = job.pods("jobmanager").pop().unwrap_or_default();
        require(pod["status"].to_string(), |status| status.contains("terminated"))
    });
    let shown = verdicts.until_shown(Expected {
        fault: "the job's account has no Role",
        name: &job.name,
        counted_from: "the JobManager's first crash",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "account-refused",
    });
    verdicts.until_recovered(&shown, "the advised `gen-rbac`", || {
        verdicts.install.run_advised(&shown.explained, "probe gen-rbac", &[("ACCOUNT", &job.name)]);
    });
}

fn binding_deleted(verdicts: &Verdicts) {
    let install = verdicts.install;
    install.bind_job_account("unbound");
    let job = verdicts.start(with_own_account(install, "unbound").with_ha());
    install.kubectl(TENANT, "delete rolebinding unbound").exits(0);
    let shown = verdicts.until_shown(Expected {
        fault: "that binding is deleted under an HA job",
        name: &job.name,
        counted_from: "the deletion",
        // The JobManager stays Ready, and the sidecar may not ask about another account.
        sidecar: "Degraded, unknown",
        command: "Degraded, user",
        rule: "account-refused",
    });
    verdicts.until_recovered(&shown, "a new binding", || install.bind_job_account("unbound"));
}

/// The node's `kubectl proxy` stands in for the registry, since it answers 404 for any image.
fn no_such_image(verdicts: &Verdicts) {
    let job = with_failed_pull(verdicts.install, "no-image", "localhost:8001/flink:typo");
    let shown = verdicts.until_shown(Expected {
        fault: "the image does not exist",
        name: &job.name,
        counted_from: "the first failed pull",
        sidecar: "Degraded, user",
        command: "Degraded, user",
        rule: "image-pull",
    });
    // The operator may refuse an edit, since it cannot always tell that the job has no state to lose.
    verdicts.until_recovered(&shown, "deleting it, and applying it corrected", || {
        job.delete();
        Job::application(verdicts.install, &job.name).create();
    });
}

/// Nothing listens on this port of the node.
fn registry_down(verdicts: &Verdicts) {
    let job = with_failed_pull(verdicts.install, "no-registry", "localhost:5000/flink:1.20");
    verdicts.until_shown(Expected {
        fault: "the image's registry is down",
        name: &job.name,
        counted_from: "the first failed pull",
        sidecar: "Degraded, cluster",
        command: "Degraded, cluster",
        rule: "image-pull",
    });
}

fn with_task_manager_pod<'a>(install: &'a Install, name: &str, pod_spec: &Value) -> Job<'a> {
    Job::application(install, name).with(&json!({"taskManager": {"podTemplate": {"spec": pod_spec}}}))
}

/// A job with a ServiceAccount of its own name.
fn with_own_account<'a>(install: &'a Install, name: &str) -> Job<'a> {
    install.kubectl(TENANT, &format!("create serviceaccount {name}")).exits(0);
    Job::application(install, name).with(&json!({"serviceAccount": name}))
}

fn with_failed_pull<'a>(install: &'a Install, name: &str, image: &str) -> Job<'a> {
    let job = Job::application(install, name).with(&json!({"image": image})).create();
    job.wait("a failed pull", || {
        require(json!(job.pods("jobmanager")).to_string(), |pods| pods.contains("ErrImagePull"))
    });
    job
}
