//! The operator's JVM with its sidecar, and what the two say about a fault.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use test_support::symptoms::{Pace, Symptoms};
use test_support::{Process, Proxy, Report, Sidecar, eventually_within, http, java, require};

use crate::install::{Install, POD, WAIT_LIMIT};

/// Time enough for the sidecar to act on what it can see.
pub const MARGIN: Duration = Duration::from_secs(25);
/// What `/healthy` and `/ready` answer for as long as the JVM runs.
pub const UP: &str = "204";

pub struct Pod<'a> {
    install: &'a Install,
    pub started: Instant,
    /// It has its default timings, so that the seconds in the tables are the ones users get.
    pub sidecar: Sidecar,
    pub operator: Process,
    /// Carries the operator's connections, and not the sidecar's.
    pub network: Proxy,
}

impl<'a> Pod<'a> {
    pub fn start(install: &'a Install) -> Self {
        let network = Proxy::to(install.cluster.address());
        let (started, operator) = (Instant::now(), start_operator(install, &network));
        Self { install, started, sidecar: install.probe("serve").sidecar_with_default_timings(), operator, network }
    }

    #[track_caller]
    pub fn ready(install: &'a Install) -> Self {
        let pod = Self::start(install);
        pod.until_working();
        pod
    }

    /// Waits for the operator's start to end, which is well after its port opens.
    #[track_caller]
    pub fn until_operator_started(&self) {
        eventually_within(WAIT_LIMIT, "the operator to start", || {
            require(self.operator.stdout(), |log| log.contains("Cluster Operator verticle started"))
        });
    }

    #[track_caller]
    pub fn until_working(&self) {
        self.until_operator_started();
        self.sidecar.until_ready();
    }

    /// Ends the operator's container, and starts it again once the sidecar has seen the port closed.
    #[track_caller]
    pub fn restart_operator(&mut self) {
        if self.operator.is_running() {
            self.operator.signal("KILL");
        }
        self.sidecar.until("the closed port", |status| {
            status["operator"]["port"] == "starting" || status["findings"].to_string().contains("port is closed")
        });
        self.operator = start_operator(self.install, &self.network);
    }

    /// Asserts that the sidecar calls a restart safe, and that the operator does come back from one.
    #[track_caller]
    pub fn assert_restart_is_safe(&mut self) {
        self.sidecar.until("a safe restart", |status| status["restart"]["safe"] == true);
        self.restart_operator();
        self.until_working();
    }

    /// Asserts that the sidecar calls a restart unsafe, and that the operator does exit after one.
    #[track_caller]
    pub fn assert_restart_is_unsafe(&mut self) {
        assert_eq!(self.sidecar.statusz()["restart"]["safe"], false);
        self.restart_operator();
        self.operator.wait().exits(1);
    }

    /// Waits for the symptoms of a fault that began at `since`, and prints its row.
    #[track_caller]
    pub fn shows(&self, fault: &str, since: Instant, symptoms: Symptoms) -> Report {
        let pace = Pace { wait_limit: WAIT_LIMIT, margin: MARGIN };
        let (report, cells) = symptoms.observe(&self.sidecar, own_probes, since, pace);
        println!("fault | {fault} | {cells} |");
        report
    }

    /// Asserts that both probes pass for this long and that there is then no finding. Returns the cells that say so.
    #[track_caller]
    pub fn stays_quiet(&self, span: Duration) -> String {
        self.sidecar.keeps_passing(&["/readyz", "/livez"], span);
        let report = self.sidecar.statusz();
        assert!(report.list("findings").is_empty(), "{report}");
        format!("pass for {} s | {}", span.as_secs(), own_probes())
    }

    /// Asserts that the sidecar has logged no error since it started.
    #[track_caller]
    pub fn assert_no_error_logged(&self) {
        let log = self.sidecar.logs();
        assert!(!log.contains("ERROR"), "{log}");
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        java::print_log_on_failure(&self.operator);
    }
}

fn start_operator(install: &Install, network: &Proxy) -> Process {
    let mut java = java::command(&install.supplied.java, &install.kubeconfig.via(network.address));
    java.arg("-cp").arg(&install.supplied.classpath).arg("io.strimzi.operator.cluster.Main");
    // The image's start script sets the operator's name.
    Process::spawn(java.envs(install.environment()).env("STRIMZI_OPERATOR_NAME", POD))
}

/// What the operator's liveness and readiness probes get: one answer if they agree, and otherwise both.
fn own_probes() -> String {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
    let [healthy, ready] = ["/healthy", "/ready"].map(|path| http::probe_answer(address, path));
    if healthy == ready { healthy } else { format!("{healthy} and {ready}") }
}
