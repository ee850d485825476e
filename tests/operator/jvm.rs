//! The real operator, as a process.

use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use test_support::{Process, eventually, java, require, scratch};

use crate::pod::{Launch, Operator};

const LOGGING: &str = "
rootLogger.level = INFO
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d %p %c{1} %m %ex{1}%n
";

pub struct Jvm(Process);

impl Jvm {
    pub fn start(classpath: &str, launch: &Launch) -> Self {
        let mut java = java::command("java", &launch.kubeconfig);
        java.arg(format!("-Dlog4j.configurationFile={}", scratch::file("log4j.properties", LOGGING).display()))
            .args(["-cp", classpath, "org.apache.flink.kubernetes.operator.FlinkOperator"])
            .env("FLINK_CONF_DIR", launch.config.directory())
            .env("OPERATOR_NAMESPACE", &launch.namespace)
            .env("HOSTNAME", &launch.identity);
        await_turn(launch.health);
        Self(Process::spawn(&mut java))
    }
}

/// A starting JVM takes every core it can get, so each waits until the one before is up or is not going to be.
fn await_turn(health: SocketAddr) {
    static LAST: Mutex<Option<(SocketAddr, Instant)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap();
    if let Some((port, started)) = *last {
        let is_over = || TcpStream::connect(port).is_ok() || started.elapsed() > Duration::from_secs(12);
        eventually("the previous JVM to start", || require(is_over(), |over| *over));
    }
    *last = Some((health, Instant::now()));
}

impl Operator for Jvm {
    fn freeze(&mut self) {
        self.0.signal("STOP");
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        java::print_log_on_failure(&self.0);
    }
}
