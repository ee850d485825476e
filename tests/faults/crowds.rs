//! Bad clients on the sidecar's own port. The benchmark's part `crowds` measures how long a probe takes among them.

use std::time::{Duration, Instant};

use test_support::bad_clients::{Client, probe_is_answered};
use test_support::{block_on, eventually};

use crate::fixture::Fixture;

/// What the sidecar gives every connection before it may close it to make room.
const SHORTEST_STAY: Duration = Duration::from_millis(50);

pub fn no_crowd_keeps_the_probe_out() {
    let mut fixture = Fixture::start();
    let address = fixture.sidecar.address();
    #[cfg(target_os = "linux")]
    rlimit::prlimit(
        fixture.sidecar.process.pid().try_into().unwrap(),
        rlimit::Resource::NOFILE,
        Some((1024, 1024)),
        None,
    )
    .unwrap();
    for (client, status) in [(Client::Oversized, "HTTP/1.1 431"), (Client::UnknownMethod, "HTTP/1.1 405")] {
        let answer = block_on(client.connect(address));
        assert!(answer.starts_with(status), "{client:?}: {answer}");
    }

    for client in Client::ALL {
        client.flood(address, |path| {
            // On a busy machine a probe can use up its stay before it has asked. Only then may it need another try.
            eventually("an answer", || {
                let start = Instant::now();
                if probe_is_answered(address, path) {
                    return Ok(());
                }
                assert!(start.elapsed() >= SHORTEST_STAY, "{client:?} clients pushed a probe out before its time");
                Err(format!("{client:?} clients pushed the probe out"))
            });
        });
    }
    fixture.assert_quiet();
    fixture.sees_a_revocation();
}
