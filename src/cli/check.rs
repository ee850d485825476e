//! `probe check-rbac`: one pass, then a report.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::{
    generate::{Syntax, print_manifests},
    matrix,
    needs::{Needs, policy_of},
    print::{self, BAD, BOLD, Format, GOOD, Output, Page, WARN, paint, safe},
};
use crate::{
    cluster::{api::Api, connection::Connection, survey::Survey},
    input::duration,
    judge::{
        Facts,
        config::Config,
        finding::{Finding, Outcome, Reason},
        ledger::{Presence, Trust, Verdict},
        report::{Judge, Report, Rollup},
        restart::Restart,
        trouble::Failing,
    },
    requirements::{
        grants::{self, Purpose},
        intent::Intent,
        profile::Level,
        rules::Permission,
        settings::Reading,
    },
    text::{counted, some_of},
};

pub const REQUESTS_AT_ONCE: usize = 16;
const WAIT_PERIOD: Duration = Duration::from_secs(1);
/// A run shorter than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  probe check-rbac -n team-a,team-b --as system:serviceaccount:flink-system:flink-operator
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
    needs: Needs,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> Result<Outcome> {
    let deadline = Instant::now() + args.wait.unwrap_or_default();
    let mut intent = args.needs.intent(args.connection.as_user.as_deref())?;
    let located = args.connection.locate().await?;
    intent.home = located.home;
    let api = Api::new(&args.connection, located.config, REQUESTS_AT_ONCE)?;
    let trust = if args.exhaustive { Trust::Nothing } else { Trust::IfComplete };

    let mut waiting_for = None;
    let (facts, report) = loop {
        let mut facts = pass(&api, &intent, args.needs.first_reading(&intent)?, trust).await?;
        let report = Judge::new(policy_of(&intent)).assess(&mut facts, Instant::now());
        let left = deadline.saturating_duration_since(Instant::now());
        let Some(headline) = report.errors().next().map(Finding::headline).filter(|_| !left.is_zero()) else {
            break (facts, report);
        };
        if waiting_for.replace(headline.clone()).as_ref() != Some(&headline) {
            print::note(format_args!("waiting: {headline}"));
        }
        tokio::time::sleep(WAIT_PERIOD.min(left)).await;
    };
    if let Some((asked, told)) = args.connection.as_user.as_ref().zip(facts.identity.as_ref()) {
        ensure!(
            *asked == told.user,
            "asked as {asked}, but the server sees {}: something drops impersonation",
            told.user
        );
    }
    for role in facts.ledger.plan.iter().flat_map(|plan| &plan.unseen_roles) {
        print::note(format_args!("not checked: the manifests bind {role} but do not hold its rules"));
    }
    match args.output.format {
        format if args.fix => fix(&facts, &report, format)?,
        Format::Text => text(&facts, &report).print()?,
        Format::Json => json(&facts, &report)?,
    }
    Ok(Outcome::of(&report.findings))
}

/// One full pass. Trouble with the cluster becomes a fact; only bad input is an error.
pub async fn pass(api: &Api, intent: &Intent, mut reading: Reading, trust: Trust) -> Result<Facts> {
    // One pass does not sample the operator's port, and must not wait for it.
    reading.settings.health_url = None;
    let facts = RefCell::new(Facts { config: Config::new(reading), ..Facts::default() });
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} namespaces")?);
    let progress = |finished| {
        if bar.is_hidden() && bar.elapsed() > PATIENCE {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(finished);
    };
    let survey = Survey::new(api, &facts, trust, &progress);
    let mut result = survey.begin().await;
    if result.is_ok() {
        survey.plan(intent)?;
        bar.set_length(facts.borrow().ledger.places.len() as u64);
        result = survey.catch_up().await;
    }
    if result.is_ok() && facts.borrow().ledger.lacks_a_required_kind() {
        result = survey.confirm_discovery().await;
        survey.plan(intent)?;
    }
    while result.is_ok() && !facts.borrow().ledger.is_current() {
        result = survey.catch_up().await;
    }
    bar.finish_and_clear();
    drop(survey);
    let mut facts = facts.into_inner();
    if let Err(trouble) = result {
        Failing::extend(&mut facts.outage, trouble, Instant::now());
    }
    Ok(facts)
}

fn fix(facts: &Facts, report: &Report, format: Format) -> Result<()> {
    let identity = facts.identity.clone().unwrap_or_default();
    let manifests = grants::manifests(&facts.ledger.missing(), &identity, Purpose::Addition);
    for finding in report.errors().filter(|finding| finding.reason != Reason::Denied) {
        print::note(format_args!("no grant mends this: {}; {}", finding.headline(), finding.fix));
    }
    if manifests.is_empty() && facts.outage.is_none() {
        print::note(format_args!("{} lacks no permission", identity.user));
    }
    print_manifests(&manifests, if format == Format::Json { Syntax::Json } else { Syntax::Yaml })
}

fn text(facts: &Facts, report: &Report) -> Page {
    let mut page = Page::default();
    let identity = facts.identity.as_ref().map_or("unknown".into(), |identity| safe(&identity.user));
    page.line(format_args!("Identity: {}", paint(BOLD, identity)));
    matrix::draw(&mut page, &facts.ledger);
    for finding in &report.findings {
        page.line("");
        page.finding(finding);
    }
    page.line("");
    let unproven = facts.ledger.places.iter().filter_map(|(place, standing)| {
        let open = standing.located.is_some() && standing.presence == Presence::Unknown;
        place.namespace().filter(|namespace| open && !report.unhealthy.contains(namespace))
    });
    let unproven = some_of(unproven, 5);
    if !unproven.is_empty() {
        page.line(format_args!(
            "Not checked: that {unproven} exists. It takes `get` on the namespace, or `create` in it."
        ));
    }
    let (style, verdict) = match Outcome::of(&report.findings) {
        Outcome::Undetermined => (WARN, "Could not determine".into()),
        outcome => (if outcome == Outcome::Well { GOOD } else { BAD }, format!("{:?}", report.rollup)),
    };
    let checks = facts.ledger.places.values().filter(|standing| standing.reviewed.is_some()).map(|s| s.answers.len());
    let extent = facts.ledger.plan.as_ref().map(|plan| format!(" in {}", plan.extent())).unwrap_or_default();
    let (checks, tally) = (counted(checks.sum(), "check"), print::tally(&report.findings));
    page.line(format_args!("{}: {checks}{extent}; {tally}", paint(style, verdict)));
    page
}

fn json(facts: &Facts, report: &Report) -> Result<()> {
    #[derive(Serialize)]
    struct Checked<'a> {
        namespace: &'a str,
        #[serde(flatten)]
        permission: &'a Permission,
        required: bool,
        verdict: Verdict,
    }
    #[derive(Serialize)]
    struct Document<'a> {
        identity: Option<&'a str>,
        rollup: Rollup,
        restart: &'a Restart,
        findings: &'a [Finding],
        results: Vec<Checked<'a>>,
    }
    let scales = facts.ledger.scales();
    let results = facts.ledger.places.iter().flat_map(|(place, standing)| {
        let checks = standing.demand.checks.iter().zip(&standing.answers).zip(scales.levels(standing));
        checks.map(|((permission, answer), level)| Checked {
            namespace: place.as_str(),
            permission,
            required: level == Level::Required,
            verdict: answer.verdict,
        })
    });
    let identity = facts.identity.as_ref().map(|identity| identity.user.as_str());
    print::json(&Document {
        identity,
        rollup: report.rollup,
        restart: &report.restart,
        findings: &report.findings,
        results: results.collect(),
    })
}
