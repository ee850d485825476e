//! `/livez` fails only when a restart is safe, and the restart then cures the fault.

use std::time::Instant;

use serde_json::json;
use test_support::symptoms::{Symptoms, assert_says};

use crate::audited_cluster::AuditedCluster;
use crate::install::Install;
use crate::objects::{flink, job};
use crate::pod::Pod;
use crate::tested_operator::{TestedOperator, is_blue_green};

const DOWN: &[&str] = &["OperatorDown"];
const DENIED_AND_DOWN: &[&str] = &["Denied", "OperatorDown"];

pub fn no_binding_at_start(tested: &TestedOperator) {
    let install = Install::unbound(tested, AuditedCluster::shared(tested));
    install.bind(&install.own);
    let mut pod = Pod::start(&install, "");
    let report = pod.shows("no binding at start", pod.started, Symptoms::unsafe_to_restart(DENIED_AND_DOWN, "closed"));
    assert_says(&report, "OperatorDown", "fix", "first add a binding");
    assert!(!report.finding("OperatorDown")["summary"].to_string().contains("likely cause"), "{report}");
    install.until_refused(&install.tenant);

    let since = Instant::now();
    install.bind(&install.tenant);
    // An older install looks just like a newer one that lacks the BlueGreen CRD.
    let symptoms = Symptoms { errors: DOWN, port: "closed", restart: tested.is_since(14) };
    pod.shows("no binding at start, then added", since, symptoms);
    pod.restart_operator();
    pod.until_ready();
}

pub fn no_blue_green_crd_at_start(tested: &TestedOperator) {
    let (missing, crds): (Vec<_>, Vec<_>) = tested.crds().into_iter().partition(is_blue_green);
    let install = Install::unbound(tested, AuditedCluster::start(&crds)).bound();
    let mut pod = Pod::start(&install, "");
    let report = pod.shows("no BlueGreen CRD at start", pod.started, Symptoms::unsafe_to_restart(DOWN, "closed"));
    assert_says(&report, "OperatorDown", "summary", "likely cause");
    assert_says(&report, "OperatorDown", "summary", "the CRD flinkbluegreendeployments.flink.apache.org");

    let since = Instant::now();
    install.cluster.apply(&missing);
    pod.shows("no BlueGreen CRD at start, then installed", since, Symptoms::safe_to_restart(DOWN, "closed"));
    pod.restart_operator();
    pod.until_ready();
}

pub fn unbound_namespace_added(tested: &TestedOperator) {
    let install =
        Install::stock(tested).with("dynamic.namespaces.enabled", "true").with("dynamic.config.check.interval", "1 s");
    let mut pod = Pod::ready(&install, "");
    let (added, since) = (install.cluster.namespace(), Instant::now());
    pod.launch.configure(&install, &[("watched.namespaces", &format!("{},{added}", install.tenant))]);
    let fault = "dynamic namespaces, an unbound one added";
    let report = pod.shows(fault, since, Symptoms::unsafe_to_restart(DENIED_AND_DOWN, "500"));
    assert_says(&report, "OperatorDown", "fix", "first add a binding");

    let since = Instant::now();
    install.bind(&added);
    pod.shows(&format!("{fault}, then bound"), since, Symptoms::safe_to_restart(DOWN, "500"));
    pod.restart_operator();
    pod.until_ready();
    install.until_touched(&install.cluster.create(&job(&added, "job")));
}

pub fn frozen(tested: &TestedOperator) {
    let install = Install::stock(tested);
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

pub fn frozen_on_a_stock_install_without_blue_green(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let mut pod = Pod::ready(&install, "");
    // This start is sure to be seen, and shows that the operator does without those kinds.
    pod.restart_operator();
    pod.until_ready();
    let since = Instant::now();
    pod.freeze();
    let fault = "JVM frozen, no BlueGreen CRD or grant";
    pod.shows(fault, since, Symptoms::safe_to_restart(DOWN, "times out"));
    pod.restart_operator();
    pod.until_ready();

    pod.replace_sidecar("");
    pod.until_ready();
    let since = Instant::now();
    pod.freeze();
    let fault = format!("{fault}, the sidecar started later");
    let report = pod.shows(&fault, since, Symptoms::unsafe_to_restart(DOWN, "times out"));
    assert_says(&report, "OperatorDown", "fix", "--operator-version");
}

pub fn an_ordinary_start_is_no_fault(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let mut pod = Pod::ready(&install, "--start-timeout 5m");
    pod.kill_operator();
    pod.until_ready();
    let log = pod.sidecar.logs();
    assert!(!log.contains("ERROR") && log.contains("not ready"), "{log}");
}

pub fn a_bad_value_in_the_config(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let mut pod = Pod::ready(&install, &format!("--operator-version {}", tested.version));
    let since = Instant::now();
    pod.launch.configure(&install, &[("termination.timeout", "5 mins")]);
    let fault = "`termination.timeout: 5 mins`";
    let report = pod.shows(fault, since, Symptoms::hidden(&["ConfigInvalid"]));
    assert_eq!(report["restart"]["safe"], false);

    let since = Instant::now();
    pod.kill_operator();
    let symptoms = Symptoms::unsafe_to_restart(&["OperatorDown", "ConfigInvalid"], "closed");
    pod.shows(&format!("{fault}, and a restart all the same"), since, symptoms);
    pod.launch.configure(&install, &[]);
    pod.sidecar.until("a safe restart", |status| status["restart"]["safe"] == true);
    pod.restart_operator();
    pod.until_ready();
}

pub fn a_sidecar_that_did_not_see_the_start(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let mut pod = Pod::ready(&install, "");
    install.bind_without(&install.tenant, "list", "ingresses");
    pod.replace_sidecar("");
    assert_eq!(pod.sidecar.until_ready()["restart"]["safe"], false);
    let since = Instant::now();
    pod.freeze();
    let fault = "`list ingresses` lost, no version given, the sidecar restarted, then the JVM frozen";
    let report = pod.shows(fault, since, Symptoms::unsafe_to_restart(DOWN, "times out"));
    assert_says(&report, "OperatorDown", "fix", "ingresses");

    pod.kill_operator();
    install.until_refused("ingresses");
    pod.until_port("closed");
}

pub fn an_object_that_the_operator_cannot_read(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let mut pod = Pod::ready(&install, "");
    let mut spec = job(&install.tenant, "odd")["spec"].take();
    spec["flinkConfiguration"] = "taskmanager.numberOfTaskSlots: 2\n".into();
    let odd = flink("FlinkBlueGreenDeployment", &install.tenant, "odd", &json!({"template": {"spec": spec}}));
    let since = Instant::now();
    install.cluster.create(&odd);
    let fault = "a FlinkBlueGreenDeployment with `flinkConfiguration` as text";
    let report = pod.shows(fault, since, Symptoms::unsafe_to_restart(DOWN, "closed"));
    assert_says(&report, "OperatorDown", "fix", "first correct or delete flinkbluegreendeployments.flink.apache.org");
    assert_says(&report, "OperatorDown", "summary", &format!("{}/odd", install.tenant));
    pod.kill_operator();
    pod.sidecar.keeps_passing(&["/livez"], tested.margin);
    pod.until_port("closed");

    let since = Instant::now();
    install.cluster.delete(&[odd]);
    pod.shows("that object deleted", since, Symptoms::safe_to_restart(DOWN, "closed"));
    pod.restart_operator();
    pod.until_ready();
}

pub fn a_stall_causes_one_restart(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let ignored = install.cluster.namespace();
    install.bind(&ignored);
    // No restart makes the operator serve a namespace that only the sidecar was told about.
    let restart_after = tested.stall_after + tested.margin;
    let flags = format!("-n {},{ignored} --restart-after {}s", install.tenant, restart_after.as_secs());
    let mut pod = Pod::ready(&install, &flags);
    let since = Instant::now();
    for name in ["one", "two"] {
        install.cluster.create(&job(&ignored, name));
    }
    let fault = format!("a stall that no restart cures, with `--restart-after {}s`", restart_after.as_secs());
    pod.shows(&fault, since, Symptoms::safe_to_restart(&["OperatorStalled"], "200"));
    assert!(since.elapsed() >= restart_after, "/livez failed after {:?}", since.elapsed());
    pod.restart_operator();
    // Objects that are applied anew earn no second restart.
    let objects = ["one", "two"].map(|name| job(&ignored, name));
    install.cluster.delete(&objects);
    install.cluster.apply(&objects);
    pod.sidecar.keeps_passing(&["/livez"], restart_after + tested.margin);
    let report = pod.sidecar.until_unready("OperatorStalled");
    assert_says(&report, "OperatorStalled", "fix", "did not help");
    pod.sidecar.assert_status("/livez", 200);
}

pub fn what_every_version_needs_is_named_before_what_only_newer_ones_do(tested: &TestedOperator) {
    no_binding_at_start(&TestedOperator { version: "1.12.1".into(), ..tested.clone() });
}
