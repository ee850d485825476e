//! The operator that the caller supplies.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use test_support::documents;

#[derive(Clone)]
pub struct Supplied {
    pub java: PathBuf,
    pub classpath: OsString,
    install: PathBuf,
}

impl Supplied {
    pub fn from_environment() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Some(Self {
            java: variable("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java")),
            classpath: variable("STRIMZI_CLASSPATH")?,
            install: variable("STRIMZI_INSTALL")?.into(),
        })
    }

    /// The objects of the install folder, in the order in which `kubectl apply` takes them.
    pub fn manifests(&self) -> Vec<Value> {
        let mut files: Vec<_> = fs::read_dir(&self.install).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        files.sort();
        files.iter().flat_map(|file| documents(&fs::read_to_string(file).unwrap())).collect()
    }
}
