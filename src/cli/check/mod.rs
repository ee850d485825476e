//! `probe check-rbac`: reviews every permission once, and prints a report.

mod fix;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

pub use self::fix::print_fix;
use super::{
    matrix,
    print::{self, BAD, BOLD, Format, GOOD, Output, TextOutput, WARN, paint, safe},
    spec_args::{SpecArgs, policy_of},
    wait::Wait,
};
use crate::{
    doctor::JobGrants,
    health::{
        self,
        finding::{ExitStatus, Finding, Reason},
        report::{Report, Rollup},
        restart::RestartSafety,
    },
    input::duration,
    k8s::{api::Api, connection::Connection},
    review,
    spec::{probe_spec::ProbeSpec, profile::Level, rules::Permission, settings::ParsedConfig},
    state::{
        State,
        access::{AccessDecision, ReviewMode},
    },
    text::{counted, truncated_list},
};

/// A run shorter than this shows no progress bar.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe check-rbac -n team-a,team-b --as system:serviceaccount:flink-system:flink-operator
  probe check-rbac --profile flink-job --as system:serviceaccount:team-a:flink
  probe check-rbac --profile strimzi -n kafka --as system:serviceaccount:kafka:strimzi-cluster-operator
  probe check-rbac -n default --require get,list:pods --require update:deploy/scale
  helm get manifest my-operator | probe check-rbac --rbac - --as system:serviceaccount:ops:my-operator")]
pub struct Args {
    #[command(flatten)]
    output: Output,
    /// Try again until all is well, for at most this long
    #[arg(long, env = "PROBE_WAIT", value_name = "DURATION", value_parser = duration)]
    wait: Option<Duration>,
    /// Ask every question by access review, and take nothing from rules reviews
    #[arg(long, env = "PROBE_EXHAUSTIVE", value_parser = BoolishValueParser::new())]
    exhaustive: bool,
    /// Print only what is missing, as manifests for `kubectl apply -f -`
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    spec: SpecArgs,
    #[command(flatten)]
    connection: Connection,
}

/// Reviews the permissions, again and again with `--wait`, and prints the last result.
pub async fn run(args: Args) -> Result<ExitStatus> {
    let mut wait = Wait::up_to(args.wait);
    let mut probe_spec = args.spec.probe_spec(args.connection.as_user.as_deref())?;
    if let Some(caveat) = probe_spec.version_caveat() {
        print::note(caveat);
    }
    let located = args.connection.locate().await?;
    probe_spec.current_namespace = located.current_namespace;
    let api = Api::new(&args.connection, located.config, review::once::REQUESTS_AT_ONCE)?;
    let mode = if args.exhaustive { ReviewMode::Exhaustive } else { ReviewMode::IfComplete };

    let (state, report) = loop {
        let mut state = review_with_progress(&api, &probe_spec, args.spec.first_config(&probe_spec)?, mode).await?;
        look_up_namespaces_as_caller(&args.connection, &mut state).await?;
        // Only the JSON says whether a restart is safe, and that takes a list of each kind in each namespace.
        if args.output.format == Format::Json && !args.fix {
            review::once::check_objects(&api, &mut state, &args.spec.operator().object_checks()).await;
        }
        let (report, _) = health::assess(&state, Instant::now());

        let Some(headline) = report.errors().next().map(Finding::headline) else { break (state, report) };
        if wait.is_over() {
            break (state, report);
        }
        wait.pause(format!("waiting: {headline}")).await;
    };
    if let Some(user) = &args.connection.as_user {
        state.ensure_identity(user)?;
    }
    if args.spec.job_profile().is_some()
        && let Some(identity) = state.identity.as_ref().filter(|identity| identity.account().is_none())
    {
        print::note(format_args!(
            "this checks {}, which no job runs as: add --as system:serviceaccount:NAMESPACE:NAME",
            identity.user
        ));
    }
    for role in state.access.plan.iter().flat_map(|plan| &plan.undefined_roles) {
        print::note(format_args!("not checked: the manifests bind {role} but do not hold its rules"));
    }
    match args.output.format {
        format if args.fix => {
            for finding in
                report.errors().filter(|finding| !matches!(finding.reason, Reason::Denied | Reason::RuleSplit))
            {
                print::note(format_args!("no grant fixes this: {}; {}", finding.headline(), finding.fix));
            }
            // A misread config can mean every namespace, which is not what anyone wants granted.
            let grantable = state.config.errors.is_empty().then_some(&state);
            print_fix(grantable.into_iter(), &JobGrants::new(), format)?;
        }
        Format::Text => text(&state, &report).print()?,
        Format::Json => json(&state, &report)?,
    }
    Ok(ExitStatus::of(&report.findings))
}

/// Reviews every permission once, with a progress bar if that takes a while.
async fn review_with_progress(
    api: &Api,
    probe_spec: &ProbeSpec,
    parsed: ParsedConfig,
    mode: ReviewMode,
) -> Result<State> {
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} namespaces")?);
    let progress = |finished, targets| {
        if bar.is_hidden() && bar.elapsed() > PROGRESS_BAR_DELAY {
            bar.set_length(targets as u64);
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(finished);
    };
    let state = review::once::review_all(api, probe_spec, policy_of(probe_spec), parsed, mode, &progress).await;
    bar.finish_and_clear();
    state
}

/// With `--as`, asks as the caller about the namespaces where something is denied. An account that has lost its
/// RoleBinding cannot tell that the namespace is being deleted.
async fn look_up_namespaces_as_caller(connection: &Connection, state: &mut State) -> Result<()> {
    let namespaces = state.access.namespaces_to_grant_in();
    if connection.as_user.is_some() && !namespaces.is_empty() {
        let caller = Connection { as_user: None, as_group: Vec::new(), ..connection.clone() };
        let api = Api::new(&caller, caller.locate().await?.config, review::once::REQUESTS_AT_ONCE)?;
        review::once::look_up_namespaces(&api, state, namespaces).await;
    }
    Ok(())
}

/// The report for a person: the identity, the matrix, the findings and a summary line.
fn text(state: &State, report: &Report) -> TextOutput {
    let mut output = TextOutput::default();
    let identity = state.identity.as_ref().map_or("unknown".into(), |identity| safe(&identity.user));
    output.line(format_args!("Identity: {}", paint(BOLD, identity)));
    matrix::draw(&mut output, &state.access);
    for finding in &report.findings {
        output.line("");
        output.finding(finding);
    }
    output.line("");
    let unconfirmed = state.access.targets.iter().filter_map(|(target, namespace_access)| {
        target
            .namespace()
            .filter(|namespace| namespace_access.existence_is_unknown() && !report.unhealthy.contains(namespace))
    });
    let unconfirmed = truncated_list(unconfirmed, 5);
    if !unconfirmed.is_empty() {
        output.line(format_args!(
            "Not checked: that {unconfirmed} exists. It takes `get` on the namespace, or `create` in it."
        ));
    }
    let (style, verdict) = match ExitStatus::of(&report.findings) {
        ExitStatus::Undetermined => (WARN, "Could not determine".into()),
        outcome => (if outcome == ExitStatus::Success { GOOD } else { BAD }, format!("{:?}", report.rollup)),
    };
    let checks = state
        .access
        .targets
        .values()
        .filter(|namespace_access| namespace_access.reviewed_at.is_some())
        .map(|namespace_access| namespace_access.answers.len());
    let extent = state.access.plan.as_ref().map(|plan| format!(" in {}", plan.describe_scope())).unwrap_or_default();
    let checks = counted(checks.sum(), "check");
    let tally = print::tally(&report.findings);
    output.line(format_args!("{}: {checks}{extent}; {tally}", paint(style, verdict)));
    output
}

/// Prints the report as JSON, with the result of every review.
fn json(state: &State, report: &Report) -> Result<()> {
    #[derive(Serialize)]
    struct PermissionResult<'a> {
        namespace: &'a str,
        #[serde(flatten)]
        permission: &'a Permission,
        required: bool,
        verdict: AccessDecision,
    }
    #[derive(Serialize)]
    struct Document<'a> {
        identity: Option<&'a str>,
        rollup: Rollup,
        restart: &'a RestartSafety,
        findings: &'a [Finding],
        results: Vec<PermissionResult<'a>>,
    }
    let features = state.access.features();
    let results = state.access.targets.iter().flat_map(|(target, namespace_access)| {
        let checks = namespace_access
            .check_set
            .checks
            .iter()
            .zip(&namespace_access.answers)
            .zip(features.levels(namespace_access));
        checks.map(|((permission, answer), level)| PermissionResult {
            namespace: target.as_str(),
            permission,
            required: level == Level::Required,
            verdict: answer.decision,
        })
    });
    let identity = state.identity.as_ref().map(|identity| identity.user.as_str());
    print::json(&Document {
        identity,
        rollup: report.rollup,
        restart: &report.restart,
        findings: &report.findings,
        results: results.collect(),
    })
}
