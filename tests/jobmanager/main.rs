//! Calls to a JobManager, by both routes, against mocks and a real API server.
//!
//! The API server proxies to no loopback address, and the direct route takes a pod's files and host names. So the
//! suite runs in network and mount namespaces of its own, from which nothing else can be reached. Where it cannot make
//! those, the tests count as ignored. With `REQUIRE_KUBELET` set, they fail there.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod command;
mod isolation;
mod sidecar;
mod tenant;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

macro_rules! named {
    ($test:path) => {
        (stringify!($test), $test)
    };
}

const TESTS: &[(&str, fn())] = &[
    named!(command::failing_checkpoints_show_by_either_route),
    named!(command::a_job_manager_that_cannot_be_read_is_not_checked),
    named!(command::a_list_calls_no_job_manager_unless_asked),
    named!(command::a_missing_service_or_permission_is_named),
    named!(sidecar::failing_checkpoints_show_and_no_other_answer_degrades_a_job),
    named!(sidecar::it_calls_none_outside_a_cluster_or_when_told_not_to),
];

fn main() -> ExitCode {
    let is_isolated = isolation::enter();
    let ignored = !is_isolated && std::env::var_os("REQUIRE_KUBELET").is_none();
    let trial = |&(name, test): &(&str, fn())| {
        let run = move || {
            assert!(is_isolated, "{}", test_support::isolation::NEEDS);
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(ignored)
    };
    if ignored {
        eprintln!("{}", test_support::isolation::NEEDS);
    }
    let mut arguments = Arguments::from_args();
    // They mostly wait, so they all run at once.
    arguments.test_threads.get_or_insert(TESTS.len());
    libtest_mimic::run(&arguments, TESTS.iter().map(trial).collect()).exit_code()
}
