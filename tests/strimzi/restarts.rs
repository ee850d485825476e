//! The operator is down. `/livez` fails only when a restart is safe, and the restart then cures the fault.

use std::time::Instant;

use test_support::symptoms::{Symptoms, assert_says};

use crate::install::{Install, OWN, WATCHED_BINDING};
use crate::pod::Pod;
use crate::supplied::Supplied;

const DOWN: &[&str] = &["OperatorDown"];

pub fn no_binding_at_start(supplied: &Supplied) {
    let install = Install::stock(supplied);
    install.unbind(WATCHED_BINDING);
    let mut pod = Pod::start(&install);
    let symptoms = Symptoms::unsafe_to_restart(&["Denied", "OperatorDown"], "closed");
    pod.shows("no RoleBinding for Strimzi's kinds at start", pod.started, symptoms);
    pod.operator.wait().exits(1);

    let since = Instant::now();
    install.bind(WATCHED_BINDING);
    pod.shows("that binding added", since, Symptoms::safe_to_restart(DOWN, "closed"));
    pod.assert_restart_is_safe();
    install.assert_served(OWN);
}

pub fn frozen(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    pod.operator.signal("STOP");
    pod.shows("JVM frozen", since, Symptoms::safe_to_restart(DOWN, "times out"));
    pod.assert_restart_is_safe();
    install.assert_served(OWN);

    // The sidecar's last review still says that all is well.
    install.unbind(WATCHED_BINDING);
    let since = Instant::now();
    pod.operator.signal("STOP");
    let symptoms = Symptoms::unsafe_to_restart(&["Denied", "OperatorDown"], "times out");
    pod.shows("JVM frozen, and the RoleBinding for Strimzi's kinds deleted", since, symptoms);
    pod.assert_restart_is_unsafe();
}

pub fn killed(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    pod.operator.signal("KILL");
    pod.shows("JVM killed, and not started again", since, Symptoms::safe_to_restart(DOWN, "closed"));
    pod.assert_restart_is_safe();
}

pub fn crash_loop(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    for _ in 0..2 {
        pod.restart_operator();
        pod.until_operator_started();
        pod.sidecar.until("the open port", |status| status["operator"]["port"] == "up");
    }
    pod.operator.signal("KILL");
    pod.shows("JVM killed three times, each as soon as it is up", since, Symptoms::unsafe_to_restart(DOWN, "closed"));
}

pub fn a_bad_value_in_the_environment(supplied: &Supplied) {
    const VARIABLE: &str = "STRIMZI_OPERATION_TIMEOUT_MS";
    let mut install = Install::stock(supplied);
    install.set(VARIABLE, "5m");
    let mut pod = Pod::start(&install);
    let symptoms = Symptoms::unsafe_to_restart(&["ConfigInvalid", "OperatorDown"], "closed");
    let report = pod.shows(&format!("`{VARIABLE}=5m`"), pod.started, symptoms);
    assert_says(&report, "ConfigInvalid", "summary", VARIABLE);
    pod.assert_restart_is_unsafe();
}
