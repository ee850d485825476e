//! The permission table of `check-rbac`, verbs by resources. Namespaces with the same results share one table.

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

/// How many tables are printed. The other namespaces are only counted.
const MAX_TABLES: usize = 8;

/// The results for one resource.
#[derive(Default)]
struct Row<'a> {
    /// For each verb: the decision, and how much the permission is needed.
    cells: BTreeMap<&'a str, (AccessDecision, Level)>,
    /// Why discovery does not list the resource, if it does not.
    unlisted: Option<&'static str>,
}

impl Row<'_> {
    fn is_granted(&self) -> bool {
        self.cells.values().all(|(verdict, _)| *verdict == AccessDecision::Allowed)
    }
}

/// Adds the tables to `output`, those with a denied required permission first.
pub fn draw(output: &mut TextOutput, access: &AccessState) {
    let features = access.features();
    let groups = access.groups().into_iter().filter(|group| group.namespace_access.reviewed_at.is_some());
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
    let left_out = tables.split_off(MAX_TABLES.min(tables.len()));
    for (mut rows, group) in tables {
        output.line("");
        let title = paint(BOLD, title(&group));
        let total = group.namespace_access.answers.len();
        if group.namespace_access.phase == NamespacePhase::Missing {
            output.line(format_args!("{title}: {}", paint(BAD, "no such namespace")));
        } else if total > 8
            && group.namespace_access.answers.iter().all(|answer| answer.decision == AccessDecision::Denied)
        {
            output.line(format_args!(
                "{title}: {}",
                paint(BAD, format_args!("none of the {total} permissions is granted"))
            ));
        } else if drawn.insert(Arc::as_ptr(&group.namespace_access.check_set)) {
            output.line(title);
            draw_table(output, &rows);
        } else {
            // A full table of the same checks is printed above, so show only the rows that are not granted.
            rows.retain(|_, row| !row.is_granted());
            output.line(format_args!("{title}: all granted{}", if rows.is_empty() { "" } else { ", except" }));
            draw_table(output, &rows);
        }
    }
    if !left_out.is_empty() {
        let namespaces = counted(left_out.iter().map(|(_, group)| group.namespaces.len()).sum(), "more namespace");
        output.line(format_args!("\n{namespaces} with other outcomes: -o json has every check"));
    }
    if access
        .targets
        .values()
        .any(|s| s.reviewed_at.is_some() && s.answers.iter().any(|a| a.decision != AccessDecision::Allowed))
    {
        output.line(paint(DIM, "\nNO: required and refused   no: optional and refused   ?: no answer"));
    }
}

fn title(group: &NamespaceGroup) -> String {
    match group.namespaces.as_slice() {
        [] => "Cluster-wide".into(),
        [one] => format!("Namespace {one}"),
        several => format!("Namespaces {}", truncated_list(several, 6)),
    }
}

/// The rows of a group's table, by resource name. `levels` has one entry for each check.
fn rows<'a>(group: &NamespaceGroup<'a>, levels: &[Level]) -> BTreeMap<String, Row<'a>> {
    let mut rows = BTreeMap::<_, Row>::new();
    for (check, need) in &group.namespace_access.check_set.needs {
        let row = rows.entry(safe(&need.permission.object())).or_default();
        let why = if need.down_api.is_some() { "an API is down" } else { "not served" };
        row.unlisted = (!need.is_served()).then_some(why);
        row.cells.insert(&need.permission.verb, (group.namespace_access.answers[*check].decision, levels[*check]));
    }
    rows
}

/// Adds a header and the rows, or nothing if there are no rows.
fn draw_table(output: &mut TextOutput, rows: &BTreeMap<String, Row>) {
    let Some(width) = rows.keys().map(|name| name.chars().count().max("RESOURCE".len())).max() else { return };
    let verbs: BTreeSet<_> = rows.values().flat_map(|row| row.cells.keys()).map(|verb| verb_rank(verb)).collect();
    let headers = verbs.iter().map(|(_, verb)| format!("  {:3}", safe(verb).to_uppercase()));
    output.line(format_args!("  {:width$}{}", "RESOURCE", headers.collect::<String>()));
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
        output.line(format_args!("  {name:width$}{}{note}", verbs.iter().map(cell).collect::<String>()));
    }
}
