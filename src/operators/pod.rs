//! The environment and files of an operator's pod, from which its settings are read.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::{
    input::{MIB, read_within},
    spec::names::{Namespace, Version},
};

/// A ConfigMap holds no more.
const FILE_SIZE_LIMIT: u64 = MIB;

/// Everything that decides what an operator's settings are.
pub struct ConfigSource<'a> {
    pub pod: &'a dyn Pod,
    /// The main configuration directory. With `None`, it is found as the operator finds it.
    pub directory: Option<&'a Path>,
    pub own_namespace: Option<Namespace>,
    pub version: Option<Version>,
}

/// What a sidecar needs of the operator's container.
#[derive(Default)]
pub struct SidecarInputs {
    /// The sidecar's own variables. The volumes behind the paths among them are mounted too.
    pub settings: Vec<(&'static str, String)>,
    /// The operator's variables that it must have too, if they are set.
    pub variables: &'static [&'static str],
    /// Those of `variables` that name a directory, whose volumes it must have too.
    pub directory_variables: &'static [&'static str],
}

/// The variables of an operator that is configured by its environment.
#[derive(Clone, Copy)]
pub struct ConfigVariables {
    /// Those that we read. If none is set, the environment is not a copy of the operator's.
    pub all: &'static [&'static str],
    /// The one that names the namespace in which it runs.
    pub own_namespace: &'static str,
}

/// What the operator's container sees: from our own process and disk, or from the API server.
pub trait Pod {
    /// The value of an environment variable. Fails if the value cannot be known.
    fn variable(&self, name: &str) -> Result<Option<String>>;

    /// Whether a variable that seems to be unset may come from a source that we have not read, such as a Secret.
    fn may_be_hidden(&self, _name: &str) -> bool {
        false
    }

    /// Reads the first of `names` that exists in `directory`. Fails if none does.
    fn read_first(&self, directory: &Path, names: &[&'static str]) -> Result<PodFile>;
}

/// A file in the operator's container.
pub struct PodFile {
    pub name: &'static str,
    pub bytes: Vec<u8>,
}

/// Our own environment and disk. A sidecar is given the same variables and mounts as the operator.
pub struct LocalPod;

impl Pod for LocalPod {
    fn variable(&self, name: &str) -> Result<Option<String>> {
        Ok(std::env::var(name).ok())
    }

    fn read_first(&self, directory: &Path, names: &[&'static str]) -> Result<PodFile> {
        let Some(name) = names.iter().copied().find(|name| directory.join(name).exists()) else {
            bail!("{} is not a directory with {} in it", directory.display(), names.join(" or "));
        };
        let path = directory.join(name);
        let mut bytes = Vec::new();
        read_within(&path, FILE_SIZE_LIMIT, |file, _| file.read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(PodFile { name, bytes })
    }
}
