//! The sidecar and `doctor` beside the real operator, its webhook and real Flink jobs, under a real kubelet.
//!
//! Each scenario has a cluster of its own. `docs/operator-faults.md` has the command and the tables that it prints.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod advice;
mod blocked_starts;
mod certificate;
mod doctor;
mod healthy_jobs;
mod hidden_faults;
mod install;
mod job;
mod job_faults;
mod least_privilege;
mod rbac;
mod repairs;
mod sidecar;
mod supplied;
mod table;
mod unready_pod;
mod verdicts;
mod webhook;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

use supplied::Supplied;

type Scenario = (&'static str, fn(&Supplied));

macro_rules! scenarios {
    ($($module:ident: $($name:ident),+;)+) => {
        &[$($((concat!(stringify!($module), "::", stringify!($name)), $module::$name)),+),+]
    };
}

const SCENARIOS: &[Scenario] = scenarios! {
    least_privilege:
        savepoint_upgrade,
        last_state_upgrade,
        session_job;
    job_faults:
        no_fault_of_a_job_fails_the_pod;
    blocked_starts:
        each_gets_its_verdict;
    hidden_faults:
        each_gets_its_verdict;
    healthy_jobs:
        no_start_or_upgrade_is_degraded;
    advice:
        each_step_works;
    webhook:
        frozen,
        dead,
        wrong_ca,
        expired_certificate,
        ordinary_restarts_raise_nothing;
    unready_pod:
        the_webhook_comes_back,
        open_connections_do_not_hide_the_harm,
        a_pod_that_starts_unbound_needs_the_patch;
    doctor:
        job_account_without_its_role,
        operator_scaled_to_zero,
        crds_older_than_the_operator,
        settings_that_are_never_mounted,
        ha_job_without_list_configmaps,
        node_port_job_without_list_nodes;
    repairs:
        namespace_deleted_with_a_job_in_it,
        snapshots_granted_late;
};

/// A scenario runs a control plane and up to fourteen JVMs.
const SIDE_BY_SIDE: usize = 2;

fn main() -> ExitCode {
    let supplied = Supplied::from_environment();
    if let Err(missing) = &supplied {
        eprintln!("the real-job suite needs {missing}");
    }
    let trial = |&(name, scenario): &Scenario| {
        let (supplied, ignored) = (supplied.clone(), supplied.is_err());
        let run = move || {
            scenario(&supplied.map_err(|missing| format!("it needs {missing}"))?);
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(ignored)
    };
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(SIDE_BY_SIDE);
    let conclusion = libtest_mimic::run(&arguments, SCENARIOS.iter().map(trial).collect());
    table::print_all();
    conclusion.exit_code()
}
