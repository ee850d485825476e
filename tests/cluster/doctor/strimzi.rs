//! `doctor` on Strimzi, alone and beside a Flink operator.

use serde_json::json;
use test_support::{Cluster, rbac};

use super::{Operator, PERMISSIONS, cluster_with_crds, doctor, report_available};
use crate::{
    NONE,
    strimzi::{Strimzi, resource},
};

#[test]
fn alone_it_gets_only_the_checks_that_fit_it() {
    let cluster = Cluster::start();
    let strimzi = Strimzi::install(&cluster, "kafka-a");
    report_available(&cluster, &strimzi.deploy(), 1);
    let run = |code| doctor(&cluster.admin(), "", code).omits("Flink").omits("flink").omits("job").omits("webhook");
    run(0).only("warning", &["ClusterRoles"]).says("no ClusterRole strimzi-kafka-client");

    let rules = rbac::rules(&["get:nodes"]);
    cluster.apply(&["strimzi-kafka-broker", "strimzi-kafka-client"].map(|name| rbac::role(None, name, &rules)));
    run(0).only("warning", &NONE).only("skipped", &NONE).says("it is version 1.2").safe(&[Some(true)]);

    strimzi.unbind("kafka-a");
    run(1).only("failed", &[PERMISSIONS]).safe(&[Some(false)]);
    cluster.apply_yaml(&cluster.admin().probe("doctor --fix").run().exits(1).stdout);
    run(0).only("warning", &NONE).safe(&[Some(true)]);

    cluster.apply(&[resource("Kafka", "kafka-b", "stray", "ours")]);
    run(1).only("failed", &["every Strimzi resource"]).says("only then add the namespace to STRIMZI_NAMESPACE");
}

#[test]
fn what_its_pod_cannot_get_or_we_cannot_see_is_never_called_safe() {
    let cluster = Cluster::start();
    let deployment = Strimzi::install(&cluster, "kafka-a").deploy();
    report_available(&cluster, &deployment, 1);

    let mut logging = deployment.clone();
    let pod = &mut logging["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "logging", "configMap": {"name": "logging"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "logging", "mountPath": "/logging"}]);
    cluster.apply(&[logging]);
    doctor(&cluster.admin(), "", 1).says("restore the ConfigMap strimzi/logging").safe(&[Some(false)]);

    let mut hidden = deployment;
    let container = &mut hidden["spec"]["template"]["spec"]["containers"][0];
    container["env"] = json!([]);
    container["envFrom"] = json!([{"secretRef": {"name": "settings"}}]);
    cluster.apply(&[hidden]);
    doctor(&cluster.admin(), "", 3).says("may come from a Secret").safe(&[None]);
}

#[test]
fn beside_flink_both_are_checked_but_a_version_or_a_fix_is_for_one() {
    let cluster = cluster_with_crds();
    let flink = Operator::install(&cluster, "flink", &["team-a"]);
    report_available(&cluster, &Strimzi::install(&cluster, "kafka-a").deploy(), 1);
    let admin = cluster.admin();
    doctor(&admin, "", 0).says("Flink resources").says("Strimzi resources").safe(&[Some(true), Some(true)]);
    doctor(&admin, "--operator-version 1.12", 0).says("-n strimzi --deployment operator").safe(&[Some(true)]);
    doctor(&admin, "-n strimzi --operator-version 1.2", 0).omits("Flink").safe(&[Some(true)]);
    admin.probe("doctor -n flink --operator-version 1.2").run().exits(2);

    flink.account.revoke("team-a");
    let fix = admin.probe("doctor --fix").run().exits(1).stdout;
    assert!(fix.contains("flink-operator") && !fix.contains("strimzi"), "{fix}");
}
