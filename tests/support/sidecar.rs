//! A running `probe serve`.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use crate::http::{self, Reply};
use crate::process::print_end_of_log;
use crate::{Port, Process, Report, eventually, require};

/// The pause between two readings of the probes.
pub(crate) const SAMPLE: Duration = Duration::from_millis(200);

/// Prints the end of its log when a test fails.
pub struct Sidecar {
    pub process: Process,
    port: Port,
}

impl Sidecar {
    pub(crate) fn attach(mut process: Process, port: Port) -> Self {
        eventually("the sidecar to listen", || {
            process.assert_running();
            TcpStream::connect(port.address)
        });
        Self { process, port }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub fn logs(&self) -> String {
        self.process.stderr()
    }

    /// Waits for these words in the log, which is written a moment after the port shows a change. Returns the log.
    #[track_caller]
    pub fn until_logged(&self, words: &str) -> String {
        eventually(&format!("{words:?} in the log"), || require(self.logs(), |logs| logs.contains(words)))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        http::get(self.address(), path).unwrap()
    }

    #[track_caller]
    pub fn assert_status(&self, path: &str, status: u16) -> Reply {
        let reply = self.get(path);
        assert_eq!(reply.status, status, "{path}: {reply}");
        reply
    }

    /// Asserts that these probes pass at every sample for this long.
    #[track_caller]
    pub fn keeps_passing(&self, probes: &[&str], span: Duration) {
        let start = Instant::now();
        while start.elapsed() < span {
            for probe in probes {
                self.assert_status(probe, 200);
            }
            std::thread::sleep(SAMPLE);
        }
    }

    #[track_caller]
    pub fn statusz(&self) -> Report {
        Report::parse(&self.assert_status("/statusz", 200).body).unwrap()
    }

    /// Waits for a `/statusz` that meets the condition.
    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut(&Report) -> bool) -> Report {
        eventually(what, || require(self.statusz(), &mut condition))
    }

    #[track_caller]
    pub fn until_ready(&self) -> Report {
        eventually("/readyz to pass", || require(self.get("/readyz"), |reply| reply.status == 200));
        self.statusz()
    }

    /// Waits until the sidecar has started and is ready, with this many open watches.
    #[track_caller]
    pub fn until_watching(&self, count: usize) -> Report {
        self.until("open watches", |status| {
            status["started"] == true && status["ready"] == true && status.watches("open") == count
        })
    }

    /// Waits until `/readyz` fails with this reason.
    #[track_caller]
    pub fn until_unready(&self, reason: &str) -> Report {
        eventually(&format!("/readyz to fail with {reason}"), || {
            require(self.get("/readyz"), |reply| reply.status == 500 && reply.body.contains(reason))
        });
        self.statusz()
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        if std::thread::panicking() {
            print_end_of_log("the sidecar", self.logs().lines());
        }
    }
}
