//! What doctor makes of the operator's Deployment: its replicas, its image and its webhook.

use serde_json::{Value, json};
use test_support::Cluster;

use super::{Operator, cluster_with_crds, doctor};
use crate::NONE;

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/flink/deployments/operator";

fn set_image(cluster: &Cluster, image: &str) {
    let mut spec = cluster.get(DEPLOYMENT)["spec"].take();
    spec["template"]["spec"]["containers"][0]["image"] = format!("flink-kubernetes-operator{image}").into();
    cluster.patch(DEPLOYMENT, &json!({"metadata": {"labels": {"app.kubernetes.io/version": "1.15.0"}}, "spec": spec}));
}

#[test]
fn an_operator_scaled_to_zero_fails_with_or_without_a_status() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a"]);
    cluster.patch(DEPLOYMENT, &json!({"spec": {"replicas": 0}}));
    for generation in [json!(2), Value::Null] {
        cluster.patch(&format!("{DEPLOYMENT}/status"), &json!({"status": {"observedGeneration": generation}}));
        doctor(&cluster.admin(), "", 1).only("failed", &["pods are available"]).says("scale deploy/operator");
    }
}

#[test]
fn the_version_is_the_release_tag_or_the_chart_of_a_commit_hash() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a"]);
    let run = |image, flags| {
        set_image(&cluster, image);
        doctor(&cluster.admin(), flags, 0)
    };
    run(":1.16.1", "").says("it is version 1.16").only("warning", &NONE);
    run(":1234567", "").says("it is version 1.15").only("warning", &NONE);
    run(":latest", "").omits("it is version").only("warning", &["version is known"]);
    run(":latest", "--operator-version 1.15").omits("it is version").says("checked as version 1.15");
    for (image, flags) in [(":1.17.0", ""), (":1.15.0", "--operator-version 1.17")] {
        run(image, flags).only("warning", &["version"]).says("1.17 is newer than we know, so it counts as 1.16");
    }
}

#[test]
fn a_restart_is_said_to_refuse_writes_only_where_the_pod_runs_a_webhook() {
    let cluster = cluster_with_crds();
    let operator = Operator::install(&cluster, "flink", &["team-a"]);
    let without = doctor(&cluster.admin(), "", 0).omits("half a minute");
    assert_eq!(without.json["operators"][0]["restartRefusesWrites"], false);

    operator.deploy(&[], &[json!({"name": "admission", "image": "any", "command": ["/entrypoint.sh", "webhook"]})]);
    let with = doctor(&cluster.admin(), "", 0).says("refused for about half a minute");
    assert_eq!(with.json["operators"][0]["restartRefusesWrites"], true);
}
