//! One tenant loses its binding, under a webhook Service that drops an unready pod.

use std::time::Instant;

use serde_json::json;
use test_support::helm::run;
use test_support::node::eventually;
use test_support::{Report, require};

use crate::doctor::command_in;
use crate::install::{Install, Method, OPERATOR, OTHER_TENANT, TENANT, is_ready};
use crate::supplied::Supplied;
use crate::table::{Table, seconds};

const RESULTS: Table = Table(&["the pod", "`ReadinessSuspended` after", "writes work again after"]);

pub fn the_webhook_comes_back(supplied: &Supplied) {
    let install = with_a_lost_binding(supplied);
    until_unready(&install);
    eventually("a refusal", || {
        // The API server looks for endpoints only when it connects. This is what its own restart would do.
        run(install.node.command("ss").args(["--kill", "--tcp", "dport = 9443"])).exits(0);
        require(install.try_write(TENANT), |write| write.stderr.contains("no endpoints"))
    });
    turns_ready_and_stays_so(&install, "turns unready, and the API server has no connection open");
}

/// Single writes go on working over the open connections, and those that need another are refused.
pub fn open_connections_do_not_hide_the_harm(supplied: &Supplied) {
    let install = with_a_lost_binding(supplied);
    until_unready(&install);
    turns_ready_and_stays_so(&install, "turns unready, and the API server has connections open");
}

/// The operator cannot start, so its own probe keeps the pod unready whatever the sidecar says.
pub fn a_pod_that_starts_unbound_needs_the_patch(supplied: &Supplied) {
    let install = with_a_lost_binding(supplied);
    install.restart();
    let started = Instant::now();
    install.until_status("ReadinessSuspended", is_suspended);
    let suspended = seconds(started.elapsed());
    assert!(install.passes("/readyz") && install.passes("/startupz"));

    let status = install.until_status("the probes to fail again", |status| !is_suspended(status));
    assert!(!install.passes("/readyz") && install.container(OPERATOR)["ready"] == false);
    assert!(install.try_write(TENANT).stderr.contains("no endpoints"));

    let fix = &status.finding("WebhookFailing")["fix"];
    let patch = command_in(fix, "kubectl ").split_inclusive("}}'").next().unwrap();
    run(install.node.command("sh").args(["-c", &format!("kubectl {patch}")])).exits(0);
    install.until_writes_work(TENANT);
    RESULTS.add(&["starts with the binding lost", &suspended, "the patch that the finding advises"]);
}

fn with_a_lost_binding(supplied: &Supplied) -> Install {
    let install = Install::prepare(supplied);
    install.helm_with(Method::ValuesAlone, &json!({}));
    install.until_ready();
    install.unbind_operator(OTHER_TENANT);
    install
}

#[track_caller]
fn until_unready(install: &Install) {
    eventually("the pod to be unready", || require(install.pod()["status"].clone(), |status| !is_ready(status)));
}

fn is_suspended(status: &Report) -> bool {
    status.warnings().contains(&"ReadinessSuspended")
}

fn turns_ready_and_stays_so(install: &Install, title: &str) {
    let unready = Instant::now();
    let status = install.until_status("ReadinessSuspended", is_suspended);
    let suspended = seconds(unready.elapsed());
    assert!(status.finding("ReadinessSuspended")["fix"].as_str().unwrap().contains("publishNotReadyAddresses"));
    install.until_ready();
    RESULTS.add(&[title, &suspended, &seconds(unready.elapsed())]);

    // Longer than the sidecar's trial and the kubelet's threshold together, to see that it does not flap.
    for _ in 0..16 {
        for sample in install.samples(5) {
            assert!(is_suspended(&sample) && sample.errors().contains(&"Denied"), "{:#}", sample["findings"]);
        }
        assert!(install.passes("/readyz") && install.passes("/startupz") && is_ready(&install.pod()["status"]));
        install.try_write(TENANT).exits(0);
    }
}
