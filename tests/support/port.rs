//! Loopback ports that stay ours while their server is down.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;

/// Below the ephemeral range, so that the kernel never hands one to another socket.
const CANDIDATES: Range<u16> = 20_000..30_000;

/// A free port, reserved against every other test process by a file lock.
pub struct Port {
    pub address: SocketAddr,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join("operator-probe-ports");
        std::fs::create_dir_all(&locks).unwrap();
        let reserve = |number: u16| {
            let lock = File::create(locks.join(number.to_string())).ok()?;
            lock.try_lock().ok()?;
            let address = TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?.local_addr().ok()?;
            Some(Self { address, _lock: lock })
        };
        CANDIDATES.into_iter().find_map(reserve).unwrap_or_else(|| panic!("no port to lock in {}", locks.display()))
    }
}
