//! Findings about watched namespaces that do not exist or are being deleted, and what to do about a deletion.
//!
//! Kubernetes deletes the operator's RoleBinding along with everything else, and lets nobody create another. The
//! operator then cannot remove its finalizers, so the namespace stays for ever, and the operator cannot start again.

use std::collections::BTreeSet;

use super::finding::{Finding, Reason, Severity};
use crate::{
    spec::{
        names::{Namespace, Target},
        plan::RequiredPermission,
        profile::ReconcileMarker,
    },
    state::{State, access::NamespacePhase},
    text::truncated_list,
};

pub(super) fn findings(state: &State) -> impl Iterator<Item = Finding> {
    missing(state).into_iter().chain(terminating(state))
}

fn missing(state: &State) -> Option<Finding> {
    let namespaces = state.access.namespaces_in(NamespacePhase::Missing);
    if namespaces.is_empty() {
        return None;
    }
    let summary = format!("no such namespace: {}", truncated_list(&namespaces, 5));
    let fix = "correct the name in the operator's list of namespaces, or create the namespace";
    Some(Finding { namespaces, ..Finding::new(Reason::NamespaceMissing, Severity::Error, summary, fix) })
}

fn terminating(state: &State) -> Option<Finding> {
    let namespaces = state.access.namespaces_in(NamespacePhase::Terminating);
    if namespaces.is_empty() {
        return None;
    }
    let summary = format!("being deleted: {}", truncated_list(&namespaces, 5));
    let fix = format!(
        "once its resources are gone, or the operator has lost its access there, {}",
        finish_deletion(state, &namespaces)
    );
    Some(Finding { namespaces, ..Finding::new(Reason::NamespaceTerminating, Severity::Warning, summary, fix) })
}

/// The step that lets the operator start again.
pub(super) fn stop_watching(state: &State, namespaces: &[Namespace]) -> String {
    let setting = state.policy.namespaces_setting.unwrap_or("the operator's list of namespaces");
    let tenants_removed = namespaces.iter().filter(|namespace| state.access.is_tenant(namespace)).count();
    let leaves_none = state.access.plan.as_ref().is_none_or(|plan| plan.tenants.len() == tenants_removed);
    let caution = if leaves_none { " (name another: an empty list may mean every namespace)" } else { "" };
    format!("take {} off {setting}{caution}", truncated_list(namespaces, 3))
}

/// That step, and the one that lets the deletion end.
pub(super) fn finish_deletion(state: &State, namespaces: &[Namespace]) -> String {
    let first = format!("{}, so that the operator can start without it", stop_watching(state, namespaces));
    let Some(namespace) = namespaces.first() else { return first };
    let kinds = kinds_with_finalizers(state, namespace);
    if kinds.is_empty() {
        return first;
    }
    let kubectl = format!("kubectl -n {namespace}");
    let patch = r#"'{"metadata":{"finalizers":null}}'"#;
    let others = if namespaces.len() > 1 { ", and the same in the others" } else { "" };
    format!(
        "{first}. Then remove the finalizers, which lets the deletion end without the operator's clean-up: \
         `{kubectl} get {} -o name | xargs -r {kubectl} patch --type merge -p {patch}`{others}",
        Vec::from_iter(kinds).join(",")
    )
}

fn kinds_with_finalizers(state: &State, namespace: &Namespace) -> BTreeSet<String> {
    let has_finalizer = |need: &&RequiredPermission| {
        need.is_served()
            && need.watch_spec().is_some_and(|watch| matches!(watch.marker, Some(ReconcileMarker::Finalizer(_))))
    };
    let known = state.access.targets.get(&Target::In(namespace.clone()));
    let needs = known.into_iter().flat_map(|known| known.needs().map(|(need, _)| need));
    needs.filter(has_finalizer).map(|need| need.permission.kind()).collect()
}
