//! An installed operator, with its version and the config that a new pod would start with.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::{
    Doctor,
    checklist::Check,
    deployed_pod::{DeployedPod, MissingConfigMap},
    installation::Installation,
};
use crate::spec::{
    names::{Namespace, Version, WatchedNamespaces},
    profile::Profile,
    settings::ParsedConfig,
};

pub(super) const CONFIG_TITLE: &str = "it will read its config as intended";

pub(super) struct ConfiguredOperator<'a> {
    pub installation: &'a Installation,
    pub profile: Profile,
    pub known_versions: RangeInclusive<Version>,
    pub installed_version: Option<Version>,
    /// The settings, and the pod that they come from. The error is the check to show in their place.
    pub config: Result<(ParsedConfig, DeployedPod<'a>), Check>,
}

impl ConfiguredOperator<'_> {
    /// `None` if the config cannot be read, or has a mistake.
    pub fn valid_config(&self) -> Option<&ParsedConfig> {
        self.config.as_ref().ok().map(|(parsed, _)| parsed).filter(|parsed| parsed.errors.is_empty())
    }

    /// The namespaces that it is meant to watch, if its config says so without a mistake.
    pub fn scope(&self) -> Option<&WatchedNamespaces> {
        self.valid_config()?.settings.scope.as_ref()
    }

    /// Whether it watches the namespace. If its config does not say, it may watch any.
    pub fn may_watch(&self, namespace: &Namespace) -> bool {
        self.scope().is_none_or(|scope| scope.contains(namespace))
    }
}

impl Doctor<'_> {
    /// Reads an operator's config as its installed version would, or as it would be after an upgrade to `planned`.
    pub(super) async fn configure<'a>(
        &self,
        installation: &'a Installation,
        planned: Option<Version>,
    ) -> Result<ConfiguredOperator<'a>> {
        let profile = installation.operator.profile()?;
        profile.ensure_knows(planned)?;
        let known_versions =
            profile.versions.map_or(Version(0, 0)..=Version(0, 0), |known| known.oldest..=known.newest);
        let installed_version = installation.version(&known_versions);
        let config = self.read_config(installation, installed_version, planned).await;
        Ok(ConfiguredOperator { installation, profile, known_versions, installed_version, config })
    }

    /// The versions are not clamped to the known ones, since a newer release may accept what those refuse.
    async fn read_config<'a>(
        &self,
        installation: &'a Installation,
        installed: Option<Version>,
        planned: Option<Version>,
    ) -> Result<(ParsedConfig, DeployedPod<'a>), Check> {
        let namespace = &installation.namespace;
        let pod = DeployedPod::fetch(self.api, installation).await.map_err(|error| {
            let check = Check::skipped(CONFIG_TITLE, &error);
            if error.is(403) {
                check.with_fix(format!("run it as someone who may get configmaps in {namespace}"))
            } else {
                check
            }
        })?;
        let parsed = match planned {
            Some(planned) => installation.operator.config_after_upgrade(&pod, planned),
            None => installation.operator.read_config(&pod.config_source(installed)),
        };
        let parsed =
            pod.ensure_mountable().and(parsed).map_err(|error| match error.downcast_ref::<MissingConfigMap>() {
                Some(missing) => {
                    let fix = format!("restore the ConfigMap {namespace}/{}", missing.name);
                    Check::failed(CONFIG_TITLE, missing.to_string(), fix)
                }
                None => Check::skipped(CONFIG_TITLE, error.root_cause()),
            })?;
        Ok((parsed, pod))
    }
}
