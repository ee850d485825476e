//! What an operator's Deployment says about how it runs.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crate::{
    k8s::deployment::{Container, Deployment, DeploymentStatus, PodSpec},
    operators::{self, Operator, image},
    spec::{
        names::{Namespace, Version},
        rules::Identity,
    },
};

/// A Deployment that runs one of the built-in operators.
pub struct Installation {
    pub operator: &'static dyn Operator,
    pub namespace: Namespace,
    pub name: String,
    /// The container that runs the operator.
    pub container: Container,
    pub pod: PodSpec,
    pub pod_annotations: BTreeMap<String, String>,
    pod_labels: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    desired_replicas: i32,
    status: DeploymentStatus,
}

/// How many pods a Deployment should have, and how many it has.
pub struct Replicas {
    pub desired: i32,
    /// `None` before the Deployment controller has written a status.
    pub available: Option<i32>,
}

impl Installation {
    /// The installation that this Deployment is, if it runs a built-in operator.
    pub fn recognize(json: &str) -> Option<Self> {
        // A cluster can have thousands of Deployments, and searching one is much faster than parsing it.
        let mut candidates = operators::ALL.iter().filter(|operator| json.contains(operator.name()));
        candidates.find_map(|operator| Self::of(*operator, serde_json::from_str(json).ok()?))
    }

    fn of(operator: &'static dyn Operator, deployment: Deployment) -> Option<Self> {
        let container = operator.find_container(&deployment)?.clone();
        let spec = deployment.spec;
        Some(Self {
            operator,
            namespace: deployment.metadata.namespace.parse().ok()?,
            name: deployment.metadata.name,
            container,
            pod: spec.template.spec,
            pod_annotations: spec.template.metadata.annotations,
            pod_labels: spec.template.metadata.labels,
            labels: deployment.metadata.labels,
            desired_replicas: spec.replicas.unwrap_or(1),
            status: deployment.status,
        })
    }

    /// `namespace/name`
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn service_account(&self) -> &str {
        self.pod.service_account()
    }

    /// The user name of its ServiceAccount.
    pub fn user(&self) -> String {
        Identity::of_account(&self.namespace, self.service_account()).user
    }

    /// The installed version, from the image's tag and the chart's label.
    pub fn version(&self, known: &RangeInclusive<Version>) -> Option<Version> {
        image::version_in(&self.labels, &self.container.image, known)
    }

    pub fn replicas(&self) -> Replicas {
        let available = self.status.observed_generation.map(|_| self.status.available_replicas);
        Replicas { desired: self.desired_replicas, available }
    }

    /// Whether a container of the pod is an admission webhook, by its name or its command.
    pub fn runs_webhook(&self) -> bool {
        self.pod.containers.iter().any(|container| {
            let mut arguments = container.command.iter().chain(&container.args);
            container.name.contains("webhook") || arguments.any(|argument| argument == "webhook")
        })
    }

    /// Whether a Service with this selector sends traffic to the operator's pods. An empty one selects none.
    pub fn is_selected_by(&self, selector: &BTreeMap<String, String>) -> bool {
        !selector.is_empty() && selector.iter().all(|(key, value)| self.pod_labels.get(key) == Some(value))
    }

    /// The name of a container that can make the pod unready while the webhook itself is fine.
    pub fn container_gating_readiness(&self) -> Option<&str> {
        let gates_readiness = |container: &&Container| {
            let is_sidecar = container.name != self.container.name;
            let has_probe = container.readiness_probe.is_some() || is_sidecar && container.startup_probe.is_some();
            has_probe && !container.name.contains("webhook")
        };
        let mut containers = self.pod.containers.iter().chain(&self.pod.init_containers);
        containers.find(gates_readiness).map(|container| container.name.as_str())
    }
}
