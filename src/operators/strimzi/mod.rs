//! All that is particular to Strimzi's cluster operator.

mod config;
mod deployment;
#[cfg(test)]
mod tests;
mod values;

use anyhow::Result;

use super::{
    CustomKind, CustomResources, Operator,
    pod::{ConfigSource, ConfigVariables, SidecarInputs},
};
use crate::{
    input::Source,
    k8s::deployment::{Container, Deployment},
    spec::{profile::Profile, settings::ParsedConfig},
};

/// Topics and users are left out: the entity operator reconciles those, and has namespaces of its own.
const PLURALS: [&str; 7] = [
    "kafkas",
    "kafkanodepools",
    "kafkaconnects",
    "kafkaconnectors",
    "kafkamirrormaker2s",
    "kafkabridges",
    "kafkarebalances",
];

/// Strimzi's cluster operator.
pub struct Strimzi;

impl Operator for Strimzi {
    fn name(&self) -> &'static str {
        "strimzi"
    }

    fn display_name(&self) -> &'static str {
        "Strimzi"
    }

    fn profile(&self) -> Result<Profile> {
        Profile::parse(&Source { name: "the strimzi profile".into(), text: include_str!("profile.yaml").into() })
    }

    fn custom_resources(&self) -> CustomResources {
        CustomResources {
            api_version: "kafka.strimzi.io/v1",
            kinds: PLURALS.map(|plural| CustomKind { plural, is_job: false }).into(),
            namespaces_setting: config::NAMESPACES,
            setting_adds_bindings: false,
        }
    }

    fn find_container<'a>(&self, deployment: &'a Deployment) -> Option<&'a Container> {
        deployment::find_operator_container(deployment)
    }

    fn sidecar_inputs(&self, container: &Container) -> SidecarInputs {
        deployment::sidecar_inputs(container)
    }

    fn read_config(&self, source: &ConfigSource) -> Result<ParsedConfig> {
        config::read(source)
    }

    fn config_variables(&self) -> Option<ConfigVariables> {
        Some(ConfigVariables { all: config::VARIABLES, own_namespace: config::OWN_NAMESPACE })
    }
}
