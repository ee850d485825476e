//! The built-in operators. Everything that is particular to one of them is in its own folder.
//!
//! To add an operator, implement [`Operator`] in a new folder and list it in [`ALL`].

pub mod flink;
pub mod pod;

use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Container};

use self::pod::ConfigSource;
use crate::{
    doctor::{DeployedPod, checklist::Check, crds::SchemaAddition},
    spec::{names::Version, profile::Profile, settings::ParsedConfig},
    state::objects::ObjectChecks,
    workloads::WorkloadRules,
};

/// The registry of built-in operators. The first is the default.
pub const ALL: &[&dyn Operator] = &[&flink::Flink];

/// The operator that is meant when `--profile` is not given.
pub const DEFAULT: &dyn Operator = ALL[0];

/// Looks up an operator by its value of `--profile`.
pub fn named(name: &str) -> Option<&'static dyn Operator> {
    ALL.iter().copied().find(|operator| operator.name() == name)
}

/// What we know about one operator.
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
    fn object_checks(&self) -> ObjectChecks;

    /// How its resources are judged.
    fn workloads(&self) -> &'static dyn WorkloadRules;

    /// The container that runs it, if this Deployment is one of its own.
    fn find_container<'a>(&self, deployment: &'a Deployment) -> Option<&'a Container>;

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
    /// The field of `spec` that names the ServiceAccount of the resource's pods, if it has one.
    pub service_account_field: Option<&'static str>,
}
