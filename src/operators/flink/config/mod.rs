//! The operator's configuration, read exactly as the operator reads it, mistakes included.

mod keys;
mod lease;
mod legacy;
mod options;
mod standard;
mod startup;
#[cfg(test)]
mod tests;
mod values;

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

use crate::{
    input::{MIB, read_within},
    spec::{
        names::{Namespace, Version},
        settings::{ConfigError, ParsedConfig},
    },
    text::one_line,
};

pub const LEGACY_FILE: &str = "flink-conf.yaml";
pub const STANDARD_FILE: &str = "config.yaml";
/// A ConfigMap holds no more.
const SIZE_LIMIT: u64 = MIB;
const FIRST_WITH_STANDARD_FILE: Version = Version(1, 10);

/// What, besides the files, decides how the operator reads them.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub watch_namespaces: Option<String>,
    pub override_dir: Option<PathBuf>,
    pub own_namespace: Option<Namespace>,
    pub version: Option<Version>,
}

impl Environment {
    /// `variable` looks up the operator's environment. As there, a blank value counts as unset.
    pub fn new(variable: impl Fn(&str) -> Option<String>, own: Option<Namespace>, version: Option<Version>) -> Self {
        let set = |name| variable(name).filter(|value| !value.trim().is_empty());
        let override_dir = set("CONF_OVERRIDE_DIR").map(PathBuf::from);
        Self { watch_namespaces: set("WATCH_NAMESPACES"), override_dir, own_namespace: own, version }
    }
}

pub struct File {
    pub name: &'static str,
    pub text: String,
}

/// A key's final value.
#[derive(Clone, Debug)]
struct Value {
    text: String,
    /// `flink-conf.yaml line 12`
    origin: String,
    /// Quotes around it are part of `text`, as in the legacy file.
    keeps_quotes: bool,
}

impl Value {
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

#[derive(Default)]
struct Parsed {
    values: BTreeMap<String, Value>,
    faults: Vec<ConfigError>,
    /// Lines that the operator skips, by the key that their author meant to set.
    ignored: BTreeMap<String, ConfigError>,
    /// The main file is `config.yaml`.
    is_yaml: bool,
}

pub fn read(directory: &Path, environment: &Environment) -> Result<ParsedConfig> {
    let mut files = vec![read_file(directory)?];
    if let Some(directory) = &environment.override_dir {
        files.push(read_file(directory).context("CONF_OVERRIDE_DIR")?);
    }
    interpret(&files, environment)
}

/// Later files override earlier ones, key by key.
pub fn interpret(files: &[File], environment: &Environment) -> Result<ParsedConfig> {
    let is_yaml = files.first().is_some_and(|file| file.name == STANDARD_FILE);
    let mut merged = Parsed { is_yaml, ..Parsed::default() };
    for file in files {
        let Parsed { values, faults, ignored, .. } = match (file.name, environment.version) {
            (LEGACY_FILE, _) => legacy::parse(&file.text),
            (_, Some(version)) if version < FIRST_WITH_STANDARD_FILE => refused(
                format!("operator {version} does not read {STANDARD_FILE}"),
                format!("move the settings to {LEGACY_FILE}"),
            ),
            _ => standard::parse(&file.text),
        };
        merged.ignored.retain(|key, _| !values.contains_key(key));
        merged.ignored.extend(ignored);
        merged.values.extend(values);
        merged.faults.extend(faults);
    }
    let texts: Vec<_> = files.iter().map(|file| &file.text).collect();
    let fingerprint = BuildHasherDefault::<DefaultHasher>::default().hash_one(texts);
    Ok(ParsedConfig { fingerprint, ..options::interpret(merged, environment)? })
}

/// The legacy file wins whenever it exists; the two are never merged.
fn read_file(directory: &Path) -> Result<File> {
    let Some(name) = [LEGACY_FILE, STANDARD_FILE].into_iter().find(|name| directory.join(name).exists()) else {
        bail!("{} is not a directory with {LEGACY_FILE} or {STANDARD_FILE} in it", directory.display());
    };
    let path = directory.join(name);
    let mut bytes = Vec::new();
    read_within(&path, SIZE_LIMIT, |file, _| file.read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    // Only the YAML library looks for a byte order mark; the legacy parser takes one for part of the first key.
    let text = if name == LEGACY_FILE { String::from_utf8_lossy(&bytes) } else { encoding_rs::UTF_8.decode(&bytes).0 };
    Ok(File { name, text: text.into_owned() })
}

fn refusal(cause: &str, fix: impl Into<String>) -> ConfigError {
    refusal_by("the operator", cause, fix)
}

fn refusal_by(operator: &str, cause: &str, fix: impl Into<String>) -> ConfigError {
    ConfigError { summary: format!("{cause}, so {operator} will refuse to start"), fix: fix.into() }
}

/// A key or a namespace from the file, for a message. It ends at the first `:` or `=`, because a lost space or line
/// break can join another setting to it, and that may be a password.
fn excerpt(text: &str) -> String {
    match text.split_once([':', '=']) {
        Some((start, _)) => format!("{}...", one_line(start, 100)),
        None => one_line(text, 100),
    }
}

fn refused(cause: impl AsRef<str>, fix: impl Into<String>) -> Parsed {
    Parsed { faults: vec![refusal(cause.as_ref(), fix)], ..Parsed::default() }
}
