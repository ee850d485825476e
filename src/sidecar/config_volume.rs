//! What a mounted ConfigMap's file times say about its past.

use std::{fs, io, path::Path};

/// Whether `directory` is a ConfigMap volume that still holds what it held when the pod started.
///
/// The kubelet writes the files, and then links to them from the top of the volume. On an update it writes new files
/// and leaves those links alone. So a file that is newer than its link has changed. A plain folder proves nothing.
pub fn is_unchanged_since_pod_start(directory: &Path) -> bool {
    let check = || -> io::Result<bool> {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            // The kubelet's own entries, such as `..data`.
            if entry.file_name().as_encoded_bytes().starts_with(b"..") {
                continue;
            }
            let link = entry.metadata()?;
            if !link.is_symlink() || fs::metadata(entry.path())?.modified()? > link.modified()? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    check().unwrap_or(false)
}
