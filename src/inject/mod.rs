//! Adds the sidecar to an operator's manifests, for `probe inject`.
//!
//! `stream` keeps every document that does not change as it was written. `components` has what the kustomize
//! components add, and `sidecar` fills that container in from the operator's own.

mod components;
mod sidecar;
mod stream;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use self::sidecar::{CheckSettings, Variable};
use self::stream::Stream;
use crate::{
    input::Source,
    k8s::deployment::{Container, Deployment},
    operators::{self, Operator, image},
    spec::names::Version,
};

/// Marks a Deployment whose sidecar is ours to replace.
const INJECTED: &str = "operator-probe/injected";

/// What the user asks for.
#[derive(Default)]
pub struct Injection {
    pub image: String,
    pub restart: bool,
    pub report_only: bool,
    pub rbac_watch: bool,
    /// The sidecar's variables. Of two with one name, the later wins.
    pub variables: Vec<Variable>,
}

/// A Deployment that runs a built-in operator.
struct Found {
    operator: &'static dyn Operator,
    deployment: Deployment,
    /// The container that runs the operator.
    container: Container,
    /// The operator's version, if its image tells.
    version: Option<Version>,
}

/// The manifests with the sidecar beside each operator among them, and what the user should know about it.
pub fn inject(source: &Source, injection: &Injection, check: CheckSettings) -> Result<(String, Vec<String>)> {
    let mut stream = Stream::parse(source, &["Deployment", "Service", "ClusterRoleBinding"])?;
    let (mut operators, mut notes) = (Vec::new(), Vec::new());
    for object in stream.objects() {
        let Some(found) = recognize(object)? else { continue };
        let name = &found.deployment.metadata.name;
        add_sidecar(object, &found, injection, check).with_context(|| format!("the Deployment {name:?}"))?;
        notes.extend(sidecar::caveats(&found, injection).map(|caveat| format!("{name}: {caveat}")));
        operators.push(found.deployment);
    }
    let names: Vec<_> = operators::ALL.iter().map(|operator| operator.display_name()).collect();
    ensure!(!operators.is_empty(), "{} has no Deployment of a {} operator", source.name, names.join(" or "));

    for deployment in &operators {
        for service in stream.objects().filter(|object| is_webhook_service(object, deployment)) {
            // The webhook runs in this pod and fails closed, so an unready pod would refuse every tenant's writes.
            service["spec"]["publishNotReadyAddresses"] = true.into();
        }
        if injection.rbac_watch {
            let [role, binding] = components::rbac_watch(deployment)?;
            if !stream.objects().any(|object| object["kind"] == binding["kind"] && name_of(object) == name_of(&binding))
            {
                stream.append([role, binding]);
            }
        }
    }
    Ok((stream.into_text()?, notes))
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn recognize(object: &Value) -> Result<Option<Found>> {
    if object["kind"] != "Deployment" || object["apiVersion"] != "apps/v1" {
        return Ok(None);
    }
    let json = without_nulls(object.clone()).to_string();
    if !operators::ALL.iter().any(|operator| json.contains(operator.name())) {
        return Ok(None);
    }
    // The parser's own message would quote the value, which may be a password.
    let deployment: Deployment = serde_json::from_str(&json).ok().with_context(|| {
        format!(
            "the Deployment {:?} has a field of the wrong type, such as a number with no quotes in env",
            name_of(object)
        )
    })?;
    let found =
        operators::ALL.iter().find_map(|&operator| Some((operator, operator.find_container(&deployment)?.clone())));
    let Some((operator, container)) = found else { return Ok(None) };
    let known = operator.profile()?.versions.map(|known| known.oldest..=known.newest);
    let version = known.and_then(|known| image::version_in(&deployment.metadata.labels, &container.image, &known));
    Ok(Some(Found { operator, deployment, container, version }))
}

/// A template that renders nothing leaves a null, which means the same as no field.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
        other => other,
    }
}

/// Adds the sidecar as the last container, in place of one that we added before.
fn add_sidecar(object: &mut Value, found: &Found, injection: &Injection, check: CheckSettings) -> Result<()> {
    let containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().context("it has no containers")?;
    let before = containers.len();
    containers.retain(|container| container["name"] != components::CONTAINER_NAME);
    ensure!(
        containers.len() == before || found.deployment.metadata.annotations.contains_key(INJECTED),
        "it already has a container named probe, as from the chart's values; use those or inject, not both"
    );

    let at = containers.iter().position(|container| container["name"] == *found.container.name);
    let at = at.context("its operator's container has no name of its own")?;
    let (sidecar, port) = sidecar::build(found, &without_nulls(containers[at].clone()), injection, check)?;
    let uses_port = |container: &&Value| {
        container["ports"].as_array().into_iter().flatten().any(|declared| declared["containerPort"] == port)
    };
    if let Some(other) = containers.iter().find(uses_port) {
        anyhow::bail!("the container {} has port {port}; choose another with PROBE_LISTEN", other["name"]);
    }

    // A probe that we rerouted before must follow the port, since the operator's own is gone from these manifests.
    let mut liveness = components::rerouted_liveness_probe()?;
    if injection.restart || containers[at]["livenessProbe"]["httpGet"]["path"] == liveness["httpGet"]["path"] {
        liveness["httpGet"]["port"] = port.into();
        containers[at]["livenessProbe"] = liveness;
    }
    containers.push(sidecar);
    object["metadata"]["annotations"][INJECTED] = "true".into();
    Ok(())
}

fn is_webhook_service(object: &Value, deployment: &Deployment) -> bool {
    let labels = &deployment.spec.template.metadata.labels;
    let is_pod_label = |(key, value): (&String, &Value)| labels.get(key).is_some_and(|label| value == label);
    let selector = object["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
    // With no namespace, an object is in the one that the manifests are applied to, which may be the other's.
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let own_namespace = deployment.metadata.namespace.as_str();
    let may_share_namespace = namespace == own_namespace || namespace.is_empty() || own_namespace.is_empty();
    object["kind"] == "Service"
        && name_of(object).contains("webhook")
        && may_share_namespace
        && selector.is_some_and(|selector| selector.iter().all(is_pod_label))
}
