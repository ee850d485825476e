//! Prints verdicts as a kubectl-like table, as JSON or as YAML.

use std::{collections::BTreeMap, fmt::Write};

use anstyle::Style;
use anyhow::Result;
use serde::Serialize;

use super::{Args, Judged, explain, operator_names};
use crate::{
    cli::{
        print,
        print::{BAD, GOOD, TextOutput, WARN, paint, safe},
    },
    health::report::Rollup,
    workloads::{Verdict, Workload, time::Millis},
};

/// The values of `--output`.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Wide,
    Json,
    Yaml,
}

/// One resource in the JSON output.
#[derive(Serialize)]
struct Item<'a> {
    #[serde(flatten)]
    workload: Workload,
    rule: &'static str,
    argocd: &'static str,
    karmada: bool,
    kstatus: &'static str,
    stamp: &'a str,
    next: Option<&'a str>,
}

/// The JSON output.
#[derive(Serialize)]
struct Document<'a> {
    rollup: Rollup,
    items: Vec<Item<'a>>,
}

/// Prints the verdicts and their roll-up. `is_partial` says that some resources could not be seen.
pub(super) fn print<'a>(args: &Args, judged: &'a [Judged], is_partial: bool) -> Result<()> {
    let item = |Judged { id, judgement, stamp, evidence, next, .. }: &'a Judged| Item {
        workload: Workload { evidence: evidence.clone(), ..Workload::new(*id, judgement) },
        rule: judgement.rule,
        argocd: judgement.argocd(),
        karmada: judgement.karmada(),
        kstatus: judgement.kstatus(),
        stamp,
        next: next.as_deref(),
    };
    let verdicts = || judged.iter().map(|one| one.judgement.verdict);
    // What we could not see is not known to be healthy.
    let rollup = Verdict::roll_up(verdicts().chain(is_partial.then_some(Verdict::Unknown)));
    let items: Vec<_> = judged.iter().map(item).collect();
    if items.is_empty() && !is_partial {
        print::note(format_args!("no {} resources found", operator_names()));
    }
    let mut page = TextOutput::default();
    match args.format {
        Format::Json => return print::json(&Document { rollup, items }),
        Format::Yaml => {
            page.line(serde_saphyr::to_string(&serde_json::to_value(Document { rollup, items })?)?);
            return page.print();
        }
        _ if items.is_empty() => return Ok(()),
        _ if args.explain => {
            for (index, one) in judged.iter().enumerate() {
                if index > 0 {
                    page.line("\n---");
                }
                explain::draw(&mut page, one, args.now());
            }
            return page.print();
        }
        Format::Text => draw(&mut page, &items.iter().map(|item| &item.workload).collect::<Vec<_>>()),
        Format::Wide => {
            let rows = judged.iter().zip(&items).map(|(one, item)| (&item.workload, wide_cells(one, args.now())));
            draw_columns(&mut page, &["AGE", "RULE", "CHECKED"], rows.collect());
        }
    }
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

pub(super) fn style_of(verdict: Verdict) -> Style {
    if verdict.is_bad() {
        BAD
    } else if verdict.is_good() {
        GOOD
    } else {
        WARN
    }
}

/// The further cells of `-o wide`.
fn wide_cells(judged: &Judged, now: Millis) -> Vec<String> {
    let age = judged.created.map_or("<unknown>".into(), |created| explain::age(created, now).replace(' ', ""));
    let mut sources = vec!["status"];
    for fact in judged.evidence.iter().filter(|fact| fact.checked) {
        let source = fact.source.split(' ').next().unwrap_or_default();
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    vec![age, judged.judgement.rule.into(), sources.join(",")]
}

/// Adds a table of `workloads` to `page`.
pub fn draw(page: &mut TextOutput, workloads: &[&Workload]) {
    draw_columns(page, &[], workloads.iter().map(|workload| (*workload, Vec::new())).collect());
}

/// The same, with further columns before the message.
fn draw_columns(page: &mut TextOutput, more_headings: &[&str], workloads: Vec<(&Workload, Vec<String>)>) {
    const VERDICT_COLUMN: usize = 3;
    let headings = ["NAMESPACE", "KIND", "NAME", "VERDICT", "CAUSE"].iter().chain(more_headings);
    let mut rows = vec![(headings.map(ToString::to_string).collect::<Vec<_>>(), Style::new(), "MESSAGE".to_owned())];
    for (Workload { namespace, kind, name, verdict, cause, message, .. }, more) in workloads {
        let named = |text: &str| if text.is_empty() { "<none>".into() } else { safe(text) };
        let cells = [named(namespace), safe(kind), named(name), verdict.as_str().into(), cause.as_str().into()];
        rows.push((cells.into_iter().chain(more).collect(), style_of(*verdict), safe(message)));
    }
    let width = |column: usize| rows.iter().map(|(cells, ..)| cells[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows[0].0.len()).map(width).collect();
    let mut line = String::new();
    for (cells, verdict_style, message) in &rows {
        line.clear();
        for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
            let style = if column == VERDICT_COLUMN { *verdict_style } else { Style::new() };
            // Writing to a string cannot fail.
            let _ = write!(line, "{style}{cell:width$}{style:#}   ");
        }
        page.line(format_args!("{line}{message}"));
    }
}
