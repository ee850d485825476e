//! The commands: their flags and their output. They reach an operator through the registry in [`crate::operators`].

mod check;
mod doctor;
mod generate;
mod inject;
mod matrix;
mod namespace_policy;
mod print;
mod serve;
mod spec_args;
mod status;
mod variables;
mod wait;
mod workloads;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::{health::finding::ExitStatus, k8s::connection};

/// A health sidecar for Kubernetes operators: it fails their probes, and says why.
#[derive(Parser)]
#[command(name = "probe", version, max_term_width = 110)]
#[command(after_help = "Examples:
  probe doctor                                     what is wrong with the operator in this cluster?
  probe check-rbac -n team-a --require list:pods   may I do this?
  probe serve --operator-config /opt/flink/conf    the sidecar

Exit codes: 0 all is well, 1 something required is wrong, 2 bad usage or input, 3 could not determine.")]
enum Command {
    /// Run the sidecar: serve /livez, /readyz and /startupz
    Serve(Box<serve::Args>),
    /// Check permissions, kinds and namespaces once
    CheckRbac(check::Args),
    /// Print the least-privilege Roles and bindings for the requirements
    GenRbac(generate::Args),
    /// Add the sidecar to an operator's manifests
    Inject(inject::Args),
    /// Ask a running sidecar what is wrong
    Status(status::Args),
    /// Find an installed operator and say what is wrong with it
    Doctor(doctor::Args),
    /// Judge the health of Flink resources, from a cluster or from files
    Workloads(workloads::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(probe completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Parses the command line, runs the command, and returns its exit code.
pub fn main() -> ExitCode {
    if connection::guard::is_this_process() {
        return connection::guard::run();
    }
    let matches = variables::ignore_empty_and_overridden(Command::command()).get_matches();
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if !matches!(command, Command::Serve(_)) {
        connection::wait_for_logins();
    }
    let outcome = crate::block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::CheckRbac(args) => Box::pin(check::run(args)).await,
            Command::GenRbac(args) => generate::run(args).await,
            Command::Inject(args) => inject::run(args),
            Command::Status(args) => status::run(args).await,
            Command::Doctor(args) => Box::pin(doctor::run(args)).await,
            Command::Workloads(args) => Box::pin(workloads::run(args)).await,
            Command::Completions { shell } => completions(shell),
        }
    });
    let outcome = outcome.unwrap_or_else(|error| {
        print::error(&error);
        ExitStatus::BadInput
    });
    ExitCode::from(outcome as u8)
}

/// Prints the completion script for `shell`.
fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitStatus> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "probe", &mut script);
    let mut output = print::TextOutput::default();
    output.line(String::from_utf8(script)?);
    output.print().map(|()| ExitStatus::Success)
}
