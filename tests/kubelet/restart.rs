//! The promises of the `restart` component.

use std::time::Instant;

use test_support::helm::Helm;
use test_support::node::{Node, eventually};
use test_support::require;

use crate::release::{OPERATOR, Release};

/// Twice as many liveness probes as a restart takes.
const AMPLE: u64 = 8;

/// The bounds on its speed are checked in the deploy suite. This prints one sample beside the chart's own.
pub fn a_frozen_operator_is_restarted(node: &Node) {
    let chart = Release::prepare(node);
    chart.upgrade(Helm::V4, "--set webhook.create=false", &[]);
    let ours = Release::ready(node, &["restart"]);
    std::thread::scope(|scope| {
        for (name, release) in [("the chart's probe", &chart), ("the restart component", &ours)] {
            scope.spawn(move || {
                release.outlive_probes(1);
                release.freeze_operator();
                let frozen = Instant::now();
                release.event(&[OPERATOR, "failed liveness probe, will be restarted"]);
                println!("With {name}, a frozen operator was ended after {:.0?}", frozen.elapsed());
            });
        }
    });
    ours.wait_for_restart();
    ours.wait_until_ready(true);
    assert_eq!(ours.restarts(), (1, 0));
}

pub fn an_operator_that_answers_and_reconciles_nothing_is_restarted_once(node: &Node) {
    let release = Release::ready(node, &["restart", "PROBE_STALL_AFTER=4s", "PROBE_RESTART_AFTER=20s"]);
    release.submit_job("ignored").exits(0);
    println!("{}", release.event(&["Readiness probe failed", "OperatorStalled", "ignored"]));
    release.wait_for_restart();
    // The object stays untouched, for longer than it took the first time.
    release.outlive_probes(AMPLE);
    assert_eq!((release.restarts(), release.is_ready()), ((1, 0), false));
}

/// The start takes longer than the liveness probe's delay and all its tries.
pub fn a_slow_start_with_no_startup_probe_is_left_alone(node: &Node) {
    let release = Release::prepare(node);
    let slow = "--set operatorPod.env[0].name=START_SECONDS --set-string operatorPod.env[0].value=70";
    release.install(Helm::V4, &format!("--set webhook.create=false,operatorHealth=null {slow}"), &["restart"]);
    release.wait_until_ready(true);
    assert!(release.pod()["spec"]["containers"][0]["startupProbe"].is_null());
    assert_eq!(release.restarts(), (0, 0));
}

pub fn a_restart_waits_until_the_operator_would_survive_it(node: &Node) {
    let release = Release::ready(node, &["restart"]);
    release.unbind();
    release.wait_until_ready(false);
    release.freeze_operator();
    wait_for_finding(node, &release.url(8086), "OperatorDown");
    release.outlive_probes(AMPLE);
    assert_eq!(release.restarts(), (0, 0));

    release.rebind();
    release.wait_for_restart();
    release.wait_until_ready(true);
    assert_eq!(release.restarts(), (1, 0));
}

/// Runs alone, as it ends the API server.
pub fn an_api_outage_restarts_nothing(node: &Node) {
    let releases = [(); 2].map(|()| {
        let release = Release::prepare(node);
        release.install(Helm::V4, "--set webhook.create=false", &["restart", "PROBE_GRACE=5s"]);
        release
    });
    let [healthy, frozen] = &releases;
    healthy.wait_until_ready(true);
    frozen.wait_until_ready(true);
    let (sidecars, frozen_port) = (releases.each_ref().map(|release| release.url(8086)), frozen.url(8085));

    node.stop_api_server();
    for sidecar in &sidecars {
        wait_for_finding(node, sidecar, "Unreachable");
    }
    node.fetch(&format!("{frozen_port}/freeze")).unwrap();
    wait_for_finding(node, &sidecars[1], "OperatorDown");
    frozen.outlive_probes(AMPLE);
    assert!(node.fetch(&format!("{}/readyz/operator", sidecars[1])).is_err(), "it was restarted in the outage");

    node.start_api_server();
    frozen.wait_for_restart();
    eventually("readiness", || node.fetch(&format!("{}/readyz", sidecars[0])));
    healthy.wait_until_ready(true);
    assert_eq!((healthy.restarts(), frozen.restarts()), ((0, 0), (1, 0)));
}

#[track_caller]
fn wait_for_finding(node: &Node, sidecar: &str, reason: &str) {
    eventually(reason, || require(node.fetch(&format!("{sidecar}/statusz"))?, |status| status.contains(reason)));
}
