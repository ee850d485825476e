//! The built-in operators. Everything that is particular to one of them is in its own folder.
//!
//! To add an operator, implement [`Operator`] in a new folder and list it in [`ALL`].

pub mod flink;
pub mod image;
pub mod job;
pub mod pod;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

use self::{
    job::JobNeeds,
    pod::{ConfigSource, SidecarInputs},
};
use crate::{
    doctor::{DeployedPod, checklist::Check, crds::SchemaAddition},
    k8s::deployment::{Container, Deployment},
    spec::{names::Version, profile::Profile, settings::ParsedConfig},
    state::objects::ObjectChecks,
    workloads::WorkloadRules,
};

/// The registry of built-in operators. The first is the default.
pub const ALL: &[&dyn Operator] = &[&flink::Flink];

/// The operator that is meant when `--profile` is not given.
pub const DEFAULT: &dyn Operator = ALL[0];

/// A value of `--profile`: what an operator needs, or what the ServiceAccounts of its jobs need.
#[derive(Clone, Copy)]
pub struct BuiltInProfile {
    pub operator: &'static dyn Operator,
    pub is_for_jobs: bool,
}

impl BuiltInProfile {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().flat_map(|&operator| [false, true].map(|is_for_jobs| Self { operator, is_for_jobs }))
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|profile| profile.name() == name)
    }

    pub fn name(self) -> &'static str {
        if self.is_for_jobs { self.operator.job_profile_name() } else { self.operator.name() }
    }

    pub fn load(self) -> Result<Profile> {
        if self.is_for_jobs { self.operator.job_profile() } else { self.operator.profile() }
    }
}

/// What we know about one operator.
pub trait Operator: Sync {
    /// Its value of `--profile`, such as `flink`. `doctor` parses only the Deployments that contain this word.
    fn name(&self) -> &'static str;

    /// Its name in messages, such as `Flink`.
    fn display_name(&self) -> &'static str;

    /// The permissions and watches that it needs.
    fn profile(&self) -> Result<Profile>;

    /// The value of `--profile` for [`Self::job_profile`], such as `flink-job`.
    fn job_profile_name(&self) -> &'static str;

    /// The permissions that the ServiceAccount of one of its jobs needs, in the job's namespace.
    fn job_profile(&self) -> Result<Profile>;

    /// What an object of a kind that has pods needs, or `None` if its spec cannot be read. `defaults` are the
    /// [`ParsedConfig::job_defaults`] of the installation that deploys it.
    fn job_needs(&self, plural: &str, json: &str, defaults: &BTreeMap<String, String>) -> Option<JobNeeds>;

    /// The custom resources that it reconciles.
    fn custom_resources(&self) -> CustomResources;

    /// How to find the objects that would stop it.
    fn object_checks(&self) -> ObjectChecks;

    /// How its resources are judged.
    fn workloads(&self) -> &'static dyn WorkloadRules;

    /// The container that runs it, if this Deployment is one of its own.
    fn find_container<'a>(&self, deployment: &'a Deployment) -> Option<&'a Container>;

    /// What `inject` gives the sidecar, so that it reads the same settings as this container does.
    fn sidecar_inputs(&self, container: &Container) -> SidecarInputs;

    /// The directories from which it reads its configuration.
    fn config_directories(&self, source: &ConfigSource) -> Result<Vec<PathBuf>>;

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
    fn ensure_own_config(&self, directory: &Path, source: &ConfigSource) -> Result<()>;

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
}

/// One kind of custom resource.
pub struct CustomKind {
    pub plural: &'static str,
    /// Whether the operator deploys pods for it.
    pub has_pods: bool,
}
