//! The verb by resource table, drawn once for each set of namespaces with the same outcome.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::print::{BAD, BOLD, DIM, GOOD, TextOutput, WARN, paint, safe};
use crate::{
    spec::{profile::Level, rules::verb_rank},
    state::access::{AccessDecision, AccessState, NamespaceGroup, NamespacePhase},
    text::{counted, truncated_list},
};

const MOST_TABLES: usize = 8;

#[derive(Default)]
struct Row<'a> {
    cells: BTreeMap<&'a str, (AccessDecision, Level)>,
    /// Why discovery does not list it.
    unlisted: Option<&'static str>,
}

impl Row<'_> {
    fn is_granted(&self) -> bool {
        self.cells.values().all(|(verdict, _)| *verdict == AccessDecision::Allowed)
    }
}

pub fn draw(page: &mut TextOutput, access: &AccessState) {
    let features = access.features();
    let groups = access.groups().into_iter().filter(|group| group.namespace_access.reviewed.is_some());
    let mut tables: Vec<_> =
        groups.map(|group| (rows(&group, &features.levels(group.namespace_access)), group)).collect();
    tables.retain(|(rows, _)| !rows.is_empty());
    let failures = |rows: &BTreeMap<String, Row>| {
        rows.values()
            .flat_map(|row| row.cells.values())
            .filter(|cell| **cell == (AccessDecision::Denied, Level::Required))
            .count()
    };
    tables.sort_by_key(|(rows, group)| Reverse((failures(rows) > 0, rows.len(), group.namespaces.len())));

    let mut drawn = BTreeSet::new();
    let left_out = tables.split_off(MOST_TABLES.min(tables.len()));
    for (mut rows, group) in tables {
        page.line("");
        let title = paint(BOLD, title(&group));
        let total = group.namespace_access.answers.len();
        if group.namespace_access.presence == NamespacePhase::Missing {
            page.line(format_args!("{title}: {}", paint(BAD, "no such namespace")));
        } else if total > 8
            && group.namespace_access.answers.iter().all(|answer| answer.verdict == AccessDecision::Denied)
        {
            page.line(format_args!(
                "{title}: {}",
                paint(BAD, format_args!("none of the {total} permissions is granted"))
            ));
        } else if drawn.insert(Arc::as_ptr(&group.namespace_access.check_set)) {
            page.line(title);
            table(page, &rows);
        } else {
            // The full table stands above, so only what is lacking is news.
            rows.retain(|_, row| !row.is_granted());
            page.line(format_args!("{title}: all granted{}", if rows.is_empty() { "" } else { ", except" }));
            table(page, &rows);
        }
    }
    if !left_out.is_empty() {
        let namespaces = counted(left_out.iter().map(|(_, group)| group.namespaces.len()).sum(), "more namespace");
        page.line(format_args!("\n{namespaces} with other outcomes: -o json has every check"));
    }
    if access
        .targets
        .values()
        .any(|s| s.reviewed.is_some() && s.answers.iter().any(|a| a.verdict != AccessDecision::Allowed))
    {
        page.line(paint(DIM, "\nNO: required and refused   no: optional and refused   ?: no answer"));
    }
}

fn title(group: &NamespaceGroup) -> String {
    match group.namespaces.as_slice() {
        [] => "Cluster-wide".into(),
        [one] => format!("Namespace {one}"),
        several => format!("Namespaces {}", truncated_list(several, 6)),
    }
}

fn rows<'a>(group: &NamespaceGroup<'a>, levels: &[Level]) -> BTreeMap<String, Row<'a>> {
    let mut rows = BTreeMap::<_, Row>::new();
    for (check, need) in &group.namespace_access.check_set.needs {
        let row = rows.entry(safe(&need.permission.object())).or_default();
        let why = if need.down_api.is_some() { "an API is down" } else { "not served" };
        row.unlisted = (!need.is_served()).then_some(why);
        row.cells.insert(&need.permission.verb, (group.namespace_access.answers[*check].verdict, levels[*check]));
    }
    rows
}

fn table(page: &mut TextOutput, rows: &BTreeMap<String, Row>) {
    let Some(width) = rows.keys().map(|name| name.chars().count().max("RESOURCE".len())).max() else { return };
    let verbs: BTreeSet<_> = rows.values().flat_map(|row| row.cells.keys()).map(|verb| verb_rank(verb)).collect();
    let heads = verbs.iter().map(|(_, verb)| format!("  {:3}", safe(verb).to_uppercase()));
    page.line(format_args!("  {:width$}{}", "RESOURCE", heads.collect::<String>()));
    for (name, row) in rows {
        let cell = |(_, verb): &(usize, &str)| {
            let (style, word) = match row.cells.get(verb) {
                None => return " ".repeat(verb.len().max(3) + 2),
                Some((AccessDecision::Allowed, _)) => (GOOD, "yes"),
                Some((AccessDecision::Denied, Level::Required)) => (BAD, "NO"),
                Some((AccessDecision::Denied, _)) => (WARN, "no"),
                Some((AccessDecision::Unknown, _)) => (WARN, "?"),
            };
            format!("  {}{}", paint(style, word), " ".repeat(verb.len().max(3) - word.len()))
        };
        let note = row.unlisted.map(|why| paint(WARN, format_args!("  ({why})"))).unwrap_or_default();
        page.line(format_args!("  {name:width$}{}{note}", verbs.iter().map(cell).collect::<String>()));
    }
}
