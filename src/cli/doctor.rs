//! `probe doctor`: flags and the printed checklist.

use anyhow::Result;
use serde_json::json;

use super::{
    check::print_fix,
    print::{self, BAD, BOLD, DIM, Format, GOOD, Output, TextOutput, WARN, paint, safe},
};
use crate::{
    doctor::{Doctor, DoctorReport, checklist, checklist::CheckStatus},
    health::finding::ExitStatus,
    k8s::{api::Api, connection::Connection},
    operators, review,
    spec::names::{Namespace, Version, object_name},
};

const WRITES_REFUSED: &str =
    " A restart takes its webhook down, so writes to its resources are refused for about half a minute.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe doctor
  probe doctor -n flink-system --operator-version 1.15
  probe doctor -n flink-system --fix | kubectl apply -f -")]
pub struct Args {
    /// The operator's namespace [default: look everywhere]
    #[arg(short, long, visible_alias = "operator-namespace", env = "PROBE_OPERATOR_NAMESPACE", value_name = "NS")]
    namespace: Option<Namespace>,
    /// The operator's Deployment, where one namespace has several
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    deployment: Option<String>,
    /// Check for this version in place of the installed one, as before an upgrade
    #[arg(long, env = "PROBE_OPERATOR_VERSION", value_name = "VERSION")]
    operator_version: Option<Version>,
    /// Print only the permissions that the operator lacks, as manifests for `kubectl apply -f -`
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// Checks the installed operators, and prints the checklist or the missing grants.
pub async fn run(args: Args) -> Result<ExitStatus> {
    let Args { namespace, deployment, operator_version: version, connection, .. } = args;
    ensure_supported(version)?;
    let located = connection.locate().await?;
    let api = Api::new(&connection, located.config, review::once::REQUESTS_AT_ONCE)?;
    let doctor = Doctor {
        api: &api,
        connection: &connection,
        namespace,
        deployment,
        context_namespace: located.current_namespace,
        version,
        for_fix: args.fix,
    };
    let report = Box::pin(doctor.run()).await?;
    match args.output.format {
        format if args.fix => {
            // The manifests fix permissions only, so the rest must not pass in silence.
            for check in checklist::checks(&report.sections).filter(|check| check.prevents_success()) {
                let word = if check.status == CheckStatus::Failed { "failed" } else { "skipped" };
                print::note(format_args!(
                    "{word}: {}: {}",
                    check.title,
                    check.details.first().map_or("", String::as_str)
                ));
            }
            if checklist::exit_status(&report.sections) == ExitStatus::Failure {
                print::note("--fix grants only to the operator's own account; run without it to see the other fixes");
            }
            print_fix(report.operators.iter().map(|operator| &operator.state), &report.job_grants, format)?;
        }
        Format::Text => text(&report).print()?,
        Format::Json => {
            let operators = report.operators.iter().map(|operator| {
                json!({
                    "deployment": operator.deployment,
                    "restart": operator.restart,
                    "restartRefusesWrites": operator.restart_refuses_writes,
                })
            });
            print::json(&json!({"sections": report.sections, "operators": operators.collect::<Vec<_>>()}))?;
        }
    }
    Ok(checklist::exit_status(&report.sections))
}

/// Refuses a version that is too old for every built-in operator, before the cluster is asked.
fn ensure_supported(version: Option<Version>) -> Result<()> {
    let mut result = Ok(());
    for operator in operators::ALL {
        result = operator.profile()?.ensure_knows(version);
        if result.is_ok() {
            break;
        }
    }
    result
}

/// The checklist for a person, and then whether each operator is safe to restart.
fn text(report: &DoctorReport) -> TextOutput {
    let mut output = TextOutput::default();
    for section in &report.sections {
        output.line(paint(BOLD, safe(&section.title)));
        for check in &section.checks {
            let (style, symbol, word) = match check.status {
                CheckStatus::Passed => (GOOD, '√', ""),
                CheckStatus::Warning => (WARN, '‼', "warning: "),
                CheckStatus::Failed => (BAD, '×', "failed: "),
                CheckStatus::Skipped => (DIM, '-', "skipped: "),
            };
            output.line(format_args!("{}{}", paint(style, format_args!("{symbol} {word}")), safe(&check.title)));
            output.explanation(&check.details, check.fix.as_deref());
        }
        output.line("");
    }
    output.line(format_args!("Checks: {}.", checklist::tally(&report.sections)));
    for operator in &report.operators {
        let (style, verdict) = match &operator.restart {
            Some(restart) => (if restart.safe { GOOD } else { BAD }, print::restart(restart)),
            None => (WARN, "not known to be safe: its permissions were not checked".into()),
        };
        let version = operator.checked_as.map(|version| format!(" as version {version}")).unwrap_or_default();
        let verdict = paint(style, safe(&verdict));
        let cost = if operator.restart_refuses_writes { WRITES_REFUSED } else { "" };
        output.line(format_args!("A restart of {}{version} is {verdict}.{cost}", operator.deployment));
    }
    output
}
