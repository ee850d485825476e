//! Prints verdicts as a kubectl-like table or as JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::Judged;
use crate::{
    cli::{
        print,
        print::{BAD, Format, GOOD, TextOutput, WARN, paint, safe},
    },
    health::report::Rollup,
    operators::flink::workloads::{Judgement, Resource},
    workloads::{Verdict, Workload},
};

#[derive(Serialize)]
struct Item {
    #[serde(flatten)]
    workload: Workload,
    rule: &'static str,
    argocd: &'static str,
    karmada: bool,
    kstatus: &'static str,
}

#[derive(Serialize)]
struct Document {
    rollup: Rollup,
    items: Vec<Item>,
}

pub(super) fn print(judged: &Judged, partial: bool, format: Format) -> Result<()> {
    let item = |(resource, judgement): &(&Resource, Judgement)| Item {
        workload: Workload {
            kind: resource.kind.name().into(),
            namespace: resource.namespace.clone(),
            name: resource.name.clone(),
            verdict: judgement.verdict,
            cause: judgement.cause,
            message: judgement.message(),
        },
        rule: judgement.rule,
        argocd: judgement.argocd(),
        karmada: judgement.karmada(),
        kstatus: judgement.kstatus(),
    };
    let verdicts = || judged.iter().map(|(_, judgement)| judgement.verdict);
    // What we could not see is not known to be healthy.
    let rollup = Verdict::roll_up(verdicts().chain(partial.then_some(Verdict::Unknown)));
    let items: Vec<_> = judged.iter().map(item).collect();
    if items.is_empty() && !partial {
        print::note("no Flink resources found");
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

/// `1 Failed, 12 Healthy`
pub fn tally(verdicts: impl Iterator<Item = Verdict>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    verdicts.for_each(|verdict| *counts.entry(verdict).or_default() += 1);
    counts.iter().map(|(verdict, count)| format!("{count} {verdict:?}")).collect::<Vec<_>>().join(", ")
}

pub fn draw(page: &mut TextOutput, workloads: &[&Workload]) {
    let cells = |workload: &&Workload| {
        let Workload { namespace, kind, name, verdict, cause, .. } = workload;
        let named = |text: &str| if text.is_empty() { "<none>".into() } else { safe(text) };
        [named(namespace), safe(kind), named(name), format!("{verdict:?}"), cause.as_str().into()]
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
