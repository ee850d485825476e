//! The sidecar beside Strimzi's real cluster operator. `docs/strimzi-faults.md` has the command and the tables that
//! it prints.
//!
//! The operator always listens on port 8080 of every address. So each scenario runs in a copy of this program, with
//! a network namespace and a control plane of its own.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod faults;
mod healthy;
mod install;
mod least_privilege;
mod objects;
mod pod;
mod restarts;
mod supplied;

use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use test_support::{isolation, scenarios};

use supplied::Supplied;

type Scenario = (&'static str, fn(&Supplied));

/// The longest come first.
const SCENARIOS: &[Scenario] = scenarios! {
    restarts: killed;
    faults: connections_cut;
    healthy:
        a_standby_and_a_leader_change_raise_nothing,
        quiet_objects_raise_nothing,
        an_api_server_restart_raises_nothing,
        stock_install_in_its_own_namespace,
        stock_install_in_several_namespaces,
        stock_install_in_every_namespace;
    least_privilege: generated_rbac_is_enough;
    faults:
        watched_binding_deleted,
        namespaced_binding_deleted,
        pod_sets_cannot_be_listed,
        lease_binding_deleted,
        lease_that_nobody_can_take,
        crd_deleted,
        mistyped_namespace;
    restarts:
        a_bad_value_in_the_environment,
        no_binding_at_start,
        frozen,
        crash_loop;
};

/// Tells a copy of this program which scenario it is to run.
const SCENARIO_VARIABLE: &str = "TEST_STRIMZI_SCENARIO";
/// Scenarios mostly wait, and each takes about 700 MiB.
const SIDE_BY_SIDE: usize = 6;

fn main() -> ExitCode {
    let supplied = Supplied::from_environment();
    if let Ok(wanted) = std::env::var(SCENARIO_VARIABLE) {
        assert!(isolation::enter(|| (), ""), "{}", isolation::NEEDS);
        let (_, scenario) = SCENARIOS.iter().find(|(name, _)| *name == wanted).unwrap();
        scenario(&supplied.expect("it needs STRIMZI_CLASSPATH and STRIMZI_INSTALL"));
        return ExitCode::SUCCESS;
    }
    let trial =
        |&(name, _): &Scenario| Trial::test(name, move || run_in_a_copy(name)).with_ignored_flag(supplied.is_none());
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(SIDE_BY_SIDE);
    libtest_mimic::run(&arguments, SCENARIOS.iter().map(trial).collect()).exit_code()
}

/// Prints the scenario's rows, and fails with its error output.
fn run_in_a_copy(scenario: &str) -> Result<(), Failed> {
    let output = Command::new(std::env::current_exe()?).env(SCENARIO_VARIABLE, scenario).output()?;
    print!("\n{}", String::from_utf8_lossy(&output.stdout));
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
