//! Prints verdicts as a kubectl-like table or as JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Judged, operator_names};
use crate::{
    cli::{
        print,
        print::{BAD, Format, GOOD, TextOutput, WARN, paint, safe},
    },
    health::report::Rollup,
    workloads::{Verdict, Workload},
};

/// One resource in the JSON output.
#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    workload: Workload,
    rule: &'static str,
    argocd: &'static str,
    karmada: bool,
    kstatus: &'static str,
}

/// The JSON output.
#[derive(Serialize)]
struct Document {
    rollup: Rollup,
    items: Vec<Item>,
}

/// Prints the verdicts and their roll-up. `is_partial` says that some resources could not be seen.
pub(super) fn print(judged: &[Judged], is_partial: bool, format: Format) -> Result<()> {
    let item = |Judged { id, judgement }: &Judged| Item {
        workload: Workload::new(*id, judgement),
        rule: judgement.rule,
        argocd: judgement.argocd(),
        karmada: judgement.karmada(),
        kstatus: judgement.kstatus(),
    };
    let verdicts = || judged.iter().map(|one| one.judgement.verdict);
    // What we could not see is not known to be healthy.
    let rollup = Verdict::roll_up(verdicts().chain(is_partial.then_some(Verdict::Unknown)));
    let items: Vec<_> = judged.iter().map(item).collect();
    if items.is_empty() && !is_partial {
        print::note(format_args!("no {} resources found", operator_names()));
    }
    match format {
        Format::Json => return print::json(&Document { rollup, items }),
        Format::Text if items.is_empty() => return Ok(()),
        Format::Text => {}
    }
    let mut page = TextOutput::default();
    draw(&mut page, &items.iter().map(|item| &item.workload).collect::<Vec<_>>());
    let style = if rollup == Rollup::FullyHealthy { GOOD } else { WARN };
    page.line(format_args!("\n{}: {}", paint(style, format_args!("{rollup:?}")), tally(verdicts())));
    page.print()
}

/// Counts the verdicts, as in `1 Failed, 12 Healthy`.
pub fn tally(verdicts: impl Iterator<Item = Verdict>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for verdict in verdicts {
        *counts.entry(verdict).or_default() += 1;
    }
    counts.iter().map(|(verdict, count)| format!("{count} {}", verdict.as_str())).collect::<Vec<_>>().join(", ")
}

/// Adds a table of `workloads` to `page`.
pub fn draw(page: &mut TextOutput, workloads: &[&Workload]) {
    let cells = |workload: &&Workload| {
        let Workload { namespace, kind, name, verdict, cause, .. } = workload;
        let named = |text: &str| if text.is_empty() { "<none>".into() } else { safe(text) };
        [named(namespace), safe(kind), named(name), verdict.as_str().into(), cause.as_str().into()]
    };
    let head = ["NAMESPACE", "KIND", "NAME", "VERDICT", "CAUSE"].map(String::from);
    let rows: Vec<_> = workloads.iter().map(cells).collect();
    let width =
        |column: usize| rows.iter().chain([&head]).map(|row| row[column].chars().count()).max().unwrap_or_default();
    let [w0, w1, w2, w3, w4] = [0, 1, 2, 3, 4].map(width);
    let mut line = |[namespace, kind, name, verdict, cause]: &[String; 5], style: anstyle::Style, message: &str| {
        page.line(format_args!(
            "{namespace:w0$}   {kind:w1$}   {name:w2$}   {style}{verdict:w3$}{style:#}   {cause:w4$}   {message}"
        ));
    };
    line(&head, anstyle::Style::new(), "MESSAGE");
    for (row, workload) in rows.iter().zip(workloads) {
        let style = if workload.verdict.is_bad() {
            BAD
        } else if workload.verdict.is_good() {
            GOOD
        } else {
            WARN
        };
        line(row, style, &safe(&workload.message));
    }
}
