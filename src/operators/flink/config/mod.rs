//! The operator's configuration, read exactly as the operator reads it, mistakes included.

pub mod chart;
pub mod files;
pub mod keys;
mod lease;
mod legacy;
mod options;
mod standard;
mod startup;
#[cfg(test)]
mod tests;
pub(super) mod values;

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use anyhow::Result;

use crate::{
    spec::{
        names::{Namespace, Version},
        settings::{ConfigError, ParsedConfig},
    },
    text::one_line,
};

pub const LEGACY_FILE: &str = "flink-conf.yaml";
pub const STANDARD_FILE: &str = "config.yaml";
const FIRST_WITH_STANDARD_FILE: Version = Version(1, 10);

/// What, besides the files, decides how the operator reads them.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// The variable `WATCH_NAMESPACES`, which overrides the files.
    pub watch_namespaces: Option<String>,
    pub own_namespace: Option<Namespace>,
    pub version: Option<Version>,
}

/// The text of `flink-conf.yaml` or `config.yaml`.
pub struct ConfigFile {
    pub name: &'static str,
    pub text: String,
}

/// A key's final value.
#[derive(Clone, Debug)]
struct ConfigValue {
    text: String,
    /// Where it was set, such as `flink-conf.yaml line 12`.
    origin: String,
    /// Quotes around it are part of `text`, as in the legacy file.
    keeps_quotes: bool,
}

impl ConfigValue {
    /// Advice for the usual mistakes with quotes and lists, or else `otherwise`.
    fn fix(&self, otherwise: &str) -> String {
        match self.text.chars().next() {
            Some('"' | '\'') if self.keeps_quotes => {
                format!("remove the quotes: in {LEGACY_FILE} they are part of the value")
            }
            Some('[') => "the operator does not read a YAML list here: write the items with commas, as a,b".into(),
            _ => otherwise.into(),
        }
    }
}

/// The keys and values of one file or of several, before they are turned into settings.
#[derive(Default)]
struct RawConfig {
    values: BTreeMap<String, ConfigValue>,
    errors: Vec<ConfigError>,
    /// Lines that the operator skips, by the key that their author meant to set.
    ignored: BTreeMap<String, ConfigError>,
    /// The main file is `config.yaml`.
    is_yaml: bool,
}

/// Works out the settings from these files.
pub fn interpret(files: &[ConfigFile], environment: &Environment) -> Result<ParsedConfig> {
    let texts: Vec<_> = files.iter().map(|file| &file.text).collect();
    let fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one(texts);
    let merged = merge(files, environment.version);
    let job_defaults = merged.values.iter().filter(|(key, _)| super::job_needs::is_job_default(key));
    let job_defaults = job_defaults.map(|(key, value)| (key.clone(), value.text.clone())).collect();
    Ok(ParsedConfig { job_defaults, fingerprint, ..options::interpret(merged, environment)? })
}

/// Parses the files as this version does. Later files override earlier ones, key by key.
fn merge(files: &[ConfigFile], version: Option<Version>) -> RawConfig {
    let is_yaml = files.first().is_some_and(|file| file.name == STANDARD_FILE);
    let mut merged = RawConfig { is_yaml, ..RawConfig::default() };
    for file in files {
        let RawConfig { values, errors, ignored, .. } = match (file.name, version) {
            (LEGACY_FILE, _) => legacy::parse(&file.text),
            (_, Some(version)) if version < FIRST_WITH_STANDARD_FILE => rejected_file(
                format!("operator {version} does not read {STANDARD_FILE}"),
                format!("move the settings to {LEGACY_FILE}"),
            ),
            _ => standard::parse(&file.text),
        };
        merged.ignored.retain(|key, _| !values.contains_key(key));
        merged.ignored.extend(ignored);
        merged.values.extend(values);
        merged.errors.extend(errors);
    }
    merged
}

/// A key or a namespace from the file, for a message. It ends at the first `:` or `=`, because a lost space or line
/// break can join another setting to it, and that may be a password.
fn excerpt(text: &str) -> String {
    match text.split_once([':', '=']) {
        Some((start, _)) => format!("{}...", one_line(start, 100)),
        None => one_line(text, 100),
    }
}

/// The result for a file that the operator rejects as a whole.
fn rejected_file(cause: impl AsRef<str>, fix: impl Into<String>) -> RawConfig {
    RawConfig { errors: vec![ConfigError::stops_start(cause.as_ref(), fix)], ..RawConfig::default() }
}
