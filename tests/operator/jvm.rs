//! The real operator, as a process.

use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;
use test_support::{Process, eventually, require, scratch};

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
        let token = launch.kubeconfig.token();
        let kubeconfig = launch.kubeconfig.edited(|config| config["users"][0]["user"] = json!({"token": token}));
        let home = scratch::dir();
        let mut java = Process::command("java");
        java.current_dir(&home)
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-XX:-UsePerfData"])
            // Java takes its home from the password file, and the client would look there for a kubeconfig.
            .args(["user.home", "java.io.tmpdir"].map(|property| format!("-D{property}={}", home.display())))
            .arg("-Dkubernetes.auth.tryServiceAccount=false")
            .arg(format!("-Dlog4j.configurationFile={}", scratch::file("log4j.properties", LOGGING).display()))
            .args(["-cp", classpath, "org.apache.flink.kubernetes.operator.FlinkOperator"])
            .env("KUBECONFIG", &kubeconfig.path)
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
        if std::thread::panicking() {
            let log = self.0.stdout() + &self.0.stderr();
            let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('\t')).collect();
            eprintln!("--- the end of the operator's log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}
