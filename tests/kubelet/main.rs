//! The real image and the shipped manifests under a real kubelet, with a stand-in for the operator.
//!
//! On a machine that cannot run a node, the tests count as ignored. With `REQUIRE_KUBELET` set, they fail there.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod footprint;
mod install;
mod release;
mod restart;
mod webhook;

use std::process::ExitCode;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};

use libtest_mimic::{Arguments, Trial};
use test_support::node::{self, Node};

type Scenario = (&'static str, fn(&Node));

macro_rules! named {
    ($scenario:path) => {
        (stringify!($scenario), $scenario)
    };
}

/// These mostly wait, so they all run at once, however few cores there are.
const SIDE_BY_SIDE: &[Scenario] = &[
    named!(install::a_lost_binding_makes_the_pod_unready_and_spares_the_webhook),
    named!(install::a_mistyped_namespace_fails_the_rollout_but_lets_the_operator_run),
    named!(install::a_changed_config_map_is_followed),
    named!(install::report_only_leaves_the_pod_ready),
    named!(install::rbac_watch_sees_a_change_between_reviews),
    named!(install::the_patch_that_opens_the_values_survives_an_upgrade),
    named!(webhook::a_lost_binding_does_not_keep_the_webhook_down),
    named!(webhook::nor_does_a_binding_that_is_lost_from_the_start),
    named!(restart::a_frozen_operator_is_restarted),
    named!(restart::an_operator_that_answers_and_reconciles_nothing_is_restarted_once),
    named!(restart::a_slow_start_with_no_startup_probe_is_left_alone),
    named!(restart::a_restart_waits_until_the_operator_would_survive_it),
];

/// It stops the API server, so it runs alone, after those.
const OUTAGE: Scenario = named!(restart::an_api_outage_restarts_nothing);

/// A benchmark, which also runs alone, and only on demand: `cargo test --test kubelet -- --ignored`.
const FOOTPRINT: Scenario = named!(footprint::footprint);

fn main() -> ExitCode {
    let missing = node::missing_requirement().map(|what| format!("the kubelet suite needs {what}"));
    let ignored = missing.is_some() && std::env::var_os("REQUIRE_KUBELET").is_none();
    if let Some(why) = &missing
        && ignored
    {
        eprintln!("{why}");
    }
    // The first test that runs starts the node, and it ends with the last.
    let node = Arc::new(LazyLock::new(|| missing.map_or_else(|| Ok(Node::start()), Err)));
    let runner = |scenario: fn(&Node)| {
        let node = node.clone();
        move || {
            scenario(LazyLock::force(&node).as_ref()?);
            Ok(())
        }
    };

    // Nothing is sent. The channel closes once each side-by-side test has ended, or been left out.
    let (unfinished, all_finished) = mpsc::channel::<()>();
    let mut trials = Vec::new();
    for &(name, scenario) in SIDE_BY_SIDE {
        let (run, unfinished) = (runner(scenario), unfinished.clone());
        let run = move || {
            let _until_the_end = unfinished;
            run()
        };
        trials.push(Trial::test(name, run).with_ignored_flag(ignored));
    }
    drop(unfinished);

    let all_finished = Arc::new(Mutex::new(all_finished));
    for ((name, scenario), ignored) in [(OUTAGE, ignored), (FOOTPRINT, true)] {
        let (run, all_finished) = (runner(scenario), all_finished.clone());
        let run_alone = move || {
            let turn = all_finished.lock().unwrap_or_else(PoisonError::into_inner);
            turn.recv().unwrap_err();
            run()
        };
        trials.push(Trial::test(name, run_alone).with_ignored_flag(ignored));
    }

    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(trials.len());
    libtest_mimic::run(&arguments, trials).exit_code()
}
