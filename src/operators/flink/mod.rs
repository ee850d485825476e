//! All that is particular to the Flink Kubernetes Operator.

mod checks;
pub mod config;
mod crds;
mod deployment;
mod job_needs;
mod kind;
pub mod unreadable;
pub mod workloads;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

pub use self::kind::{API_VERSION, FlinkKind};
use super::{
    CustomKind, CustomResources, Operator,
    job::{JobNeeds, JobRules},
    pod::{ConfigSource, SidecarInputs},
};
use crate::{
    doctor::{DeployedPod, checklist::Check, crds::SchemaAddition},
    input::Source,
    k8s::deployment::{Container, Deployment},
    spec::{names::Version, profile::Profile, settings::ParsedConfig},
    state::objects::{ObjectCheck, ObjectChecks},
};

/// The Flink Kubernetes Operator.
pub struct Flink;

impl Operator for Flink {
    fn name(&self) -> &'static str {
        "flink"
    }

    fn display_name(&self) -> &'static str {
        "Flink"
    }

    fn profile(&self) -> Result<Profile> {
        Profile::parse(&Source { name: "the flink profile".into(), text: include_str!("profile.yaml").into() })
    }

    fn jobs(&self) -> Option<&'static dyn JobRules> {
        Some(&Self)
    }

    fn custom_resources(&self) -> CustomResources {
        let describe = |kind: FlinkKind| CustomKind {
            plural: kind.plural(),
            is_job: matches!(kind, FlinkKind::Deployment | FlinkKind::BlueGreen),
        };
        CustomResources {
            api_version: API_VERSION,
            kinds: FlinkKind::ALL.map(describe).into(),
            namespaces_setting: "the chart's watchNamespaces",
            setting_adds_bindings: true,
        }
    }

    fn object_checks(&self) -> ObjectChecks {
        let check = |kind| ObjectCheck {
            unreadable_field: Box::new(move |json| unreadable::unreadable_field(kind, json)),
            // The other kinds are also watched by a second controller, which does not use the selector.
            ignores_selector: kind != FlinkKind::BlueGreen,
        };
        FlinkKind::ALL.into_iter().map(|kind| (kind.resource(), check(kind))).collect()
    }

    fn workloads(&self) -> Option<&'static dyn crate::workloads::WorkloadRules> {
        Some(&workloads::FlinkWorkloads)
    }

    fn find_container<'a>(&self, deployment: &'a Deployment) -> Option<&'a Container> {
        deployment::find_operator_container(deployment)
    }

    fn sidecar_inputs(&self, container: &Container) -> SidecarInputs {
        deployment::sidecar_inputs(container)
    }

    fn config_directories(&self, source: &ConfigSource) -> Result<Vec<PathBuf>> {
        config::files::directories(source)
    }

    fn read_config(&self, source: &ConfigSource) -> Result<ParsedConfig> {
        config::files::read(source)
    }

    fn config_after_upgrade(&self, pod: &DeployedPod, version: Version) -> Result<ParsedConfig> {
        checks::config_after_upgrade(pod, version)
    }

    fn schema_additions(&self) -> &'static [SchemaAddition] {
        &crds::SCHEMA_ADDITIONS
    }

    fn ensure_own_config(&self, directory: &Path, source: &ConfigSource) -> Result<()> {
        config::files::ensure_flink_config(directory, source)
    }

    fn extra_checks(&self, pod: &DeployedPod) -> Vec<Check> {
        checks::ignored_config_file(pod).into_iter().collect()
    }
}

impl JobRules for Flink {
    fn job_profile_name(&self) -> &'static str {
        "flink-job"
    }

    fn job_profile(&self) -> Result<Profile> {
        Profile::parse(&Source { name: "the flink-job profile".into(), text: include_str!("job_profile.yaml").into() })
    }

    fn job_needs(&self, plural: &str, json: &str, defaults: &BTreeMap<String, String>) -> Option<JobNeeds> {
        job_needs::read(FlinkKind::named(plural)?, json, defaults)
    }
}
