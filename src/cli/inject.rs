//! `probe inject`: its arguments, and the check of the sidecar's settings by the commands' own parsers.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches};

use super::{Command, print, serve};
use crate::{
    health::finding::ExitStatus,
    inject::{Injection, Variable, inject},
    input::{MANIFEST_LIMIT, Source},
    text::one_line,
};

#[derive(clap::Args)]
#[command(override_usage = "probe inject IMAGE [OPTION]... [VARIABLE=VALUE]... < MANIFESTS")]
#[command(after_help = "Each OPTION is one of:
  report-only  findings leave the pod Ready
  restart      the operator's liveness probe goes through the sidecar
  rbac-watch   let the operator's account watch RBAC objects, so that a change is seen at once
  publish      write verdicts into annotations, for Argo CD, Flux and Karmada

Examples:
  helm template operator $CHART | probe inject $IMAGE | kubectl apply -f -
  probe inject $IMAGE restart PROBE_GRACE=2m < operator.yaml > with-sidecar.yaml")]
pub struct Args {
    /// The sidecar's image, with its registry or tag
    image: Option<String>,
    /// Options, and variables for the sidecar: `probe serve --help` names those
    #[arg(value_name = "OPTION|VARIABLE=VALUE")]
    arguments: Vec<String>,
}

pub fn run(args: Args) -> Result<ExitStatus> {
    let injection = args.into_injection()?;
    ensure!(!std::io::IsTerminal::is_terminal(&std::io::stdin()), "give the operator's manifests on standard input");
    let source = Source::read(Path::new("-"), MANIFEST_LIMIT)?;
    let (manifests, notes) = inject(&source, &injection, &check_settings)?;
    notes.iter().for_each(print::note);
    print::verbatim(&manifests).map(|()| ExitStatus::Success)
}

impl Args {
    fn into_injection(self) -> Result<Injection> {
        let image = self.image.unwrap_or_default();
        ensure!(!image.contains('='), "the image comes first, not {image:?}");
        ensure!(
            image.contains(['/', ':']) && !image.contains(char::is_whitespace),
            "the first argument must be the image, with its registry or tag, not {image:?}"
        );
        let mut injection = Injection { image, ..Injection::default() };
        for argument in self.arguments {
            match (argument.as_str(), argument.split_once('=')) {
                ("restart", _) => injection.restart = true,
                ("report-only", _) => injection.report_only = true,
                ("rbac-watch", _) => injection.rbac_watch = true,
                ("publish", _) => injection.variables.push(("PROBE_PUBLISH".into(), "true".into())),
                (_, Some((name, value))) if is_variable_name(name) => {
                    injection.variables.push((name.into(), value.into()));
                }
                _ => bail!(
                    "{argument:?} is neither an option (report-only, restart, rbac-watch, publish) nor VARIABLE=VALUE"
                ),
            }
        }
        Ok(injection)
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_uppercase()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Refuses the settings that would stop the sidecar or its probes, and returns its port.
fn check_settings(settings: &[Variable]) -> Result<u16> {
    let probe = Command::command();
    // An empty variable counts as unset.
    let ours: Vec<_> =
        settings.iter().filter(|(name, value)| name.starts_with("PROBE_") && !value.is_empty()).collect();
    let mut of_serve = Vec::new();
    for setting @ (name, value) in ours {
        // `serve` is the first command. The others run in the sidecar too, for its probes and under `kubectl exec`.
        let reads_it = |command: &&clap::Command| {
            command.get_arguments().any(|arg| arg.get_env().is_some_and(|env| env == &**name))
        };
        let command = probe.get_subcommands().find(reads_it);
        let command = command.with_context(|| format!("{name} is no setting; `probe serve --help` lists them"))?;
        parse(command, &[setting]).with_context(|| format!("{name}={}", one_line(value, 100)))?;
        of_serve.extend((command.get_name() == "serve").then_some(setting));
    }
    let serve = probe.find_subcommand("serve").context("there is no serve command")?;
    let (address, port) = serve::Args::from_arg_matches(&parse(serve, &of_serve)?)?.check()?;
    ensure!(
        address.is_none_or(|address| address.ip().is_unspecified()) && port != 0,
        "PROBE_LISTEN must be a fixed port on every address, such as 9000, or the kubelet cannot reach the sidecar"
    );
    Ok(port)
}

/// Parses variables as the flags that they stand for. Our own environment is left out, since the sidecar has another.
fn parse(command: &clap::Command, settings: &[&Variable]) -> Result<ArgMatches> {
    let mut flags = vec![command.get_name().to_owned()];
    let command = command.clone().mut_args(|arg| {
        let setting = settings.iter().find(|(name, _)| arg.get_env().is_some_and(|env| env == &**name));
        flags.extend(setting.zip(arg.get_long()).map(|((_, value), flag)| format!("--{flag}={value}")));
        // A switch takes a value only from its variable.
        let is_switch = setting.is_some() && matches!(arg.get_action(), ArgAction::SetTrue);
        if is_switch { arg.action(ArgAction::Set).num_args(1) } else { arg }.env(None)
    });
    command.try_get_matches_from(flags).map_err(|error| {
        // clap names the flag, and adds a usage line that does not apply here.
        let rendered = error.to_string();
        let message = rendered.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        anyhow!(std::error::Error::source(&error).map_or_else(|| one_line(message, 300), ToString::to_string))
    })
}
