//! The limit on open files, which the connections of many watches can reach.
//!
//! The soft limit is kept a little under the hard one, and only the port goes past it. Spare descriptors that the
//! port closes when it needs one would not do: once closed they are free for all, and the watches would take them.

use std::{io, sync::Once};

use rlimit::Resource;

use crate::health::api_errors::RAISE_FILE_LIMIT;

/// How many descriptors are left for the port when the watches have taken all the others.
const RESERVED_FOR_PORT: u64 = 64;

/// Raises the soft limit as far as it goes, less the port's reserve. containerd 2 starts us with only 1,024.
pub fn raise_limit() -> io::Result<()> {
    let highest = rlimit::increase_nofile_limit(u64::MAX)?;
    let reserve = RESERVED_FOR_PORT.min(highest / 4);
    Resource::NOFILE.set(highest - reserve, Resource::NOFILE.get_hard()?)
}

/// Lets `open` use the port's reserve. It must not wait, because the limit is raised for every thread meanwhile.
pub fn with_reserve<T>(open: impl FnOnce() -> T) -> io::Result<T> {
    static LOGGED: Once = Once::new();
    let (soft, hard) = Resource::NOFILE.get()?;
    LOGGED.call_once(|| {
        tracing::error!(
            fix = RAISE_FILE_LIMIT,
            "out of file descriptors: the hard limit is {hard}, so watches and checks may fail"
        );
    });
    Resource::NOFILE.set(hard.min(soft + RESERVED_FOR_PORT), hard)?;
    let opened = open();
    Resource::NOFILE.set(soft, hard)?;
    Ok(opened)
}
