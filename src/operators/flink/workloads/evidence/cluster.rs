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

/// The facts from one source, and the fault that they show.
#[derive(Default)]
pub(super) struct PartialEvidence {
    pub facts: Vec<Fact>,
    pub fault: Option<Fault>,
}

impl PartialEvidence {
    pub fn not_checked(source: &'static str, permission: &str, error: &ApiError) -> Self {
        let why = if error.is(403) { format!("that takes {permission}") } else { error.to_string() };
        Self { facts: vec![Fact::not_checked(source, why)], fault: None }
    }
}

pub async fn gather(resource: FlinkResource, investigation: Investigation<'_>) -> Evidence {
    let mut evidence = Evidence { read_at: investigation.now, ..Evidence::default() };
    let (Ok(namespace), Ok(_)) = (resource.namespace.parse::<Namespace>(), object_name(&resource.name)) else {
        return evidence;
    };
    let (pod_list, from_events) =
        join(list_pods(&resource, &namespace, &investigation), read_events(&resource, &namespace, &investigation))
            .await;
    let (pod_list, from_pods) = match pod_list {
        Ok(Some(list)) => {
            let part = read_pods(&resource, &namespace, &list, &investigation).await;
            (list, part)
        }
        Ok(None) => (Vec::new(), PartialEvidence::default()),
        Err(error) => (Vec::new(), PartialEvidence::not_checked(pods::SOURCE, "`list` on pods", &error)),
    };

    let mut parts = vec![from_pods, from_events];
    let is_failing = parts.iter().any(|part| part.fault.is_some()) || resource.job != JobState::Running;
    if investigation.depth != Depth::Sidecar && resource.deleted.is_some() {
        parts.insert(0, read_namespace(&resource, &namespace, &investigation).await);
    } else if investigation.depth == Depth::Explain || investigation.depth == Depth::Command && is_failing {
        let (from_account, from_log) = join(
            account::read(&resource, &namespace, &investigation),
            log::read(&resource, &namespace, &pod_list, &investigation),
        )
        .await;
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
    investigation: &Investigation<'_>,
) -> Result<Option<Vec<Pod>>, ApiError> {
    let Some(cluster) = resource.cluster_name().filter(|_| resource.deleted.is_none()) else { return Ok(None) };
    if !investigation.may_list_pods {
        return Err(forbidden());
    }
    let selector = format!("app={cluster},component in (jobmanager,taskmanager)");
    k8s::pods::list(investigation.api, namespace, selector).await.map(Some)
}

async fn read_pods(
    resource: &FlinkResource,
    namespace: &Namespace,
    list: &[Pod],
    investigation: &Investigation<'_>,
) -> PartialEvidence {
    let was_unschedulable = investigation.earlier.as_ref().and_then(|earlier| earlier.fault.as_ref());
    let was_unschedulable = was_unschedulable.is_some_and(|fault| fault.rule == faults::UNSCHEDULABLE.rule);
    let mut part = pods::read(resource, list, was_unschedulable, investigation.now);
    if let Some(pod) = pods::may_get_a_new_node(list, investigation.now)
        && !was_unschedulable
        && investigation.may_list_events
        && part.fault.as_ref().is_some_and(|fault| fault.rule == faults::UNSCHEDULABLE.rule)
        && let Ok(pod_events) = k8s::pods::events(investigation.api, namespace, "Pod", &pod.metadata.name).await
        && pod_events.iter().any(|event| matches!(event.reason.as_str(), "TriggeredScaleUp" | "Nominated"))
    {
        part.fault = None;
        part.facts.push(Fact::new(pods::SOURCE, None, "an autoscaler is adding a node for it"));
    }
    part
}

async fn read_events(
    resource: &FlinkResource,
    namespace: &Namespace,
    investigation: &Investigation<'_>,
) -> PartialEvidence {
    let listed = if investigation.may_list_events {
        k8s::pods::events(investigation.api, namespace, resource.kind.name(), &resource.name).await
    } else {
        Err(forbidden())
    };
    match listed {
        Ok(list) => events::read(resource, &list, investigation.now),
        Err(error) => PartialEvidence::not_checked(events::SOURCE, "`list` on events", &error),
    }
}

/// For a resource that is being deleted: whether its namespace is too, which takes the operator's binding away.
async fn read_namespace(
    resource: &FlinkResource,
    namespace: &Namespace,
    investigation: &Investigation<'_>,
) -> PartialEvidence {
    const SOURCE: &str = "namespace";
    match get_phase(investigation.api, namespace).await {
        Ok(NamespacePhase::Terminating) => PartialEvidence {
            facts: vec![Fact::new(SOURCE, None, "it is being deleted")],
            fault: is_older(resource.deleted, POD_GRACE, investigation.now)
                .then(|| faults::NAMESPACE_TERMINATING.with_cause(Cause::Operator)),
        },
        Ok(_) => PartialEvidence::default(),
        Err(error) => PartialEvidence::not_checked(SOURCE, "`get` on the namespace", &error),
    }
}

/// Stands for the answer to a request that the reviews say would be refused.
fn forbidden() -> ApiError {
    ApiError { status: Some(403), ..ApiError::default() }
}
