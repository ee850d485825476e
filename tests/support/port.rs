//! Loopback ports that stay ours while their server is down.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;

use socket2::{Domain, Socket, Type};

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
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
            // It never listens: a child that another thread is starting holds a copy of it for a moment, and a
            // listening copy would keep the port's server out.
            let trial = Socket::new(Domain::IPV4, Type::STREAM, None).ok()?;
            trial.set_reuse_address(true).ok()?;
            trial.bind(&address.into()).ok()?;
            Some(Self { address, _lock: lock })
        };
        CANDIDATES.into_iter().find_map(reserve).unwrap_or_else(|| panic!("no port to lock in {}", locks.display()))
    }
}
