//! A ConfigMap volume with the operator's config, written and updated as the kubelet does it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::scratch;

const FILE: &str = "flink-conf.yaml";

pub struct ConfigVolume(PathBuf);

impl ConfigVolume {
    /// A volume with no file in it yet.
    pub fn empty() -> Self {
        Self(scratch::dir())
    }

    pub fn directory(&self) -> &Path {
        &self.0
    }

    pub fn file(&self) -> PathBuf {
        self.0.join(FILE)
    }

    pub fn write(&self, text: &str) {
        self.point_at(scratch::file(FILE, text).parent().unwrap());
        if !self.file().is_symlink() {
            symlink(Path::new("..data").join(FILE), self.file()).unwrap();
        }
    }

    pub fn make_unreadable(&self) {
        self.point_at(&scratch::dir());
    }

    fn point_at(&self, directory: &Path) {
        symlink(directory, self.0.join("..next")).unwrap();
        fs::rename(self.0.join("..next"), self.0.join("..data")).unwrap();
    }
}
