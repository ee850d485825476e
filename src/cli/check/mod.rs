//! `probe check-rbac`: one pass, then a report.

mod fix;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

pub use self::fix::print_fix;
use super::{
    matrix,
    needs::{Needs, policy_of},
    print::{self, BAD, BOLD, Format, GOOD, Output, Page, WARN, paint, safe},
    wait::Wait,
};
use crate::{
    cluster::{api::Api, connection::Connection, pass},
    flink,
    input::duration,
    judge::{
        Facts,
        finding::{Finding, Outcome, Reason},
        ledger::{Trust, Verdict},
        report::{Judge, Report, Rollup},
        restart::Restart,
    },
    requirements::{intent::Intent, profile::Level, rules::Permission, settings::Reading},
    text::{counted, some_of},
};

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
    let mut wait = Wait::up_to(args.wait);
    let mut intent = args.needs.intent(args.connection.as_user.as_deref())?;
    let located = args.connection.locate().await?;
    intent.home = located.home;
    let api = Api::new(&args.connection, located.config, pass::REQUESTS_AT_ONCE)?;
    let trust = if args.exhaustive { Trust::Nothing } else { Trust::IfComplete };

    let (facts, report) = loop {
        let mut facts = pass_with_progress(&api, &intent, args.needs.first_reading(&intent)?, trust).await?;
        // Only the JSON says whether a restart is safe, and that takes a list of each kind in each namespace.
        if args.output.format == Format::Json && !args.fix {
            pass::check_objects(&api, &mut facts, &flink::object_checks()).await;
        }
        let report = Judge::new(policy_of(&intent)).assess(&mut facts, Instant::now());

        let Some(headline) = report.errors().next().map(Finding::headline).filter(|_| !wait.is_over()) else {
            break (facts, report);
        };
        wait.pause(format!("waiting: {headline}")).await;
    };
    args.connection.as_user.iter().try_for_each(|user| facts.ensure_identity(user))?;
    for role in facts.ledger.plan.iter().flat_map(|plan| &plan.unseen_roles) {
        print::note(format_args!("not checked: the manifests bind {role} but do not hold its rules"));
    }
    match args.output.format {
        format if args.fix => {
            for finding in report.errors().filter(|finding| finding.reason != Reason::Denied) {
                print::note(format_args!("no grant mends this: {}; {}", finding.headline(), finding.fix));
            }
            // A misread config can mean every namespace, which is not what anyone wants granted.
            print_fix([&facts].into_iter().filter(|facts| facts.config.faults.is_empty()), format)?;
        }
        Format::Text => text(&facts, &report).print()?,
        Format::Json => json(&facts, &report)?,
    }
    Ok(Outcome::of(&report.findings))
}

async fn pass_with_progress(api: &Api, intent: &Intent, reading: Reading, trust: Trust) -> Result<Facts> {
    let bar = ProgressBar::hidden().with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} namespaces")?);
    let progress = |finished, places| {
        if bar.is_hidden() && bar.elapsed() > PATIENCE {
            bar.set_length(places as u64);
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(finished);
    };
    let facts = pass::once(api, intent, reading, trust, &progress).await;
    bar.finish_and_clear();
    facts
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
        place.namespace().filter(|namespace| standing.is_unlocated() && !report.unhealthy.contains(namespace))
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
