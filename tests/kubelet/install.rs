//! What the sidecar does to a pod, by each way of installing it.

use std::time::Instant;

use test_support::helm::{Helm, IMAGE, run};
use test_support::node::{Node, eventually};
use test_support::project_path;
use test_support::require;

use crate::release::{OPERATOR, Release, namespace_object};

const WEBHOOK_SERVICE: &str = "service flink-operator-webhook-service";

pub fn a_lost_binding_makes_the_pod_unready_and_spares_the_webhook(node: &Node) {
    let release = Release::named(node, "flink-system", "team-a");
    release.install(Helm::V3, "", &[]);
    release.wait_until_ready(true);
    let (code, log) = release.check_rbac_job();
    assert_eq!(code, 0, "{log}");

    release.unbind();
    let unbound = Instant::now();
    release.wait_until_ready(false);
    let took = unbound.elapsed();
    release.event(&["Readiness probe failed", "Denied", "flink-operator", "team-a", "watch"]);
    let description = release.kubectl("describe pod -l app.kubernetes.io/name").exits(0).stdout;
    println!("Not Ready after {took:.0?}:\n{}", &description[description.find("Events:").unwrap()..]);
    assert!(release.exec_probe("status --timeout 1m").exits(1).stdout.contains("team-a"));
    assert!(release.exec_probe("check-rbac --fix").stdout.contains("kind: RoleBinding"));

    let admitted = release.submit_job("admitted").exits(0);
    assert!(admitted.stderr.contains("seen by the webhook"), "{admitted}");
    // The control: it is the Service's setting that kept the webhook in reach.
    release.kubectl(&format!(r#"patch {WEBHOOK_SERVICE} -p {{"spec":{{"publishNotReadyAddresses":false}}}}"#)).exits(0);
    eventually("a refusal", || require(release.submit_job("refused"), |job| job.stderr.contains("no endpoints")));

    release.rebind();
    release.wait_until_ready(true);
    assert_eq!(release.restarts(), (0, 0));
}

pub fn a_mistyped_namespace_fails_the_rollout_but_lets_the_operator_run(node: &Node) {
    let release = Release::prepare(node);
    release.install(Helm::V4, "--set unboundNamespaces={taem-b}", &[]);
    println!("{}", release.event(&["Startup probe failed", "Denied", "taem-b"]));
    eventually("the operator", || require(release.container(OPERATOR), |status| status["ready"] == true));

    release.kubectl(&format!(r#"patch deploy {OPERATOR} -p {{"spec":{{"progressDeadlineSeconds":20}}}}"#)).exits(0);
    let rollout = release.kubectl(&format!("rollout status deploy/{OPERATOR}")).exits(1);
    assert!(rollout.stderr.contains("exceeded its progress deadline"), "{rollout}");
    let (code, log) = release.check_rbac_job();
    assert!(code == 1 && log.contains("taem-b"), "{code}: {log}");
    assert_eq!(release.restarts(), (0, 0));
}

pub fn a_changed_config_map_is_followed(node: &Node) {
    let release = Release::ready(node, &[]);
    let pod = release.pod()["metadata"]["uid"].clone();
    node.apply("default", &[namespace_object("newcomer")]);
    let values = format!("--set webhook.create=false --set watchNamespaces={{{},newcomer}}", release.tenant);
    release.install(Helm::V4, &values, &[]);
    println!("{}", release.event(&["Readiness probe failed", "ConfigDrift", "newcomer"]));
    release.wait_until_ready(false);
    assert_eq!((&release.pod()["metadata"]["uid"], release.restarts()), (&pod, (0, 0)));

    release.kubectl(&format!("rollout restart deploy/{OPERATOR}")).exits(0);
    release.wait_until_ready(true);
}

pub fn report_only_leaves_the_pod_ready(node: &Node) {
    let release = Release::prepare(node);
    release.install(Helm::V3, "--set webhook.create=false,unboundNamespaces={taem-b}", &["report-only"]);
    release.wait_until_ready(true);
    eventually("the finding", || require(release.exec_probe("status"), |status| status.stdout.contains("taem-b")));
    assert!(release.is_ready());
}

pub fn rbac_watch_sees_a_change_between_reviews(node: &Node) {
    let release = Release::ready(node, &["rbac-watch", "PROBE_INTERVAL=1h"]);
    release.unbind();
    release.event(&["Readiness probe failed", "Denied", &release.tenant]);
}

pub fn the_patch_that_opens_the_values_survives_an_upgrade(node: &Node) {
    let values = std::fs::read_to_string(project_path("deploy/helm/values.yaml")).unwrap();
    let patch = values.lines().find(|line| line.contains("kubectl")).unwrap().trim_start_matches('#');
    for helm in [Helm::V3, Helm::V4] {
        let release = Release::prepare(node);
        release.upgrade(helm, "", &[]);
        run(node.command("sh").args(["-c", &patch.replace("flink-system", &release.namespace)])).exits(0);
        let sidecar = format!("-f deploy/helm/values.yaml --set operatorPod.sidecarContainers[0].image={IMAGE}");
        release.upgrade(helm, &sidecar, &[]);
        eventually("the sidecar", || require(release.container("probe"), |status| status["ready"] == true));
        let service = release.kubectl(&format!("get {WEBHOOK_SERVICE} -o jsonpath={{.spec.publishNotReadyAddresses}}"));
        assert_eq!(service.stdout, "true", "{helm:?}");
    }
}
