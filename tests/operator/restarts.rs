//! `/livez` fails only when a restart is safe, and the restart then cures the fault.

use std::time::Instant;

use crate::install::Install;
use crate::objects::job;
use crate::pod::{Pod, Symptoms, assert_says};
use crate::site::Site;
use crate::subject::{Subject, is_blue_green};

const DOWN: &[&str] = &["OperatorDown"];
const DENIED_AND_DOWN: &[&str] = &["Denied", "OperatorDown"];

pub fn no_binding_at_start(subject: &Subject) {
    let install = Install::unbound(subject, Site::shared(subject));
    install.bind(&install.own);
    let mut pod = Pod::start(&install, "");
    let report = pod.shows("no binding at start", pod.started, Symptoms::unsafe_to_restart(DENIED_AND_DOWN, "closed"));
    assert_says(&report, "OperatorDown", "fix", "first add a binding");
    assert!(!report.finding("OperatorDown")["summary"].to_string().contains("likely cause"), "{report}");
    install.until_refused(&install.tenant);

    let since = Instant::now();
    install.bind(&install.tenant);
    // An older install looks just like a newer one that lacks the BlueGreen CRD.
    let symptoms = Symptoms { errors: DOWN, port: "closed", restart: subject.is_since(14) };
    pod.shows("no binding at start, then added", since, symptoms);
    pod.restart_operator();
    pod.until_ready();
}

pub fn no_blue_green_crd_at_start(subject: &Subject) {
    let (missing, crds): (Vec<_>, Vec<_>) = subject.crds().into_iter().partition(is_blue_green);
    let install = Install::unbound(subject, Site::start(&crds)).bound();
    let mut pod = Pod::start(&install, "");
    let report = pod.shows("no BlueGreen CRD at start", pod.started, Symptoms::unsafe_to_restart(DOWN, "closed"));
    assert_says(&report, "OperatorDown", "summary", "likely cause");
    assert_says(&report, "OperatorDown", "summary", "the CRD flinkbluegreendeployments.flink.apache.org");

    let since = Instant::now();
    install.site.apply(&missing);
    pod.shows("no BlueGreen CRD at start, then installed", since, Symptoms::safe_to_restart(DOWN, "closed"));
    pod.restart_operator();
    pod.until_ready();
}

pub fn unbound_namespace_added(subject: &Subject) {
    let install =
        Install::stock(subject).with("dynamic.namespaces.enabled", "true").with("dynamic.config.check.interval", "1 s");
    let mut pod = Pod::ready(&install, "");
    let (added, since) = (install.site.namespace(), Instant::now());
    pod.launch.configure(&install, &[("watched.namespaces", &format!("{},{added}", install.tenant))]);
    let fault = "dynamic namespaces, an unbound one added";
    let report = pod.shows(fault, since, Symptoms::unsafe_to_restart(DENIED_AND_DOWN, "500"));
    assert_says(&report, "OperatorDown", "fix", "first add a binding");

    let since = Instant::now();
    install.bind(&added);
    pod.shows(&format!("{fault}, then bound"), since, Symptoms::safe_to_restart(DOWN, "500"));
    pod.restart_operator();
    pod.until_ready();
    install.until_touched(&install.create(&job(&added, "job")));
}

pub fn frozen(subject: &Subject) {
    let install = Install::stock(subject);
    let mut pod = Pod::ready(&install, "");
    let since = Instant::now();
    pod.freeze();
    pod.shows("JVM frozen", since, Symptoms::safe_to_restart(DOWN, "times out"));
    pod.restart_operator();
    pod.until_ready();

    // The sidecar's last review still says that all is well.
    install.unbind(&install.tenant);
    let since = Instant::now();
    pod.freeze();
    let symptoms = Symptoms::unsafe_to_restart(DENIED_AND_DOWN, "times out");
    pod.shows("JVM frozen, and its RoleBinding deleted", since, symptoms);
}

pub fn frozen_on_a_stock_install_without_blue_green(subject: &Subject) {
    let install = Install::stock(subject);
    let mut pod = Pod::ready(&install, "");
    // This sidecar has not seen the operator start, so it knows least.
    pod.replace_sidecar("");
    pod.until_ready();
    let since = Instant::now();
    pod.freeze();
    let fault = "JVM frozen, no BlueGreen CRD or grant, the sidecar started later";
    pod.shows(fault, since, Symptoms::safe_to_restart(DOWN, "times out"));
    pod.restart_operator();
    pod.until_ready();
}

pub fn a_stall_causes_one_restart(subject: &Subject) {
    let install = Install::stock(subject);
    let ignored = install.site.namespace();
    install.bind(&ignored);
    // No restart makes the operator serve a namespace that only the sidecar was told about.
    let restart_after = subject.stall_after + subject.margin;
    let flags = format!("-n {},{ignored} --restart-after {}s", install.tenant, restart_after.as_secs());
    let mut pod = Pod::ready(&install, &flags);
    let since = Instant::now();
    for name in ["one", "two"] {
        install.create(&job(&ignored, name));
    }
    let fault = format!("a stall that no restart cures, with `--restart-after {}s`", restart_after.as_secs());
    pod.shows(&fault, since, Symptoms::safe_to_restart(&["OperatorStalled"], "200"));
    assert!(since.elapsed() >= restart_after, "/livez failed after {:?}", since.elapsed());
    pod.restart_operator();
    pod.keeps_passing(&["/livez"], restart_after + subject.margin);
    pod.sidecar.until_unready("OperatorStalled");
    pod.sidecar.assert_status("/livez", 200);
}

pub fn what_every_version_needs_is_named_before_what_only_newer_ones_do(subject: &Subject) {
    no_binding_at_start(&Subject { version: "1.12.1".into(), ..subject.clone() });
}
