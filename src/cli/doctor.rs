//! `probe doctor`: flags and the printed checklist.

use anyhow::Result;
use serde_json::json;

use super::{
    check::print_fix,
    print::{self, BAD, BOLD, DIM, Format, GOOD, Output, TextOutput, WARN, paint, safe},
};
use crate::{
    doctor::{Diagnosis, Doctor, checklist, checklist::CheckStatus},
    health::finding::ExitStatus,
    k8s::{api::Api, connection::Connection},
    review::once as pass,
    spec::names::{Namespace, Version, object_name},
};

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
    /// Print only the missing permissions, as manifests for `kubectl apply -f -`
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<ExitStatus> {
    let Args { namespace, deployment, operator_version: version, connection, .. } = args;
    crate::operators::flink::profile()?.ensure_knows(version)?;
    let located = connection.locate().await?;
    let api = Api::new(&connection, located.config, pass::REQUESTS_AT_ONCE)?;
    let doctor = Doctor {
        api: &api,
        connection: &connection,
        namespace,
        deployment,
        home: located.home,
        version,
        for_fix: args.fix,
    };
    let diagnosis = Box::pin(doctor.examine()).await?;
    match args.output.format {
        format if args.fix => {
            // The manifests fix permissions only, so the rest must not pass in silence.
            for check in checklist::checks(&diagnosis.sections).filter(|check| check.is_in_the_way()) {
                let word = if check.status == CheckStatus::Failed { "failed" } else { "skipped" };
                print::note(format_args!(
                    "{word}: {}: {}",
                    check.title,
                    check.details.first().map_or("", String::as_str)
                ));
            }
            print_fix(diagnosis.operators.iter().map(|operator| &operator.state), format)?;
        }
        Format::Text => text(&diagnosis).print()?,
        Format::Json => {
            let operators =
                diagnosis.operators.iter().map(|found| json!({"deployment": found.label, "restart": found.restart}));
            print::json(&json!({"sections": diagnosis.sections, "operators": operators.collect::<Vec<_>>()}))?;
        }
    }
    Ok(checklist::outcome(&diagnosis.sections))
}

fn text(diagnosis: &Diagnosis) -> TextOutput {
    let mut page = TextOutput::default();
    for section in &diagnosis.sections {
        page.line(paint(BOLD, safe(&section.title)));
        for check in &section.checks {
            let (style, mark, word) = match check.status {
                CheckStatus::Passed => (GOOD, '√', ""),
                CheckStatus::Warning => (WARN, '‼', "warning: "),
                CheckStatus::Failed => (BAD, '×', "failed: "),
                CheckStatus::Skipped => (DIM, '-', "skipped: "),
            };
            page.line(format_args!("{}{}", paint(style, format_args!("{mark} {word}")), safe(&check.title)));
            page.explanation(&check.details, check.fix.as_deref());
        }
        page.line("");
    }
    page.line(format_args!("Checks: {}.", checklist::tally(&diagnosis.sections)));
    for operator in &diagnosis.operators {
        let (style, verdict) = match &operator.restart {
            Some(restart) => (if restart.safe { GOOD } else { BAD }, print::restart(restart)),
            None => (WARN, "not known to be safe: its permissions were not checked".into()),
        };
        let version = operator.tried.map(|version| format!(" as version {version}")).unwrap_or_default();
        page.line(format_args!("A restart of {}{version} is {}.", operator.label, paint(style, safe(&verdict))));
    }
    page
}
