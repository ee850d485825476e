//! The environment and files that an operator's pod would get, worked out from its Deployment and ConfigMaps.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;

use super::{get_object, installation::Installation};
use crate::{
    k8s::{
        api::Api,
        deployment::{ConfigMapVolumeSource, Container, EnvFromSource, EnvVar, VolumeMount},
        error::ApiError,
    },
    operators::pod::{ConfigSource, Pod, PodFile},
    spec::names::Version,
};

/// The operator's container as the kubelet would start it now.
pub struct DeployedPod<'a> {
    installation: &'a Installation,
    /// Those of the container's ConfigMaps that exist, by name.
    config_maps: BTreeMap<&'a str, ConfigMap>,
}

/// A file that a ConfigMap supplies.
pub struct MountedFile<'a> {
    pub name: &'static str,
    pub text: &'a str,
    pub config_map: &'a str,
}

/// The error for a ConfigMap that is mounted but does not exist.
#[derive(Debug)]
pub struct MissingConfigMap {
    pub name: String,
}

impl fmt::Display for MissingConfigMap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("its ConfigMap does not exist")
    }
}

impl std::error::Error for MissingConfigMap {}

impl<'a> DeployedPod<'a> {
    /// Gets every ConfigMap that the container's environment or mounts refer to.
    pub(super) async fn fetch(api: &Api, installation: &'a Installation) -> Result<Self, ApiError> {
        let mut pod = Self { installation, config_maps: BTreeMap::new() };
        for name in pod.config_map_names() {
            if let Some(config_map) = get_object(api, &installation.namespace, name).await? {
                pod.config_maps.insert(name, config_map);
            }
        }
        Ok(pod)
    }

    /// This pod as the source of the settings of an operator of this version.
    pub fn config_source(&self, version: Option<Version>) -> ConfigSource<'_> {
        ConfigSource { pod: self, directory: None, own_namespace: Some(self.installation.namespace.clone()), version }
    }

    /// The value under `key` in one of the container's ConfigMaps.
    pub fn config_map_value(&self, config_map: &str, key: &str) -> Option<&str> {
        self.config_maps.get(config_map)?.data.as_ref()?.get(key).map(String::as_str)
    }

    /// The first of `names` that a ConfigMap supplies in `directory`. Of two mounts, the later wins.
    pub fn mounted_file(&self, directory: &Path, names: &[&'static str]) -> Option<MountedFile<'_>> {
        names.iter().find_map(|name| self.mounts().rev().find_map(|mount| self.file_in_mount(mount, directory, name)))
    }

    /// The file `directory/name`, if this mount supplies the whole directory or that one file.
    fn file_in_mount(&self, mount: &VolumeMount, directory: &Path, name: &'static str) -> Option<MountedFile<'_>> {
        let mount_path = Path::new(&mount.mount_path);
        let path_in_volume = if mount_path == directory {
            name
        } else if mount_path == directory.join(name) {
            mount.sub_path.as_deref()?
        } else {
            return None;
        };
        let volume = self.config_map_volume(mount)?;
        let key = match &volume.items {
            Some(items) => items.iter().find(|item| item.path == path_in_volume)?.key.as_str(),
            None => path_in_volume,
        };
        Some(MountedFile { name, text: self.config_map_value(&volume.name, key)?, config_map: &volume.name })
    }

    /// The name of a ConfigMap that is mounted at or under `directory` but does not exist.
    fn missing_config_map(&self, directory: &Path) -> Option<&str> {
        self.mounts()
            .filter(|mount| Path::new(&mount.mount_path).starts_with(directory))
            .filter_map(|mount| self.config_map_volume(mount))
            .map(|volume| volume.name.as_str())
            .find(|name| !self.config_maps.contains_key(name))
    }

    /// Fails if the kubelet would not start the container, for want of a ConfigMap to mount.
    pub(super) fn ensure_mountable(&self) -> Result<()> {
        for volume in self.mounts().filter_map(|mount| self.config_map_volume(mount)) {
            if volume.optional != Some(true) && !self.config_maps.contains_key(&*volume.name) {
                bail!(MissingConfigMap { name: volume.name.clone() });
            }
        }
        Ok(())
    }

    fn config_map_names(&self) -> BTreeSet<&'a str> {
        let container = &self.installation.container;
        let mounted = self.mounts().filter_map(|mount| Some(&self.config_map_volume(mount)?.name));
        let variables = container.env.iter();
        let single_keys =
            variables.filter_map(|variable| Some(&variable.value_from.as_ref()?.config_map_key_ref.as_ref()?.name));
        let imported = container.env_from.iter().filter_map(|from| Some(&from.config_map_ref.as_ref()?.name));
        mounted.chain(single_keys).chain(imported).map(String::as_str).filter(|name| !name.is_empty()).collect()
    }

    fn mounts(&self) -> std::slice::Iter<'a, VolumeMount> {
        self.installation.container.volume_mounts.iter()
    }

    fn config_map_volume(&self, mount: &VolumeMount) -> Option<&'a ConfigMapVolumeSource> {
        let mut volumes = self.installation.pod.volumes.iter();
        volumes.find(|volume| volume.name == mount.name)?.config_map.as_ref()
    }

    /// The value that `envFrom` gives a variable. Of two sources, the later wins.
    fn imported_variable(&self, name: &str) -> Option<&str> {
        self.installation.container.env_from.iter().rev().find_map(|source| {
            let key = name.strip_prefix(&source.prefix)?;
            self.config_map_value(&source.config_map_ref.as_ref()?.name, key)
        })
    }

    /// The value of an entry of `env`.
    fn resolve(&self, variable: &EnvVar) -> Result<Option<String>> {
        if let Some(source) = &variable.value_from {
            if let Some(reference) = &source.config_map_key_ref {
                return Ok(self.config_map_value(&reference.name, &reference.key).map(str::to_owned));
            }
            if let Some(value) = source.field_ref.as_ref().and_then(|field| self.field_value(&field.field_path)) {
                return Ok(Some(value));
            }
        } else if !variable.value.contains("$(") {
            return Ok(Some(variable.value.clone()));
        }
        bail!("{} comes from a Secret or another variable, which doctor does not read", variable.name)
    }

    /// The value of a downward API field, for the fields that we can tell without a pod.
    fn field_value(&self, path: &str) -> Option<String> {
        if path == "metadata.namespace" {
            return Some(self.installation.namespace.to_string());
        }
        let key = path.strip_prefix("metadata.annotations['")?.strip_suffix("']")?;
        Some(self.installation.pod_annotations.get(key).cloned().unwrap_or_default())
    }
}

impl Pod for DeployedPod<'_> {
    fn variable(&self, name: &str) -> Result<Option<String>> {
        match self.installation.container.env.iter().rfind(|variable| variable.name == name) {
            Some(variable) => self.resolve(variable),
            None => Ok(self.imported_variable(name).map(str::to_owned)),
        }
    }

    fn may_be_hidden(&self, name: &str) -> bool {
        let Container { env, env_from, .. } = &self.installation.container;
        let is_unread = |source: &EnvFromSource| {
            !source.config_map_ref.as_ref().is_some_and(|reference| self.config_maps.contains_key(&*reference.name))
        };
        env.iter().any(|variable| variable.name == name)
            || env_from.iter().any(|source| name.starts_with(&source.prefix) && is_unread(source))
    }

    fn read_first(&self, directory: &Path, names: &[&'static str]) -> Result<PodFile> {
        if let Some(name) = self.missing_config_map(directory) {
            bail!(MissingConfigMap { name: name.to_owned() });
        }
        let file = self
            .mounted_file(directory, names)
            .with_context(|| format!("no ConfigMap supplies {}", directory.display()))?;
        Ok(PodFile { name: file.name, bytes: file.text.into() })
    }
}
