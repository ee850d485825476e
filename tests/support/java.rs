//! Runs an operator that is written in Java, with the fabric8 client.

use std::ffi::OsStr;
use std::process::Command;

use serde_json::json;

use crate::process::print_end_of_log;
use crate::{Kubeconfig, Process, scratch};

/// A small JVM that starts fast, and whose client finds only this kubeconfig.
pub fn command(java: impl AsRef<OsStr>, kubeconfig: &Kubeconfig) -> Command {
    let token = kubeconfig.token();
    let kubeconfig = kubeconfig.edited(|config| config["users"][0]["user"] = json!({"token": token}));
    let home = scratch::dir();
    let mut command = Process::command(java);
    command
        .current_dir(&home)
        .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx256m", "-XX:-UsePerfData"])
        // Java takes its home from the password file, and the client would look there for a kubeconfig.
        .args(["user.home", "java.io.tmpdir"].map(|property| format!("-D{property}={}", home.display())))
        .arg("-Dkubernetes.auth.tryServiceAccount=false")
        .env("KUBECONFIG", &kubeconfig.path);
    command
}

/// Prints the end of the operator's log, less its stack traces, if the test is failing.
pub fn print_log_on_failure(operator: &Process) {
    if std::thread::panicking() {
        let log = operator.stdout() + &operator.stderr();
        print_end_of_log("the operator", log.lines().filter(|line| !line.starts_with('\t')));
    }
}
