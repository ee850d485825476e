//! Tells the operator's own Deployment from others that look like it, and says what a sidecar needs of it.

use super::{
    FlinkKind,
    config::files::{CONF_DIR_VARIABLE, NAMESPACES_VARIABLE, OVERRIDE_DIR_VARIABLE},
};
use crate::{
    k8s::deployment::{Container, Deployment},
    operators::pod::SidecarInputs,
};

const IMAGE_NAME: &str = "flink-kubernetes-operator";
const CHARTS_CONF_DIR: &str = "/opt/flink/conf";

/// The container of this Deployment that runs the operator, if any does.
pub fn find_operator_container(deployment: &Deployment) -> Option<&Container> {
    if is_flink_cluster(deployment) {
        return None;
    }
    deployment.spec.template.spec.containers.iter().find(|container| runs_operator(container))
}

pub fn sidecar_inputs(container: &Container) -> SidecarInputs {
    let conf_dir = container.env.iter().rfind(|variable| variable.name == CONF_DIR_VARIABLE);
    let conf_dir = conf_dir.map(|variable| variable.value.as_str()).filter(|path| path.starts_with('/'));
    SidecarInputs {
        settings: vec![
            ("PROBE_OPERATOR_CONFIG", conf_dir.unwrap_or(CHARTS_CONF_DIR).into()),
            ("PROBE_WORKLOADS", "true".into()),
        ],
        variables: &[NAMESPACES_VARIABLE, OVERRIDE_DIR_VARIABLE],
        directory_variables: &[OVERRIDE_DIR_VARIABLE],
    }
}

/// Whether Flink or the operator made this Deployment, for a JobManager or TaskManagers.
fn is_flink_cluster(deployment: &Deployment) -> bool {
    let mut owners = deployment.metadata.owner_references.iter();
    matches!(component_label(deployment), Some("jobmanager" | "taskmanager"))
        || owners.any(|owner| owner.kind == FlinkKind::Deployment.name())
}

fn component_label(deployment: &Deployment) -> Option<&str> {
    deployment.spec.template.metadata.labels.get("component").map(String::as_str)
}

/// Whether the container starts the operator.
///
/// No one sign is enough: the image also runs the webhook and tools, and names and images get overridden.
fn runs_operator(container: &Container) -> bool {
    let arguments = container.command.iter().chain(&container.args);
    let words: Vec<_> = arguments.flat_map(|argument| argument.split_whitespace()).collect();
    let has_conf_dir = container.env.iter().any(|variable| variable.name == CONF_DIR_VARIABLE);
    let has_name = container.name.contains(IMAGE_NAME) || container.image.contains(IMAGE_NAME);
    if words.is_empty() {
        // The image's own entry point decides, and we cannot see it.
        return has_name && has_conf_dir;
    }
    let starts_operator = words.iter().any(|word| *word == "operator" || word.ends_with(".FlinkOperator"));
    starts_operator && (has_name || has_conf_dir)
}
