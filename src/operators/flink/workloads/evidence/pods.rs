//! Reads what a job's pods show.

use super::{POD_GRACE, SECOND, cluster::PartialEvidence, faults, is_newer, is_older, time};
use crate::{
    k8s::pods::{ContainerStatus, Pod, PodCondition},
    operators::flink::workloads::{
        failure::Failure,
        resource::{FlinkResource, JobState},
    },
    text::{counted, one_line},
    workloads::{
        Cause,
        evidence::{Fact, Fault},
        time::Millis,
    },
};

pub const SOURCE: &str = "pods";
pub const JOB_MANAGER: &str = "jobmanager";
pub const TASK_MANAGER: &str = "taskmanager";
/// A cloud takes a few minutes to add a node.
const NEW_NODE_GRACE: Millis = 300 * SECOND;
/// A registry may refuse one pull and serve the next.
const PULL_GRACE: Millis = 45 * SECOND;
/// The kubelet waits at most this long before it starts a crashed container again.
const CRASH_HOLDS: Millis = 300 * SECOND;
const MOST_PODS_NAMED: usize = 3;

/// What is wrong with one pod.
struct Trouble {
    fact: Fact,
    /// `None` while it may still pass by itself.
    fault: Option<Fault>,
}

/// `was_unschedulable` says that an earlier investigation found that fault. Flink replaces a pod that waits for too long, and
/// the new one gets no new grace.
pub fn read(resource: &FlinkResource, pods: &[Pod], was_unschedulable: bool, now: Millis) -> PartialEvidence {
    let count = |component| {
        let of_component = not_terminating(pods).filter(|pod| pod.metadata.labels.component == component);
        (of_component.clone().filter(|pod| pod.is_ready()).count(), of_component.count())
    };
    let ((job_managers_ready, job_managers), (ready, task_managers)) = (count(JOB_MANAGER), count(TASK_MANAGER));
    let summary = format!(
        "{job_managers_ready} of {} and {ready} of {} ready",
        counted(job_managers, "JobManager"),
        counted(task_managers, "TaskManager")
    );
    let mut troubles: Vec<_> = pods.iter().filter_map(|pod| trouble(pod, was_unschedulable, now)).collect();
    troubles.sort_by_key(|trouble| trouble.fault.is_none());
    let fault = troubles.first().and_then(|trouble| trouble.fault.clone());
    let facts = troubles.into_iter().take(MOST_PODS_NAMED).map(|trouble| trouble.fact);
    PartialEvidence {
        facts: [Fact::new(SOURCE, None, summary)].into_iter().chain(facts).collect(),
        fault: fault.or_else(|| no_task_manager(resource, pods, now)),
    }
}

/// The pods that are not being deleted.
pub fn not_terminating(pods: &[Pod]) -> impl Iterator<Item = &Pod> + Clone {
    pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none())
}

/// An unschedulable pod, if none has waited for longer than a new node takes.
pub fn may_get_a_new_node(pods: &[Pod], now: Millis) -> Option<&Pod> {
    let waiting = not_terminating(pods).filter_map(|pod| Some((pod, unschedulable(pod)?.1)));
    let (pod, since) = waiting.min_by_key(|(_, since)| *since)?;
    is_newer(since, NEW_NODE_GRACE, now).then_some(pod)
}

fn detail(message: &str) -> Option<String> {
    (!message.is_empty()).then(|| one_line(message, 300))
}

/// The scheduler's refusal, and since when it has stood.
fn unschedulable(pod: &Pod) -> Option<(&PodCondition, Option<Millis>)> {
    let refusal = pod.condition("PodScheduled").filter(|scheduled| scheduled.status == "False")?;
    let since = time(refusal.last_transition_time.as_deref()).or(time(Some(&pod.metadata.creation_timestamp)));
    (refusal.reason == "Unschedulable").then_some((refusal, since))
}

fn trouble(pod: &Pod, was_unschedulable: bool, now: Millis) -> Option<Trouble> {
    let name = &pod.metadata.name;
    // Flink deletes a TaskManager as soon as it is killed, so a pod that is going away counts too.
    if let Some(at) = pod.containers().find_map(|container| recent_oom_kill(container, now)) {
        let fault = faults::OUT_OF_MEMORY.with(Cause::User, Some(name.clone()));
        return Some(Trouble { fact: Fact::new(SOURCE, at, format!("{name} was OOMKilled")), fault: Some(fault) });
    }
    if pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    if let Some((refusal, since)) = unschedulable(pod) {
        let lacks_volume =
            refusal.message.contains("persistentvolumeclaim \"") && refusal.message.contains("not found");
        let cause = if lacks_volume { Cause::User } else { Cause::Cluster };
        let has_lasted = was_unschedulable || is_older(since, POD_GRACE, now);
        return Some(Trouble {
            fact: Fact::new(SOURCE, since, format!("{name} is unschedulable")).with_detail(detail(&refusal.message)),
            fault: has_lasted.then(|| faults::UNSCHEDULABLE.with(cause, detail(&refusal.message))),
        });
    }
    pod.containers().find_map(|container| container_trouble(pod, container, now))
}

/// When the container was OOMKilled, if that was its last end and it may well happen again.
#[expect(clippy::option_option, reason = "a kill may have no time")]
fn recent_oom_kill(container: &ContainerStatus, now: Millis) -> Option<Option<Millis>> {
    let end = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
    let at = time(end.finished_at.as_deref());
    let is_down = container.state.terminated.is_some() || container.state.waiting.is_some();
    (end.reason == "OOMKilled" && (is_down || is_newer(at, CRASH_HOLDS, now))).then_some(at)
}

fn container_trouble(pod: &Pod, container: &ContainerStatus, now: Millis) -> Option<Trouble> {
    let name = &pod.metadata.name;
    let created = time(Some(&pod.metadata.creation_timestamp));
    let ended = container.last_state.terminated.as_ref().and_then(|end| time(end.finished_at.as_deref()));
    let (reason, message) = match &container.state.waiting {
        Some(waiting) => (waiting.reason.as_str(), waiting.message.as_str()),
        None => ("", ""),
    };
    let (text, at, fault) = match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" => {
            let cause = Failure::read(&format!("{reason} {message}"), None).cause;
            let has_lasted = is_older(created, PULL_GRACE, now) || reason != "ErrImagePull";
            let fault = has_lasted.then(|| faults::IMAGE_PULL.with(cause, detail(message)));
            (format!("{name} waits with {reason}"), created, fault)
        }
        "CreateContainerConfigError" | "RunContainerError" | "CreateContainerError" => {
            let fault =
                is_older(created, PULL_GRACE, now).then(|| faults::CONTAINER_FAILS.with(Cause::User, detail(message)));
            (format!("{name} waits with {reason}"), created, fault)
        }
        _ if reason == "CrashLoopBackOff" || container.restart_count > 0 && is_newer(ended, CRASH_HOLDS, now) => {
            let is_loop = container.restart_count >= 2;
            // The same cause as for CrashLoopBackOff in the status, or it would change with every restart.
            let fault = is_loop.then(|| faults::CONTAINER_FAILS.with(Cause::User, detail(message)));
            (format!("{name} has had {}", counted(container.restart_count as usize, "restart")), ended, fault)
        }
        _ => return None,
    };
    Some(Trouble { fact: Fact::new(SOURCE, at, text).with_detail(detail(message)), fault })
}

/// A job that waits for slots has its JobManager ask for a pod at once. If there is none, something refuses it.
fn no_task_manager(resource: &FlinkResource, pods: &[Pod], now: Millis) -> Option<Fault> {
    let is_up = |pod: &Pod| {
        let since = pod.condition("Ready").and_then(|ready| time(ready.last_transition_time.as_deref()));
        pod.is_ready() && is_older(since, POD_GRACE, now)
    };
    let waits_for_slots = resource.job == JobState::Created && is_older(resource.state_changed_at, POD_GRACE, now);
    let has_task_manager = pods.iter().any(|pod| pod.metadata.labels.component == TASK_MANAGER);
    (waits_for_slots && !has_task_manager && not_terminating(pods).any(is_up))
        .then(|| faults::NO_TASK_MANAGER.with_cause(Cause::Unknown))
}
