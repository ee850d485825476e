//! Tells the cluster operator's Deployment from others that run its image, and says what a sidecar needs of it.

use super::config::{NAMESPACES, VARIABLES};
use crate::{
    k8s::deployment::{Container, Deployment},
    operators::pod::SidecarInputs,
};

/// The image also runs the topic and user operators, and has no entry point, so only the command tells them apart.
const COMMANDS: [&str; 2] = ["cluster_operator_run.sh", "io.strimzi.operator.cluster.Main"];

/// The container of this Deployment that runs the cluster operator, if any does.
pub fn find_operator_container(deployment: &Deployment) -> Option<&Container> {
    deployment.spec.template.spec.containers.iter().find(|container| {
        let mut arguments = container.command.iter().chain(&container.args);
        arguments.any(|argument| COMMANDS.iter().any(|command| argument.contains(command)))
    })
}

pub fn sidecar_inputs(container: &Container) -> SidecarInputs {
    let mut settings = vec![("PROBE_PROFILE", "strimzi".into())];
    // The operator's default is spelt out, because a sidecar that gets none of the variables does not assume it.
    if container.env_from.is_empty() && !container.env.iter().any(|variable| variable.name == NAMESPACES) {
        settings.push((NAMESPACES, "*".into()));
    }
    SidecarInputs { settings, variables: VARIABLES, ..SidecarInputs::default() }
}
