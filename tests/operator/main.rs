//! The sidecar beside an operator. Each scenario runs as `stand_in::NAME` against a script, and as `real::NAME`
//! against the Flink operator's jars. `docs/operator-faults.md` has the command and the tables that it prints.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod audited_cluster;
mod config_keys;
mod faults;
mod healthy;
mod install;
mod jvm;
mod least_privilege;
mod objects;
mod other_operator;
mod pod;
mod restarts;
mod script;
mod tested_operator;
mod unreadable_objects;

use libtest_mimic::{Arguments, Trial};
use test_support::scenarios;

use tested_operator::TestedOperator;

type Scenario = (&'static str, fn(&TestedOperator));

/// These run against both operators.
const SCENARIOS: &[Scenario] = scenarios! {
    least_privilege:
        generated_rbac_is_enough,
        generated_rbac_is_enough_with_leader_election;
    faults:
        binding_deleted_and_restored,
        mistyped_namespace,
        finalizer_verb_lost,
        other_verbs_lost,
        lease_patch_not_granted,
        lease_that_nobody_can_take,
        crd_deleted,
        partial_start,
        list_without_watch,
        connections_cut;
    restarts:
        no_binding_at_start,
        unbound_namespace_added,
        frozen,
        an_ordinary_start_is_no_fault,
        a_bad_value_in_the_config,
        a_stall_causes_one_restart;
    healthy:
        quiet_objects_raise_nothing,
        a_standby_and_a_leader_change_raise_nothing;
};

/// These need an operator with blue/green deployments: 1.14 or later.
const WITH_BLUE_GREEN: &[Scenario] = scenarios! {
    restarts:
        no_blue_green_crd_at_start,
        a_sidecar_that_did_not_see_the_start,
        an_object_that_the_operator_cannot_read;
};

/// These need an operator without them.
const WITHOUT_BLUE_GREEN: &[Scenario] = scenarios! {
    restarts: frozen_on_a_stock_install_without_blue_green;
};

/// These test the sidecar's own logic, so the script is enough.
const STAND_IN_ONLY: &[Scenario] = scenarios! {
    restarts: what_every_version_needs_is_named_before_what_only_newer_ones_do;
    other_operator: a_profile_alone_catches_another_operator_stalled_leaderless_and_down;
};

/// These compare us with the operator's own parsers.
const REAL_ONLY: &[Scenario] = scenarios! {
    config_keys: the_operator_and_we_agree_on_every_config_key;
    unreadable_objects: the_operator_and_we_agree_on_which_objects_are_unreadable;
};

fn main() -> std::process::ExitCode {
    let (stand_in, real) = (TestedOperator::stand_in(), TestedOperator::real());
    let older_stand_in = TestedOperator { version: "1.12.1".into(), ..stand_in.clone() };
    let groups = [
        ("stand_in", SCENARIOS, Some(stand_in.clone())),
        ("stand_in", WITH_BLUE_GREEN, Some(stand_in.clone())),
        ("stand_in", WITHOUT_BLUE_GREEN, Some(older_stand_in)),
        ("stand_in", STAND_IN_ONLY, Some(stand_in)),
        ("real", SCENARIOS, real.clone()),
        ("real", WITH_BLUE_GREEN, real.clone().filter(|real| real.is_since(14))),
        ("real", WITHOUT_BLUE_GREEN, real.clone().filter(|real| !real.is_since(14))),
        ("real", REAL_ONLY, real),
    ];
    let mut trials = Vec::new();
    for (prefix, scenarios, tested) in groups {
        trials.extend(scenarios.iter().map(|scenario| trial(prefix, *scenario, tested.clone())));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// A scenario with no operator to run against counts as ignored.
fn trial(prefix: &str, (name, scenario): Scenario, tested: Option<TestedOperator>) -> Trial {
    let ignored = tested.is_none();
    let run = move || {
        scenario(&tested.ok_or("it needs FLINK_OPERATOR_CLASSPATH, with the jars of a version that it applies to")?);
        Ok(())
    };
    Trial::test(format!("{prefix}::{name}"), run).with_ignored_flag(ignored)
}
