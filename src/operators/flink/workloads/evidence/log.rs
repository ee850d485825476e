//! Finds the root exception in the JobManager's log.

use super::{RESTART_LOOP_HOLDS, cluster::PartialEvidence, faults, is_newer, pods};
use crate::{
    k8s::{self, pods::Pod},
    operators::flink::workloads::{
        failure::{Failure, is_exception_class},
        resource::FlinkResource,
    },
    spec::names::Namespace,
    workloads::{
        Cause, Investigation,
        evidence::Fact,
        time::{Millis, parse_time},
    },
};

const SOURCE: &str = "log";
const CONTAINER: &str = "flink-main-container";
const CAUSED_BY: &str = "Caused by: ";
/// What Flink logs after a failure, as a result of it.
const CONSEQUENCES: [&str; 3] =
    ["Checkpoint Coordinator is suspending", "Could not send message [", "had already been terminated"];

pub async fn read(
    resource: &FlinkResource,
    namespace: &Namespace,
    list: &[Pod],
    investigation: &Investigation<'_>,
) -> PartialEvidence {
    let job_managers = pods::not_terminating(list).filter(|pod| pod.metadata.labels.component == pods::JOB_MANAGER);
    let Some(pod) = job_managers.max_by_key(|pod| pod.is_ready()) else { return PartialEvidence::default() };
    let Some(container) = pod.containers().find(|container| container.name == CONTAINER) else {
        return PartialEvidence::default();
    };
    let has_crashed = container.restart_count > 0 && !pod.is_ready();
    if container.state.waiting.is_some() && !has_crashed {
        return PartialEvidence::default();
    }
    let previous = has_crashed && container.state.terminated.is_none();
    match k8s::pods::log(investigation.api, namespace, &pod.metadata.name, CONTAINER, previous).await {
        Ok(log) => interpret(resource, &log, has_crashed, investigation.now),
        Err(error) => PartialEvidence::not_checked(SOURCE, "`get` on pods/log", &error),
    }
}

pub(super) fn interpret(resource: &FlinkResource, log: &str, has_crashed: bool, now: Millis) -> PartialEvidence {
    let Some((at, exception)) = root_exception(log) else {
        return PartialEvidence {
            facts: vec![Fact::new(SOURCE, None, "the end of the JobManager's log has no exception")],
            fault: None,
        };
    };
    let Failure { line, cause, .. } = Failure::read(exception, None);
    let refuses_own_account =
        exception.contains(&format!("is forbidden: User \"system:serviceaccount:{}:", resource.namespace));
    let fault = if !has_crashed && !is_newer(at, RESTART_LOOP_HOLDS, now) {
        None
    } else if exception.contains("exceeded quota") {
        Some(faults::OVER_QUOTA.with(Cause::Cluster, line.clone()))
    } else if refuses_own_account {
        Some(faults::ACCOUNT_REFUSED.with(Cause::User, line.clone()))
    } else if has_crashed && cause != Cause::Unknown {
        Some(faults::CONTAINER_FAILS.with(cause, line.clone()))
    } else {
        None
    };
    PartialEvidence {
        facts: vec![Fact::new(SOURCE, at, "the JobManager's last root exception").with_detail(line)],
        fault,
    }
}

/// The innermost cause of the last stack trace, and its time. Each line of `log` begins with a time.
fn root_exception(log: &str) -> Option<(Option<Millis>, &str)> {
    log.lines().rev().find_map(|line| {
        let (time, text) = line.split_once(' ')?;
        let text = text.strip_prefix(CAUSED_BY).unwrap_or(text);
        let class = text.split(':').next()?;
        let is_exception = class.contains('.') && is_exception_class(class);
        let is_consequence = || CONSEQUENCES.iter().any(|phrase| text.contains(phrase));
        (is_exception && !is_consequence()).then(|| (parse_time(time).ok(), text))
    })
}
