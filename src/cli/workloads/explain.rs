//! `--explain`: one page for each resource, with its verdict, the evidence, what was not checked, and the next step.

use super::{Judged, table::style_of};
use crate::{
    cli::print::{BOLD, TextOutput, paint, safe},
    text::one_line,
    workloads::{
        Cause,
        evidence::ShownFact,
        time::{Millis, parse_time},
    },
};

pub(super) fn draw(page: &mut TextOutput, judged: &Judged, now: Millis) {
    let Judged { id, judgement, evidence, next, .. } = judged;
    let namespace = if id.namespace.is_empty() { String::new() } else { format!("{}/", safe(id.namespace)) };
    let cause =
        if judgement.cause == Cause::None { String::new() } else { format!(" (cause: {})", judgement.cause.as_str()) };
    let verdict = paint(style_of(judgement.verdict), judgement.verdict.as_str());
    page.line(format_args!("{} {namespace}{} is {verdict}{cause}", id.kind.name, safe(id.name)));
    page.line(format_args!("  {}", safe(&judgement.message())));

    let width = evidence.iter().map(|fact| fact.source.len()).max().unwrap_or_default();
    for (checked, heading) in [(true, "Evidence"), (false, "Not checked")] {
        let facts: Vec<_> = evidence.iter().filter(|fact| fact.checked == checked).collect();
        if !facts.is_empty() {
            page.line(format_args!("\n{}", paint(BOLD, heading)));
        }
        for fact in facts {
            page.line(format_args!("  {:width$}  {}{}", fact.source, when(fact, now), safe(&fact.message)));
        }
    }
    if let Some(next) = next {
        page.line(format_args!("\n{}\n  {}", paint(BOLD, "Next"), one_line(next, usize::MAX)));
    }
}

/// The time of a fact, as in `2026-09-01T12:00:00Z (3m 2s ago): `.
fn when(fact: &ShownFact, now: Millis) -> String {
    let Some(time) = &fact.time else { return String::new() };
    format!("{time} ({} ago): ", parse_time(time).map_or_else(|_| "?".into(), |at| age(at, now)))
}

/// The time since `at` in its two largest units, as in `3m 2s`.
pub(super) fn age(at: Millis, now: Millis) -> String {
    let seconds = u64::try_from(now.saturating_sub(at) / 1000).unwrap_or_default();
    let units = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = units.into_iter().skip_while(|&(count, unit)| count == 0 && unit != 's').take(2);
    shown.map(|(count, unit)| format!("{count}{unit}")).collect::<Vec<_>>().join(" ")
}
