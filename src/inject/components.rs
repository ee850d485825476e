//! What the kustomize components add. It is read from their own files, so that it is defined once.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{input::kubernetes_yaml, k8s::deployment::Deployment, spec::names::object_name};

pub const CONTAINER_NAME: &str = "probe";

/// The sidecar, with no image, variable or mount yet.
pub fn container() -> Result<Value> {
    added_by(include_str!("../../deploy/kustomize/container/kustomization.yaml"))
}

/// The operator's liveness probe under `restart`.
pub fn rerouted_liveness_probe() -> Result<Value> {
    added_by(include_str!("../../deploy/kustomize/restart/kustomization.yaml"))
}

/// The ClusterRole and binding of `rbac-watch`, for the account of this Deployment.
pub fn rbac_watch(deployment: &Deployment) -> Result<[Value; 2]> {
    let namespace = &deployment.metadata.namespace;
    ensure!(
        !namespace.is_empty(),
        "rbac-watch binds the operator's account, so its Deployment must have a metadata.namespace"
    );
    let account = deployment.spec.template.spec.service_account();
    let [namespace, account] = [namespace, account].map(|name| object_name(name).map_err(anyhow::Error::msg));
    let (namespace, account) = (namespace?, account?);

    let objects = kubernetes_yaml(include_str!("../../deploy/kustomize/rbac-watch/rbac.yaml"))?;
    let fill_in = |object: &Value| {
        serde_json::from_str(&object.to_string().replace("NAMESPACE", &namespace).replace("ACCOUNT", &account))
    };
    let objects = objects.iter().map(fill_in).collect::<Result<Vec<Value>, _>>()?;
    objects.try_into().ok().context("rbac-watch is not one role and one binding")
}

/// The value that a component's patch adds.
fn added_by(kustomization: &str) -> Result<Value> {
    let component = kubernetes_yaml(kustomization)?.pop().unwrap_or_default();
    let patch =
        kubernetes_yaml(component["patches"][0]["patch"].as_str().unwrap_or_default())?.pop().unwrap_or_default();
    let addition = patch.as_array().into_iter().flatten().find(|operation| operation["op"] == "add");
    Ok(addition.context("the component adds nothing")?["value"].clone())
}
