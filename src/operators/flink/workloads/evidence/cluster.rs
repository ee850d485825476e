//! Gathers a resource's pods and Events, and what else the caller may read, and picks the fault that explains most.

use futures_util::future::join;

use super::{POD_GRACE, account, events, faults, is_older, log, pods};
use crate::{
    k8s::{self, error::ApiError, namespace::get_phase, pods::Pod},
    operators::flink::workloads::resource::{FlinkResource, JobState},
    spec::names::{Namespace, object_name},
    state::access::NamespacePhase,
    workloads::{
        Cause, Depth, Investigation,
        evidence::{Evidence, Fact, Fault},
    },
};

/// Facts, and the fault that they show.
#[derive(Default)]
pub(super) struct Findings {
    pub facts: Vec<Fact>,
    pub fault: Option<Fault>,
}

impl Findings {
    pub fn not_checked(source: &'static str, takes: &str, error: &ApiError) -> Self {
        let why = if error.is(403) { format!("that takes {takes}") } else { error.to_string() };
        Self { facts: vec![Fact::not_checked(source, why)], fault: None }
    }
}

pub async fn gather(resource: FlinkResource, look: Investigation<'_>) -> Evidence {
    let mut evidence = Evidence { read_at: look.now, ..Evidence::default() };
    let (Ok(namespace), Ok(_)) = (resource.namespace.parse::<Namespace>(), object_name(&resource.name)) else {
        return evidence;
    };
    let (pod_list, from_events) =
        join(list_pods(&resource, &namespace, &look), read_events(&resource, &namespace, &look)).await;
    let (pod_list, from_pods) = match pod_list {
        Ok(Some(list)) => {
            let findings = read_pods(&resource, &namespace, &list, &look).await;
            (list, findings)
        }
        Ok(None) => (Vec::new(), Findings::default()),
        Err(error) => (Vec::new(), Findings::not_checked(pods::SOURCE, "`list` on pods", &error)),
    };

    let mut parts = vec![from_pods, from_events];
    let is_failing = parts.iter().any(|part| part.fault.is_some()) || resource.job != JobState::Running;
    if look.depth != Depth::Sidecar && resource.deleted.is_some() {
        parts.insert(0, read_namespace(&resource, &namespace, &look).await);
    } else if look.depth == Depth::Explain || look.depth == Depth::Command && is_failing {
        let (from_account, from_log) =
            join(account::read(&resource, &namespace, &look), log::read(&resource, &namespace, &pod_list, &look)).await;
        // These two name the cause of what the pods show only as a crash, or as nothing at all.
        parts.splice(..0, [from_account, from_log]);
    }

    let faults = || parts.iter().filter_map(|part| part.fault.as_ref());
    let fault = faults().find(|fault| fault.cause != Cause::Unknown).or(faults().next());
    evidence.fault = fault.cloned().map(Box::new);
    // A fault in the pods, such as an OOM kill, may be what a restart loop comes from. It then lasts as long.
    if let Some(fault) = &mut evidence.fault {
        fault.outlasts_running = faults().any(|fault| fault.outlasts_running);
    }
    evidence.facts = parts.into_iter().flat_map(|part| part.facts).collect();
    evidence
}

/// `None` for a resource that has no pods, or whose pods no longer matter.
async fn list_pods(
    resource: &FlinkResource,
    namespace: &Namespace,
    look: &Investigation<'_>,
) -> Result<Option<Vec<Pod>>, ApiError> {
    let Some(cluster) = resource.cluster_name().filter(|_| resource.deleted.is_none()) else { return Ok(None) };
    if !look.may_list_pods {
        return Err(forbidden());
    }
    let selector = format!("app={cluster},component in (jobmanager,taskmanager)");
    k8s::pods::list(look.api, namespace, selector).await.map(Some)
}

async fn read_pods(
    resource: &FlinkResource,
    namespace: &Namespace,
    list: &[Pod],
    look: &Investigation<'_>,
) -> Findings {
    let was_unschedulable = look.earlier.as_ref().and_then(|earlier| earlier.fault.as_ref());
    let was_unschedulable = was_unschedulable.is_some_and(|fault| fault.rule == faults::UNSCHEDULABLE.rule);
    let mut findings = pods::read(resource, list, was_unschedulable, look.now);
    if let Some(pod) = pods::may_get_a_new_node(list, look.now)
        && !was_unschedulable
        && look.may_list_events
        && findings.fault.as_ref().is_some_and(|fault| fault.rule == faults::UNSCHEDULABLE.rule)
        && let Ok(pod_events) = k8s::pods::events(look.api, namespace, "Pod", &pod.metadata.name).await
        && pod_events.iter().any(|event| matches!(event.reason.as_str(), "TriggeredScaleUp" | "Nominated"))
    {
        findings.fault = None;
        findings.facts.push(Fact::new(pods::SOURCE, None, "an autoscaler is adding a node for it"));
    }
    findings
}

async fn read_events(resource: &FlinkResource, namespace: &Namespace, look: &Investigation<'_>) -> Findings {
    let listed = if look.may_list_events {
        k8s::pods::events(look.api, namespace, resource.kind.name(), &resource.name).await
    } else {
        Err(forbidden())
    };
    match listed {
        Ok(list) => events::read(resource, &list, look.now),
        Err(error) => Findings::not_checked(events::SOURCE, "`list` on events", &error),
    }
}

/// For a resource that is being deleted: whether its namespace is too, which takes the operator's binding away.
async fn read_namespace(resource: &FlinkResource, namespace: &Namespace, look: &Investigation<'_>) -> Findings {
    const SOURCE: &str = "namespace";
    match get_phase(look.api, namespace).await {
        Ok(NamespacePhase::Terminating) => Findings {
            facts: vec![Fact::new(SOURCE, None, "it is being deleted")],
            fault: is_older(resource.deleted, POD_GRACE, look.now)
                .then(|| faults::NAMESPACE_TERMINATING.with_cause(Cause::Operator)),
        },
        Ok(_) => Findings::default(),
        Err(error) => Findings::not_checked(SOURCE, "`get` on the namespace", &error),
    }
}

/// Stands for the answer to a request that the reviews say would be refused.
fn forbidden() -> ApiError {
    ApiError { status: Some(403), ..ApiError::default() }
}
