//! Decides which `PROBE_*` variables are read.

use clap::{Arg, ArgMatches, Command, parser::ValueSource};

/// Conflicts that a command checks itself. clap cannot, since it would count `PROBE_ALL_NAMESPACES=false` as given.
const UNDECLARED_CONFLICTS: [[&str; 2]; 1] = [["namespace", "all_namespaces"]];

/// Stops `probe` from reading the variables that are empty, or that conflict with a flag on the command line.
///
/// By itself, clap takes an empty variable for a value, and reports a conflict between a variable and a flag.
pub fn ignore_empty_and_overridden(probe: Command) -> Command {
    // With errors ignored, only a request for help or the version fails, and help should list every variable.
    let Ok(matches) = probe.clone().ignore_errors(true).try_get_matches() else { return probe };
    let Some((name, matches)) = matches.subcommand() else { return probe };
    probe.mut_subcommand(name, |command| {
        let unwanted = command.get_arguments().filter(|arg| is_empty(arg) || is_overridden(arg, &command, matches));
        let unwanted: Vec<_> = unwanted.map(|arg| arg.get_id().clone()).collect();
        command.mut_args(|arg| if unwanted.contains(arg.get_id()) { arg.env(None) } else { arg })
    })
}

/// Whether the variable of `arg` is set to the empty string.
fn is_empty(arg: &Arg) -> bool {
    arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty())
}

/// Whether a flag on the command line conflicts with `arg`.
fn is_overridden(arg: &Arg, command: &Command, matches: &ArgMatches) -> bool {
    let excludes = |one: &Arg, other: &Arg| {
        command.get_arg_conflicts_with(one).contains(&other)
            || UNDECLARED_CONFLICTS.contains(&[one.get_id().as_str(), other.get_id().as_str()])
    };
    command
        .get_arguments()
        .filter(|flag| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine))
        .any(|flag| excludes(flag, arg) || excludes(arg, flag))
}
