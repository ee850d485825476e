//! Verdicts that rest on a job's Deployment, pods and Events. The tests write those themselves, with old times.

mod budget;
mod command;
mod output;
mod sidecar;

use serde_json::{Value, json};
use test_support::job::{Job, SECRET, time_ago};
use test_support::{Api, Cluster, Report};

/// The status of a pod that has been unschedulable for this many seconds.
fn unschedulable(seconds: i64) -> Value {
    json!({"conditions": [{
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": format!("0/3 nodes are available: 3 Insufficient memory, {SECRET}"),
        "lastTransitionTime": time_ago(seconds),
    }]})
}

/// The status of a pod whose container is in this state.
fn container(state: &Value) -> Value {
    json!({"containerStatuses": [{"name": "flink-main-container", "image": "flink", "state": state}]})
}

/// A job whose TaskManager has waited ten minutes for a node.
fn without_node<'a>(api: &'a Api, namespace: &str, name: &str) -> Job<'a> {
    let job = Job::starting(api, namespace, name);
    job.add_pod("taskmanager", &unschedulable(600));
    job
}

/// A job that says RUNNING, between two of many restarts.
fn between_restarts<'a>(api: &'a Api, namespace: &str, name: &str) -> Job<'a> {
    let job = Job::running(api, namespace, name);
    job.add_event("JobException", &format!("java.lang.IllegalStateException: cannot log in with {SECRET}"), 5);
    job.change_to("RUNNING");
    job
}

/// One job for each fault, named after the rule that should find it.
struct Fault {
    rule: &'static str,
    create: fn(&Api, &str, &str),
    verdict: &'static str,
    /// Words from its evidence.
    shows: &'static str,
}

const FAULTS: [Fault; 5] = [
    Fault {
        rule: "no-jobmanager",
        create: |api, namespace, name| Job::create(api, namespace, name).report("RUNNING"),
        verdict: "Degraded unknown",
        shows: "Deployment: the JobManager has no Deployment",
    },
    Fault {
        rule: "unschedulable",
        create: |api, namespace, name| _ = without_node(api, namespace, name),
        verdict: "Degraded cluster",
        shows: "pods: unschedulable-taskmanager is unschedulable",
    },
    Fault {
        rule: "image-pull",
        create: |api, namespace, name| {
            let message = format!("Back-off pulling image \"flink:{SECRET}\": ErrImagePull: not found");
            let state = json!({"waiting": {"reason": "ImagePullBackOff", "message": message}});
            Job::starting(api, namespace, name).add_pod("taskmanager", &container(&state));
        },
        verdict: "Degraded user",
        shows: "pods: image-pull-taskmanager waits with ImagePullBackOff",
    },
    Fault {
        rule: "out-of-memory",
        create: |api, namespace, name| {
            let end = json!({"reason": "OOMKilled", "exitCode": 137, "message": SECRET, "finishedAt": time_ago(5)});
            Job::starting(api, namespace, name).add_pod("taskmanager", &container(&json!({"terminated": end})));
        },
        verdict: "Degraded user",
        shows: "pods: out-of-memory-taskmanager was OOMKilled",
    },
    Fault {
        rule: "restart-loop",
        create: |api, namespace, name| _ = between_restarts(api, namespace, name),
        verdict: "Degraded user",
        shows: "Events: JobException (5 times)",
    },
];

fn create_faults(namespace: &str) {
    for fault in &FAULTS {
        (fault.create)(Cluster::shared(), namespace, fault.rule);
    }
}

/// `probe workloads` as the administrator of the shared cluster.
#[track_caller]
fn judge(namespace: &str, more: &str, code: i32) -> Report {
    Cluster::shared().admin().probe(&format!("workloads -n {namespace} {more}")).report(code)
}
