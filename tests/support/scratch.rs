//! Temporary files and unique names. The files go when the test process ends.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// `stem-N`, with an N that this process has not used.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{stem}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn dir() -> PathBuf {
    let dir = crate::process::cleanup().scratch.join(unique("dir"));
    fs::create_dir(&dir).unwrap();
    dir
}

pub fn file(name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = dir().join(name);
    fs::write(&path, contents).unwrap();
    path
}

/// Replaces a file in one step, so that no reader sees half of it.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) {
    let next = path.with_extension("next");
    fs::write(&next, contents).unwrap();
    fs::rename(next, path).unwrap();
}
