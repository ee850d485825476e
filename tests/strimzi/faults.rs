//! Faults that fail `/readyz` and leave `/livez` alone.

use std::time::Instant;

use serde_json::json;
use test_support::symptoms::{Symptoms, assert_says};

use crate::install::{Install, LEASE_BINDING, NAMESPACED_BINDING, OWN, WATCHED_BINDING};
use crate::objects::{bridge, condition, kafka};
use crate::pod::{MARGIN, Pod, UP};
use crate::supplied::Supplied;

/// A fault that the operator's own probes do not show.
const fn hidden<'a>(errors: &'a [&'a str]) -> Symptoms<'a> {
    Symptoms::unsafe_to_restart(errors, UP)
}

pub fn watched_binding_deleted(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    install.unbind(WATCHED_BINDING);
    let path = install.cluster.create(&kafka(OWN, "meanwhile"));
    pod.shows("the RoleBinding for Strimzi's kinds deleted while running", since, hidden(&["Denied"]));
    assert_eq!(condition(&install.cluster.read(&path)), None);
    pod.assert_restart_is_unsafe();

    install.bind(WATCHED_BINDING);
    pod.assert_restart_is_safe();
    install.until_reconciled(&path);
}

pub fn namespaced_binding_deleted(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    install.unbind(NAMESPACED_BINDING);
    let path = install.cluster.create(&bridge(OWN, "meanwhile"));
    let report = pod.shows("the RoleBinding for what it deploys deleted while running", since, hidden(&["Denied"]));
    install.until(&path, "a 403 in the status", |bridge| bridge["status"].to_string().contains("forbidden"));

    // The operator needs none of this to start.
    assert_eq!(report["restart"]["safe"], true, "{report}");
    pod.restart_operator();
    pod.until_operator_started();
    install.bind(NAMESPACED_BINDING);
    pod.until_working();
}

pub fn pod_sets_cannot_be_listed(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut role = supplied.manifests();
    role.retain(|role| role["kind"] == "ClusterRole" && role["metadata"]["name"] == WATCHED_BINDING);
    let mut reduced = role.clone();
    for rule in reduced[0]["rules"].as_array_mut().unwrap() {
        if rule["resources"] == json!(["strimzipodsets"]) {
            rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "list");
        }
    }
    install.cluster.apply(&reduced);
    let pod = Pod::start(&install);
    let report = pod.shows("no `list strimzipodsets` at start", pod.started, hidden(&["Denied"]));
    assert_eq!(report["restart"]["safe"], false);
    assert!(!pod.operator.stdout().contains("Informers are in-sync"));
    install.cluster.apply(&role);
    pod.until_working();
}

pub fn lease_binding_deleted(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let since = Instant::now();
    install.unbind(LEASE_BINDING);
    let symptoms = Symptoms::unsafe_to_restart(&["Denied", "OperatorDown"], "closed");
    pod.shows("the Lease's RoleBinding deleted while leading", since, symptoms);
    pod.operator.wait().exits(1);
    drop(pod);

    let pod = Pod::start(&install);
    let path = install.cluster.create(&kafka(OWN, "meanwhile"));
    let report = pod.shows("no RoleBinding for the Lease at start", pod.started, hidden(&["Denied"]));
    assert_says(&report, "Denied", "summary", "leases");
    assert_eq!(condition(&install.cluster.read(&path)), None);
    install.bind(LEASE_BINDING);
    pod.until_working();
    install.until_reconciled(&path);
}

pub fn lease_that_nobody_can_take(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let lease = install.lease_to_another_pod("2999-01-01T00:00:00.000000Z");
    let pod = Pod::start(&install);
    pod.shows("a Lease left by a pod whose clock ran ahead", pod.started, hidden(&["NoLeader"]));
    install.cluster.delete(&[lease]);
    pod.until_working();
}

pub fn crd_deleted(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = Pod::ready(&install);
    let mut crds = supplied.manifests();
    crds.retain(|crd| crd["spec"]["names"]["kind"] == "KafkaRebalance");
    let since = Instant::now();
    install.cluster.delete(&crds);
    pod.shows("the KafkaRebalance CRD deleted while running", since, hidden(&["ResourceNotServed"]));
    pod.assert_restart_is_unsafe();
    drop(pod);

    let mut pod = Pod::start(&install);
    let symptoms = Symptoms::unsafe_to_restart(&["ResourceNotServed", "OperatorDown"], "closed");
    pod.shows("no KafkaRebalance CRD at start", pod.started, symptoms);
    install.cluster.apply(&crds);
    pod.assert_restart_is_safe();
}

pub fn mistyped_namespace(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    install.set("STRIMZI_NAMESPACE", "myproject,taem-a");
    let mut pod = Pod::start(&install);
    let symptoms = Symptoms::unsafe_to_restart(&["Denied", "OperatorDown"], "closed");
    let report = pod.shows("mistyped namespace, under RoleBindings", pod.started, symptoms);
    assert_says(&report, "Denied", "summary", "taem-a");
    pod.operator.wait().exits(1);
    drop(pod);

    install.bind_in(None);
    let pod = Pod::start(&install);
    pod.shows("mistyped namespace, under ClusterRoleBindings", pod.started, hidden(&["NamespaceMissing"]));
}

pub fn connections_cut(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    // A leader that cannot renew its Lease exits, which anybody can see.
    install.set("STRIMZI_LEADER_ELECTION_ENABLED", "false");
    let pod = Pod::ready(&install);
    pod.network.cut();
    // The blind spot: nothing shows until somebody creates a Kafka.
    pod.sidecar.keeps_passing(&["/readyz"], MARGIN);
    let since = Instant::now();
    let path = install.cluster.create(&kafka(OWN, "meanwhile"));
    pod.shows("its connections cut with election off, and a Kafka created", since, hidden(&["OperatorStalled"]));
    pod.network.restore();
    install.until_reconciled(&path);
    pod.sidecar.until_ready();
}
