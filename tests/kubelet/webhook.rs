//! An install by values that skips the patch of the webhook's Service. One tenant then loses its binding.

use std::time::Instant;

use test_support::helm::{Helm, IMAGE};
use test_support::node::{Node, eventually};
use test_support::require;

use crate::release::{OPERATOR, Release, namespace_object};

/// Installs with a second tenant, which has no binding unless `watchNamespaces` is the chart value that names it.
fn install(release: &Release, second_tenant_in: &str) -> String {
    let second = format!("{}-second", release.tenant);
    release.node.apply("default", &[namespace_object(&second)]);
    let sidecar = format!("-f deploy/helm/values.yaml --set operatorPod.sidecarContainers[0].image={IMAGE}");
    let first = if second_tenant_in == "watchNamespaces" { format!("{},", release.tenant) } else { String::new() };
    release.upgrade(Helm::V4, &format!("{sidecar} --set {second_tenant_in}={{{first}{second}}}"), &[]);
    second
}

/// Waits until the pod is Ready in spite of the lost binding, and checks that this lasts and is reported.
fn webhook_comes_back(release: &Release, lost: &str) {
    let refused = Instant::now();
    let status = eventually("the sidecar to give way", || {
        require(release.exec_probe("status"), |status| status.stdout.contains("now always pass"))
    });
    println!("The webhook was back after {:.0?}:\n{}", refused.elapsed(), status.stdout);
    let patch = format!("kubectl -n {} patch service flink-operator-webhook-service", release.namespace);
    assert!(status.stdout.contains(lost) && status.stdout.contains(&patch), "{status}");
    assert_eq!(status.code, Some(1));
    for round in 0..3 {
        assert!(release.is_ready());
        let admitted = release.submit_job(&format!("job-{round}")).exits(0);
        assert!(admitted.stderr.contains("seen by the webhook"), "{admitted}");
        release.outlive_probes(1);
    }
    assert_eq!(release.restarts(), (0, 0));
}

pub fn a_lost_binding_does_not_keep_the_webhook_down(node: &Node) {
    let release = Release::prepare(node);
    let second = install(&release, "watchNamespaces");
    release.wait_until_ready(true);
    node.kubectl(&format!("-n {second} delete rolebinding flink-operator-role-binding")).exits(0);
    release.wait_until_ready(false);
    webhook_comes_back(&release, &second);
}

pub fn nor_does_a_binding_that_is_lost_from_the_start(node: &Node) {
    let release = Release::prepare(node);
    let second = install(&release, "unboundNamespaces");
    release.event(&["Startup probe failed", "Denied", &second]);
    eventually("the operator", || require(release.container(OPERATOR), |status| status["ready"] == true));
    webhook_comes_back(&release, &second);
}
