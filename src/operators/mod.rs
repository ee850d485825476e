//! The built-in operators. Everything that is particular to one of them is in its own folder.
//!
//! To add an operator, implement [`Operator`] in a new folder and list it in [`ALL`].

mod fabric8;
pub mod flink;
pub mod image;
pub mod job;
pub mod pod;
pub mod strimzi;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::{
    job::JobRules,
    pod::{ConfigSource, ConfigVariables, SidecarInputs},
};
use crate::{
    doctor::{DeployedPod, checklist::Check, crds::SchemaAddition},
    k8s::deployment::{Container, Deployment},
    spec::{names::Version, profile::Profile, settings::ParsedConfig},
    state::objects::ObjectChecks,
    workloads::WorkloadRules,
};

/// The registry of built-in operators. The first is the default.
pub const ALL: &[&dyn Operator] = &[&flink::Flink, &strimzi::Strimzi];

/// The operator that is meant when `--profile` is not given.
pub const DEFAULT: &dyn Operator = ALL[0];

/// A value of `--profile`: what an operator needs, or what the ServiceAccounts of its jobs need.
#[derive(Clone, Copy)]
pub struct BuiltInProfile {
    pub operator: &'static dyn Operator,
    /// Set if the profile is for the jobs.
    pub jobs: Option<&'static dyn JobRules>,
}

impl BuiltInProfile {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().flat_map(|&operator| {
            let for_jobs = operator.jobs().map(|jobs| Self { operator, jobs: Some(jobs) });
            std::iter::once(Self { operator, jobs: None }).chain(for_jobs)
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|profile| profile.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.jobs.map_or(self.operator.name(), JobRules::job_profile_name)
    }

    pub fn load(self) -> Result<Profile> {
        self.jobs.map_or_else(|| self.operator.profile(), JobRules::job_profile)
    }
}

/// What we know about one operator. A method with a default is for something that not every operator has.
pub trait Operator: Sync {
    /// Its value of `--profile`, such as `flink`. `doctor` parses only the Deployments that contain this word.
    fn name(&self) -> &'static str;

    /// Its name in messages, such as `Flink`.
    fn display_name(&self) -> &'static str;

    /// The permissions and watches that it needs.
    fn profile(&self) -> Result<Profile>;

    /// The custom resources that it reconciles.
    fn custom_resources(&self) -> CustomResources;

    /// How to find the objects that would stop it.
    fn object_checks(&self) -> ObjectChecks {
        ObjectChecks::new()
    }

    /// How its resources are judged.
    fn workloads(&self) -> Option<&'static dyn WorkloadRules> {
        None
    }

    /// What its jobs need, if users choose the ServiceAccounts that those run as.
    fn jobs(&self) -> Option<&'static dyn JobRules> {
        None
    }

    /// The container that runs it, if this Deployment is one of its own.
    fn find_container<'a>(&self, deployment: &'a Deployment) -> Option<&'a Container>;

    /// What `inject` gives the sidecar, so that it reads the same settings as this container does.
    fn sidecar_inputs(&self, container: &Container) -> SidecarInputs;

    /// The directories from which it reads its configuration.
    fn config_directories(&self, _source: &ConfigSource) -> Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Set if it reads its configuration from its environment, and from no directory.
    fn config_variables(&self) -> Option<ConfigVariables> {
        None
    }

    /// Reads its settings as it would itself. A mistake in them is part of the result, and not an error.
    fn read_config(&self, source: &ConfigSource) -> Result<ParsedConfig>;

    /// Its settings after an upgrade to `version`, whose chart may build its files in another way.
    fn config_after_upgrade(&self, pod: &DeployedPod, version: Version) -> Result<ParsedConfig> {
        self.read_config(&pod.config_source(Some(version)))
    }

    /// What its releases added to its CRDs, by which `doctor` tells that those are too old.
    fn schema_additions(&self) -> &'static [SchemaAddition] {
        &[]
    }

    /// Fails unless `directory`, which is on our own disk, holds the configuration of this operator and not of another.
    fn ensure_own_config(&self, _directory: &Path, _source: &ConfigSource) -> Result<()> {
        Ok(())
    }

    /// Checks of its own, which `doctor` adds to those that hold for any operator.
    fn extra_checks(&self, _pod: &DeployedPod) -> Vec<Check> {
        Vec::new()
    }
}

/// The custom resources of one operator.
pub struct CustomResources {
    pub api_version: &'static str,
    pub kinds: Vec<CustomKind>,
    /// Where a user lists the namespaces in which they are reconciled. Completes "add the namespace to ...".
    pub namespaces_setting: &'static str,
    /// Whether adding a namespace there also binds the operator's roles in it.
    pub setting_adds_bindings: bool,
}

/// One kind of custom resource.
pub struct CustomKind {
    pub plural: &'static str,
    /// Whether the operator deploys pods for it, whose needs [`JobRules`] reads.
    pub is_job: bool,
}
