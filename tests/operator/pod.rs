//! An operator with its sidecar, and what the two say about a fault.

use std::fmt::Write as _;
use std::net::SocketAddr;
use std::time::Instant;

use test_support::symptoms::{Pace, Symptoms};
use test_support::{ConfigVolume, Kubeconfig, Port, Proxy, Report, Sidecar, http, require, scratch};

use crate::install::Install;
use crate::jvm::Jvm;
use crate::script::{Part, StandIn};
use crate::tested_operator::TestedOperator;

/// Ends on drop.
pub trait Operator {
    fn freeze(&mut self);
}

/// What a pod gives its operator.
pub struct Launch {
    pub identity: String,
    pub namespace: String,
    pub kubeconfig: Kubeconfig,
    pub config: ConfigVolume,
    pub health: SocketAddr,
}

impl Launch {
    pub fn configure(&self, install: &Install, changes: &[(&str, &str)]) {
        let port = self.health.port().to_string();
        let settings = install.settings.iter().map(|(key, value)| (*key, value.as_str()));
        let mut text = String::new();
        for (key, value) in settings.chain([("health.probe.port", &*port)]).chain(changes.iter().copied()) {
            writeln!(text, "kubernetes.operator.{key}: {value}").unwrap();
        }
        self.config.write(&text);
    }

    fn start(&self, install: &Install) -> Box<dyn Operator> {
        match &install.tested.real {
            Some(real) => Box::new(Jvm::start(&real.classpath, self)),
            None => Box::new(StandIn::start(Part::flink(&install.tested), self, &install.cluster)),
        }
    }

    fn sidecar(&self, install: &Install, flags: &str) -> Sidecar {
        let serve = install.kubeconfig.probe(&format!("serve {flags}")).env("HOSTNAME", &self.identity);
        let serve = serve.flag("--operator-config", self.config.directory());
        if install.tested.real.is_some() {
            return serve.sidecar_with_default_timings();
        }
        let serve = if flags.contains("--start-timeout") { serve } else { serve.flag("--start-timeout", "15s") };
        serve.flag("--stall-after", humantime::format_duration(install.tested.stall_after).to_string()).sidecar()
    }
}

pub struct Pod<'a> {
    install: &'a Install,
    pub launch: Launch,
    pub started: Instant,
    pub sidecar: Sidecar,
    operator: Option<Box<dyn Operator>>,
    /// Carries the operator's connections, and not the sidecar's.
    pub network: Proxy,
    _port: Port,
}

impl<'a> Pod<'a> {
    /// As usual in a pod, the sidecar is not told the operator's version.
    pub fn start(install: &'a Install, flags: &str) -> Self {
        let (port, network) = (Port::reserve(), Proxy::to(install.cluster.address()));
        let launch = Launch {
            identity: scratch::unique("pod"),
            namespace: install.own.clone(),
            kubeconfig: install.kubeconfig.via(network.address),
            config: ConfigVolume::empty(),
            health: port.address,
        };
        launch.configure(install, &[]);
        let operator = Some(launch.start(install));
        let (started, sidecar) = (Instant::now(), launch.sidecar(install, flags));
        Self { install, launch, started, sidecar, operator, network, _port: port }
    }

    #[track_caller]
    pub fn ready(install: &'a Install, flags: &str) -> Self {
        let pod = Self::start(install, flags);
        pod.until_ready();
        pod
    }

    pub fn replace_sidecar(&mut self, flags: &str) {
        self.sidecar = self.launch.sidecar(self.install, flags);
    }

    pub fn freeze(&mut self) {
        self.operator.as_mut().unwrap().freeze();
    }

    /// Ends the operator's container and starts it again, once the sidecar has seen the port closed.
    #[track_caller]
    pub fn kill_operator(&mut self) {
        self.operator = None;
        self.sidecar.until("the closed port", |status| {
            status["operator"]["port"] == "starting" || status["findings"].to_string().contains("port is closed")
        });
        self.operator = Some(self.launch.start(self.install));
    }

    /// What the kubelet does when `/livez` fails, for an operator that comes back.
    #[track_caller]
    pub fn restart_operator(&mut self) {
        self.kill_operator();
        self.until_port("200");
        self.until_passes("/livez");
    }

    #[track_caller]
    pub fn until_ready(&self) {
        self.until_passes("/readyz");
    }

    #[track_caller]
    fn until_passes(&self, probe: &str) {
        self.install.eventually(probe, || require(self.sidecar.get(probe), |reply| reply.status == 200));
    }

    #[track_caller]
    pub fn until_port(&self, answer: &str) {
        self.install.eventually("the operator's port", || require(self.port(), |seen| seen == answer));
    }

    fn port(&self) -> String {
        http::probe_answer(self.launch.health, "/")
    }

    /// Waits for the symptoms of a fault that began at `since`, and prints its row.
    #[track_caller]
    pub fn shows(&self, fault: &str, since: Instant, symptoms: Symptoms) -> Report {
        let TestedOperator { wait_limit, margin, .. } = self.install.tested;
        let (report, cells) = symptoms.observe(&self.sidecar, || self.port(), since, Pace { wait_limit, margin });
        self.print_row("fault", &[fault, &cells]);
        report
    }

    /// Asserts that nothing is raised for longer than a stall takes to show, and returns the cells that say so.
    #[track_caller]
    pub fn stays_quiet(&self) -> String {
        let span = self.install.tested.stall_after + self.install.tested.margin;
        self.sidecar.keeps_passing(&["/readyz", "/livez"], span);
        format!("pass for {} s | {}", span.as_secs(), self.port())
    }

    /// Prints a row for the tables in the docs, which are about the real operator only.
    pub fn print_row(&self, table: &str, cells: &[&str]) {
        if self.install.tested.real.is_some() {
            println!("\n{table} | {} | {} |", self.install.tested.version, cells.join(" | "));
        }
    }
}
