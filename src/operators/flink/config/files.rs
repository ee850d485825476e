//! Finds and reads the configuration files in the operator's pod.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{ConfigFile, Environment, LEGACY_FILE, STANDARD_FILE, interpret, keys::PREFIX};
use crate::{
    input::{MIB, Source},
    operators::pod::{ConfigSource, PodFile},
    spec::{names::WatchedNamespaces, settings::ParsedConfig},
};

/// Names the main configuration directory.
pub const CONF_DIR_VARIABLE: &str = "FLINK_CONF_DIR";
/// Names a second directory, whose keys override those of the main one.
pub const OVERRIDE_DIR_VARIABLE: &str = "CONF_OVERRIDE_DIR";
pub const NAMESPACES_VARIABLE: &str = "WATCH_NAMESPACES";
/// The legacy file wins whenever it exists; the two are never merged.
const FILE_NAMES: [&str; 2] = [LEGACY_FILE, STANDARD_FILE];

/// The operator's settings, from its files and its environment.
pub fn read(source: &ConfigSource) -> Result<ParsedConfig> {
    settings_of(&read_files(source)?, source)
}

/// The settings that these files give in the operator's environment.
pub fn settings_of(files: &[ConfigFile], source: &ConfigSource) -> Result<ParsedConfig> {
    let watch_namespaces = variable(source, NAMESPACES_VARIABLE)?;
    interpret(files, &Environment { watch_namespaces, ..environment(source) })
}

/// The main directory and then the override directory, as far as each is set.
pub fn directories(source: &ConfigSource) -> Result<Vec<PathBuf>> {
    Ok(main_directory(source)?.into_iter().chain(override_directory(source)?).collect())
}

/// Fails unless the files have a key of the Flink operator, or name namespaces in the way that its files do.
pub fn ensure_flink_config(directory: &Path, source: &ConfigSource) -> Result<()> {
    let has_operator_key =
        |name: &str| Source::read(&directory.join(name), MIB).is_ok_and(|file| file.text.contains(PREFIX));
    let names_namespaces = |parsed: ParsedConfig| match parsed.settings.scope {
        Some(WatchedNamespaces::Named(names)) => !names.is_empty(),
        _ => false,
    };
    // Other operators read WATCH_NAMESPACES too, so it proves nothing and is left out.
    let from_files_alone = || interpret(&read_files(source)?, &environment(source));
    ensure!(
        FILE_NAMES.into_iter().any(has_operator_key) || from_files_alone().is_ok_and(names_namespaces),
        "{} sets no kubernetes.operator key, and only a Flink operator's config can be read: \
         leave this flag out, and name the namespaces with -n",
        directory.display()
    );
    Ok(())
}

/// The file of the main directory and then that of the override directory, as far as each is set.
pub fn read_files(source: &ConfigSource) -> Result<Vec<ConfigFile>> {
    let mut files = Vec::new();
    if let Some(directory) = main_directory(source)? {
        files.push(read_file(source, &directory)?);
    }
    if let Some(directory) = override_directory(source)? {
        files.push(read_file(source, &directory).context(OVERRIDE_DIR_VARIABLE)?);
    }
    Ok(files)
}

/// The operator's environment, without `WATCH_NAMESPACES`.
fn environment(source: &ConfigSource) -> Environment {
    Environment { watch_namespaces: None, own_namespace: source.own_namespace.clone(), version: source.version }
}

fn main_directory(source: &ConfigSource) -> Result<Option<PathBuf>> {
    match source.directory {
        Some(directory) => Ok(Some(directory.to_owned())),
        None => Ok(variable(source, CONF_DIR_VARIABLE)?.map(PathBuf::from)),
    }
}

fn override_directory(source: &ConfigSource) -> Result<Option<PathBuf>> {
    Ok(variable(source, OVERRIDE_DIR_VARIABLE)?.map(PathBuf::from))
}

/// An environment variable. As in the operator, a blank value counts as unset.
fn variable(source: &ConfigSource, name: &str) -> Result<Option<String>> {
    Ok(source.pod.variable(name)?.filter(|value| !value.trim().is_empty()))
}

fn read_file(source: &ConfigSource, directory: &Path) -> Result<ConfigFile> {
    let PodFile { name, bytes } = source.pod.read_first(directory, &FILE_NAMES)?;
    // Only the YAML library looks for a byte order mark; the legacy parser takes one for part of the first key.
    let text = if name == LEGACY_FILE { String::from_utf8_lossy(&bytes) } else { encoding_rs::UTF_8.decode(&bytes).0 };
    Ok(ConfigFile { name, text: text.into_owned() })
}
