//! The recipes under `deploy/gitops`, judged by the libraries and the controllers of Argo CD, Flux and Karmada.
//!
//! Those take a quarter of an hour to build, so the suite runs only with `--ignored`. Their controllers listen on every
//! address, so it runs in a network of its own.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod argocd;
mod flux;
mod go;
mod karmada;
mod samples;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use test_support::isolation;

type Test = (&'static str, fn());

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    if (arguments.ignored || arguments.include_ignored) && !arguments.list {
        let install = || {
            go::build();
            argocd::install_tools();
            flux::install_tools();
        };
        assert!(isolation::enter(install, ""), "{}", isolation::NEEDS);
    }
    let trial = |&(name, test): &Test| {
        let run = move || {
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(true)
    };
    // They mostly wait.
    arguments.test_threads.get_or_insert(4);
    let tests = [argocd::TESTS, flux::TESTS, karmada::TESTS].into_iter().flatten();
    libtest_mimic::run(&arguments, tests.map(trial).collect()).exit_code()
}
