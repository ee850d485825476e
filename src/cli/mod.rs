//! The commands. This is the only module that ties the generic parts to Flink.

mod check;
mod generate;
mod matrix;
mod needs;
mod print;
mod serve;

use std::process::ExitCode;

use clap::Parser;

use crate::judge::finding::Outcome;

/// A health sidecar for Kubernetes operators: it fails their probes, and says why.
#[derive(Parser)]
#[command(name = "probe", version, max_term_width = 110)]
#[command(
    after_help = "Exit codes: 0 all is well, 1 something required is wrong, 2 bad usage or input, 3 could not determine."
)]
enum Command {
    /// Run the sidecar: serve /livez, /readyz and /startupz
    Serve(serve::Args),
    /// Check permissions, kinds and namespaces once
    CheckRbac(check::Args),
    /// Print the least-privilege Roles and bindings for the requirements
    GenRbac(generate::Args),
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let outcome = crate::block_on(async {
        match command {
            Command::Serve(args) => serve::run(args).await,
            Command::CheckRbac(args) => check::run(args).await,
            Command::GenRbac(args) => generate::run(args).await,
        }
    });
    let outcome = outcome.unwrap_or_else(|error| {
        print::error(&error);
        Outcome::BadInput
    });
    ExitCode::from(outcome as u8)
}
