//! Findings about kinds that discovery does not list.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    access::purpose,
    finding::{Finding, Reason, Severity},
    restart::restart_caveat,
};
use crate::{
    spec::{plan::RequiredPermission, profile::Level},
    state::{State, access::NamespaceGroup},
    text::truncated_list,
};

pub(super) fn findings(state: &State, groups: &[NamespaceGroup]) -> Vec<Finding> {
    let features = state.access.features();
    let mut unlisted = BTreeMap::<String, (Level, &RequiredPermission)>::new();
    for group in groups {
        for (need, _) in group.namespace_access.needs() {
            let Some((name, highest)) = unlisted_name(need) else { continue };
            let level = features.level(need, group.namespace_access).min(highest);
            let known = unlisted.entry(name).or_insert((level, need));
            if level > known.0 {
                *known = (level, need);
            }
        }
    }
    let mut findings = Vec::new();
    for level in [Level::Required, Level::Optional] {
        let kinds =
            unlisted.iter().filter(|(_, (of_kind, _))| *of_kind == level).map(|(name, (_, need))| (name, *need));
        let (unknown, missing): (Vec<_>, Vec<_>) = kinds.partition(|(_, need)| need.down_api.is_some());
        let severity = Severity::error_if(level == Level::Required);
        if !missing.is_empty() {
            findings.push(missing_kinds(state, &missing, severity));
        }
        if !unknown.is_empty() {
            findings.push(kinds_of_down_apis(&unknown, severity));
        }
    }
    findings
}

/// The kind or subresource that discovery does not list for `need`, and the highest level that this can have.
fn unlisted_name(need: &RequiredPermission) -> Option<(String, Level)> {
    let permission = &need.permission;
    if !need.is_served() {
        return Some((permission.kind(), if need.is_from_manifest() { Level::Optional } else { Level::Required }));
    }
    // Discovery never lists `finalizers`, and manifests may grant any subresource.
    if need.is_from_manifest() || permission.subresource == "finalizers" {
        return None;
    }
    let is_unlisted = need.kind.as_ref()?.verbs_of(&permission.subresource).is_none();
    is_unlisted.then(|| (permission.object(), Level::Optional))
}

fn missing_kinds(state: &State, kinds: &[(&String, &RequiredPermission)], severity: Severity) -> Finding {
    let summary = format!("the cluster does not serve {}", truncated_list(kinds.iter().map(|(name, _)| name), 4));
    let fix = if kinds.iter().all(|(_, need)| need.is_from_manifest()) {
        "nothing, if the operator does not use it; else install its CRD"
    } else {
        "install the CRD (`helm upgrade` never does), or correct the name"
    };
    let tried = state.access.tried_at_start().map(|(need, _)| &need.permission);
    let tried_in_vain = tried.filter(|tried| kinds.iter().any(|(name, _)| **name == tried.kind()));
    let fix = restart_caveat(&state.access, tried_in_vain).map_or(fix.into(), |caveat| format!("{fix}; {caveat}"));
    Finding { details: purposes(kinds), ..Finding::new(Reason::ResourceNotServed, severity, summary, fix) }
}

fn kinds_of_down_apis(kinds: &[(&String, &RequiredPermission)], severity: Severity) -> Finding {
    let apis: BTreeSet<_> = kinds.iter().filter_map(|(_, need)| need.down_api.as_ref()).collect();
    let summary = format!(
        "cannot tell whether the cluster serves {}: the aggregated API {} does not answer",
        truncated_list(kinds.iter().map(|(name, _)| name), 4),
        truncated_list(apis, 4)
    );
    let fix = "see why in `kubectl get apiservices`, and check the pods behind its Service";
    Finding { details: purposes(kinds), ..Finding::new(Reason::Unreachable, severity, summary, fix) }
}

fn purposes(kinds: &[(&String, &RequiredPermission)]) -> Vec<String> {
    kinds.iter().filter_map(|(name, need)| Some(format!("{name}: {}", purpose(need)?))).collect()
}
