//! The `WatchFailing` finding.

use std::collections::BTreeSet;

use super::finding::{Finding, Reason, Severity, location};
use crate::{state::State, text::truncated_list};

/// At most two: an error for the required watches that have failed for `--grace`, and a warning for the rest.
pub(super) fn findings(state: &State) -> Vec<Finding> {
    [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| finding(state, severity)).collect()
}

fn finding(state: &State, severity: Severity) -> Option<Finding> {
    let grace = state.policy.grace;
    // An outage is one cause, however many watches it breaks.
    if state.outage.as_ref().is_some_and(|outage| severity == Severity::Warning || outage.outlasts(grace)) {
        return None;
    }
    let mut failing = Vec::new();
    for (id, watch) in &state.watches {
        if let Some(failures) = &watch.failing
            && Severity::error_if(watch.is_required() && failures.outlasts(grace)) == severity
        {
            failing.push((id, &failures.error));
        }
    }
    let (_, first_error) = failing.first()?;
    let resources: BTreeSet<_> = failing.iter().map(|(id, _)| &id.resource).collect();
    let mut namespaces: Vec<_> = failing.iter().filter_map(|(id, _)| id.target.namespace().cloned()).collect();
    namespaces.dedup();
    let summary = format!("cannot keep a watch open on {} {}", truncated_list(resources, 3), location(&namespaces));
    let fix = "check the API server, any proxy in front of it, and the kind's conversion webhook";
    let finding = Finding::new(Reason::WatchFailing, severity, summary, fix);
    Some(Finding { namespaces, details: vec![first_error.to_string()], ..finding })
}
