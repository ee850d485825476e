//! Faults that fail `/readyz` and leave `/livez` alone.

use std::time::Instant;

use serde_json::json;
use test_support::symptoms::{Symptoms, assert_says};

use crate::audited_cluster::AuditedCluster;
use crate::install::{Install, LEASE};
use crate::objects::{has_error, has_finalizer, job};
use crate::pod::Pod;
use crate::tested_operator::TestedOperator;

const DENIED: Symptoms = Symptoms::hidden(&["Denied"]);
const STALLED: Symptoms = Symptoms::hidden(&["OperatorStalled"]);

pub fn binding_deleted_and_restored(tested: &TestedOperator) {
    // By default it takes six minutes of refusals for the next retry to be further off than --stall-after.
    let install = Install::stock(tested).with("retry.initial.interval", "1 h");
    let pod = Pod::ready(&install, "");
    let since = Instant::now();
    install.unbind(&install.tenant);
    let path = install.cluster.create(&job(&install.tenant, "meanwhile"));
    pod.shows("RoleBinding deleted while running", since, DENIED);
    install.until_refused(&path);

    let since = Instant::now();
    install.bind(&install.tenant);
    let report = pod.shows("that binding restored, with an object made meanwhile", since, STALLED);
    assert_says(&report, "OperatorStalled", "fix", "a permission was lacking, so annotate the object");
    install.cluster.patch(&path, &json!({"metadata": {"annotations": {"woken": "1"}}}));
    install.until_touched(&path);
    pod.until_ready();
}

pub fn mistyped_namespace(tested: &TestedOperator) {
    let install = Install::stock(tested).with("watched.namespaces", "taem-a");
    install.bind_everywhere();
    let pod = Pod::start(&install, "");
    let fault = "mistyped namespace, under a ClusterRoleBinding";
    pod.shows(fault, pod.started, Symptoms::hidden(&["NamespaceMissing"]));
}

pub fn finalizer_verb_lost(tested: &TestedOperator) {
    let (install, verb) = (Install::stock(tested), tested.finalizer_verb());
    let mut pod = Pod::ready(&install, &format!("--operator-version {}", tested.version));
    let since = Instant::now();
    install.bind_without(&install.tenant, verb, "flinkdeployments");
    pod.shows("the finalizer's verb lost, with `--operator-version`", since, DENIED);

    // Another version would use the verb that is left.
    pod.replace_sidecar("");
    pod.until_ready();
    let since = Instant::now();
    let path = install.cluster.create(&job(&install.tenant, "job"));
    let report = pod.shows("the finalizer's verb lost, no version given, and an object created", since, STALLED);
    assert_says(&report, "OperatorStalled", "summary", verb);
    assert!(!has_finalizer(&install.cluster.read(&path)));
}

pub fn other_verbs_lost(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let pod = Pod::ready(&install, "");
    for (verb, resource) in [("update", "flinkdeployments/status"), ("get", "events"), ("create", "deployments")] {
        let since = Instant::now();
        install.bind_without(&install.tenant, verb, resource);
        let path = install.cluster.create(&job(&install.tenant, verb));
        let report = pod.shows(&format!("`{verb} {resource}` lost"), since, DENIED);
        assert_says(&report, "Denied", "summary", verb);
        if verb == "update" {
            install.until_refused(&format!("{path}/status"));
        } else {
            install.until(&path, "an error in the status", has_error);
        }
        assert!(install.cluster.read(&install.job_manager_path(verb)).is_null());
        install.bind(&install.tenant);
        pod.until_ready();
    }
}

pub fn lease_patch_not_granted(tested: &TestedOperator) {
    let install = Install::stock(tested).with_election();
    install.bind_without(&install.own, "patch", "leases");
    let first = Pod::start(&install, "");
    install.until_refused(&install.lease_path());
    first.until_port("closed");
    drop(first);
    let next = Pod::start(&install, "");
    next.shows("Lease `patch` not granted: the pod after the first", next.started, DENIED);
}

pub fn lease_that_nobody_can_take(tested: &TestedOperator) {
    let install = Install::stock(tested).with_election();
    let (future, seconds) = ("2999-01-01T00:00:00.000000Z", if tested.real.is_some() { 15 } else { 1 });
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": install.own, "name": LEASE},
        "spec": {
            "holderIdentity": "gone",
            "leaseDurationSeconds": seconds,
            "leaseTransitions": 0,
            "acquireTime": future,
            "renewTime": future,
        },
    });
    install.cluster.create(&lease);
    let pod = Pod::start(&install, "");
    pod.shows("a Lease left by a pod whose clock ran ahead", pod.started, Symptoms::hidden(&["NoLeader"]));
    install.cluster.delete(&[lease]);
    pod.until_ready();
}

pub fn crd_deleted(tested: &TestedOperator) {
    let mut crds = tested.crds();
    let install = Install::unbound(tested, AuditedCluster::start(&crds)).bound();
    let pod = Pod::ready(&install, "");
    crds.retain(|crd| crd["spec"]["names"]["kind"] == "FlinkSessionJob");
    let since = Instant::now();
    install.cluster.delete(&crds);
    let report = pod.shows("a CRD deleted while running", since, Symptoms::hidden(&["ResourceNotServed"]));
    assert_eq!(report["restart"]["safe"], false);
}

pub fn partial_start(tested: &TestedOperator) {
    let install = Install::stock(tested).with("startup.stop-on-informer-error", "false");
    let namespaces = format!("{},{}", install.tenant, install.cluster.namespace());
    let install = install.with("watched.namespaces", &namespaces);
    let pod = Pod::start(&install, "");
    // Such a start takes minutes, and /livez must not cut it short.
    pod.shows("`stop-on-informer-error: false`, one namespace unbound", pod.started, DENIED);
    install.until_touched(&install.cluster.create(&job(&install.tenant, "job")));
}

pub fn list_without_watch(tested: &TestedOperator) {
    let install = Install::stock(tested);
    install.bind_without(&install.tenant, "watch", "flinkdeployments");
    let pod = Pod::start(&install, "");
    let symptoms = Symptoms::unsafe_to_restart(&["Denied", "OperatorDown"], "closed");
    pod.shows("`list` but no `watch` at start", pod.started, symptoms);
    install.until_refused("watch=true");
    pod.until_port("closed");
}

pub fn connections_cut(tested: &TestedOperator) {
    let install = Install::stock(tested);
    let pod = Pod::ready(&install, "");
    pod.network.cut();
    // The blind spot: nothing shows until somebody creates an object.
    pod.sidecar.keeps_passing(&["/readyz"], tested.margin);
    let since = Instant::now();
    let path = install.cluster.create(&job(&install.tenant, "job"));
    pod.shows("the operator's connections cut, and an object created", since, STALLED);
    pod.network.restore();
    install.until_touched(&path);
    pod.until_ready();
}
