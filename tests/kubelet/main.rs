//! The real image and the shipped manifests under a real kubelet, with a stand-in for the operator.
//!
//! Without root it is skipped, unless `REQUIRE_KUBELET` is set. `SCENARIO=frozen` runs the scenarios with that word.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../deploy/helm.rs"]
mod helm;
#[path = "../support/mod.rs"]
mod support;

mod footprint;
mod install;
mod node;
mod release;
mod restart;

use std::thread;

use node::Node;

macro_rules! named {
    ($($scenario:path),* $(,)?) => { [$((stringify!($scenario), $scenario as fn(&Node))),*] };
}

/// One test, because scenarios mostly wait: all run side by side, however few cores there are.
#[test]
fn scenarios() {
    let side_by_side = named![
        install::a_lost_binding_makes_the_pod_unready_and_spares_the_webhook,
        install::a_mistyped_namespace_fails_the_rollout_but_lets_the_operator_run,
        install::a_changed_config_map_is_followed,
        install::report_only_leaves_the_pod_ready,
        install::rbac_watch_sees_a_change_between_reviews,
        install::the_patch_that_opens_the_values_survives_an_upgrade,
        restart::a_frozen_operator_is_restarted,
        restart::an_operator_that_answers_and_reconciles_nothing_is_restarted_once,
        restart::a_restart_waits_until_the_operator_would_survive_it,
    ];
    let alone = "restart::an_api_outage_restarts_nothing";
    let word = std::env::var("SCENARIO").unwrap_or_default();
    let chosen: Vec<_> = side_by_side.into_iter().filter(|(name, _)| name.contains(&word)).collect();
    assert!(!chosen.is_empty() || alone.contains(&word), "no scenario has {word:?} in its name");

    let Some((node, api_server)) = Node::start() else { return };
    thread::scope(|scope| {
        for (name, scenario) in chosen {
            let node = &node;
            let run = move || {
                scenario(node);
                println!("{name} ... ok");
            };
            thread::Builder::new().name(name.into()).spawn_scoped(scope, run).unwrap();
        }
    });
    if alone.contains(&word) {
        restart::an_api_outage_restarts_nothing(&node, api_server);
        println!("{alone} ... ok");
    }
}
