//! Findings about permissions, kinds and namespaces.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Finding, Reason, Severity, location},
    restart::restart_caveat,
    terminating,
};
use crate::{
    spec::{
        names::{Target, WatchedNamespaces},
        plan::RequiredPermission,
        profile::{Level, RequirementScope},
        rules::phrases,
    },
    state::{
        State,
        access::{AccessDecision, NamespaceGroup, NamespacePhase},
    },
    text::{escaped, truncated_join, truncated_list},
};

pub(super) fn findings(state: &State, groups: &[NamespaceGroup]) -> Vec<Finding> {
    let mut findings: Vec<_> = groups.iter().filter_map(|group| denied(state, group)).collect();
    let watches_all = state.access.plan.as_ref().is_some_and(|plan| plan.scope == WatchedNamespaces::All);
    if watches_all && findings.iter().any(|finding| finding.is_error() && finding.namespaces.is_empty()) {
        // The same lost ClusterRoleBinding shows as a warning in the operator's own namespace too.
        findings.retain(Finding::is_error);
    }
    findings.extend(groups.iter().filter_map(|group| split_rule(state, group)));
    findings.extend(not_served(state, groups));
    findings.extend(namespaces_missing(state));
    findings.extend(namespaces_terminating(state));
    findings.extend(authorizer_failing(state));
    findings
}

/// How to grant what is missing.
pub(super) fn grant_advice(state: &State) -> &'static str {
    let default = "apply what `probe check-rbac --fix` prints, run in the sidecar or with the same flags";
    state.policy.grant_advice.unwrap_or(default)
}

/// The needs as RBAC phrases, such as `get,list pods; create secrets and 2 more`.
fn describe(needs: &[&RequiredPermission], most: usize) -> String {
    truncated_join(phrases(needs.iter().map(|need| &need.permission)), most, "; ")
}

/// Names the denials of the highest level. Where nothing at all is granted, it points at the missing binding instead.
fn denied(state: &State, group: &NamespaceGroup) -> Option<Finding> {
    let NamespaceGroup { namespace_access, namespaces } = group;
    if namespace_access.presence == NamespacePhase::Missing {
        return None;
    }
    let denied = state.access.features().denied(namespace_access);
    let worst = denied.iter().map(|(_, level)| *level).max()?;
    let lacking: Vec<_> = denied.iter().filter(|(_, level)| *level == worst).map(|(need, _)| *need).collect();

    let is_cluster_wide = namespaces.is_empty();
    let is_granted_here = |(need, decision): (&RequiredPermission, AccessDecision)| {
        decision == AccessDecision::Allowed && (is_cluster_wide || !state.access.cluster_rules.grant(&need.permission))
    };
    let has_binding = namespace_access.has_role_binding || namespace_access.needs().any(is_granted_here);
    let fix_would_not_grant = is_cluster_wide && !lacking.iter().any(|need| need.may_be_granted_at(&Target::Cluster));

    let user = state.identity.as_ref().map_or("", |identity| &identity.user);
    let may_not = |most| format!("{user} may not, {}: {}", location(namespaces), describe(&lacking, most));
    let mut details = explanations(&lacking);
    let (summary, mut fix) = if namespace_access.presence == NamespacePhase::Terminating {
        details.truncate(1);
        let mut fix = terminating::way_out(state, namespaces);
        if namespace_access.presence_is_remembered {
            fix.push_str(". This account can no longer look: if the namespace has been created anew, bind it there");
        }
        (format!("{}. The namespace is being deleted, so nothing can be granted there", may_not(1)), fix)
    } else if fix_would_not_grant {
        let fix = "nothing, if the operator does not use it; else bind it with a ClusterRoleBinding in the manifests";
        (may_not(3), fix.into())
    } else if worst < Level::Required || has_binding {
        (may_not(3), format!("grant it: {}", grant_advice(state)))
    } else {
        details.truncate(1);
        let binding = if is_cluster_wide { "ClusterRoleBinding" } else { "RoleBinding" };
        let summary = format!("{}. It has no {binding} for them", may_not(1));
        let fix = format!("add or restore the {binding}, or {}", grant_advice(state));
        if !is_cluster_wide && namespace_access.presence == NamespacePhase::Unknown {
            // With no RoleBinding, every request that would tell is refused before the namespace is looked at.
            let stop_watching = terminating::stop_watching(state, namespaces);
            (
                format!("{summary}, or the namespace does not exist or is being deleted"),
                format!(
                    "check the namespace's name and status. If it is Active, {fix}. If it is Terminating, \
                     {stop_watching}, and remove the finalizers of the operator's resources there"
                ),
            )
        } else {
            (summary, fix)
        }
    };
    let tried_only_here = denied.iter().filter(|(need, _)| need.source.scope != RequirementScope::Watched);
    if let Some(caveat) = restart_caveat(&state.access, tried_only_here.map(|(need, _)| &need.permission)) {
        fix = format!("{fix}; {caveat}");
    }
    if !namespace_access.denial_reason.is_empty() {
        details.push(escaped(format!("the authorizer says: {}", namespace_access.denial_reason)));
    }
    let finding = Finding::new(Reason::Denied, Severity::error_if(worst == Level::Required), summary, fix);
    Some(Finding { namespaces: namespaces.clone(), details, ..finding })
}

fn split_rule(state: &State, group: &NamespaceGroup) -> Option<Finding> {
    let needs = group.namespace_access.split_needs();
    let severity = Severity::error_if(needs.first()?.level == Level::Required);
    let summary = format!("no single rule {} grants {}", location(&group.namespaces), describe(&needs, 3));
    let finding = Finding::new(Reason::RuleSplit, severity, summary, format!("add one: {}", grant_advice(state)));
    Some(Finding { details: explanations(&needs), ..finding })
}

/// One line for each entry of the profile: what it is for, and what breaks without it.
fn explanations(needs: &[&RequiredPermission]) -> Vec<String> {
    let entries = needs.chunk_by(|a, b| a.source.why == b.source.why && a.source.without == b.source.without);
    entries.filter_map(|entry| Some(format!("{}: {}", describe(entry, 4), purpose(entry[0])?))).collect()
}

fn purpose(need: &RequiredPermission) -> Option<String> {
    let source = &need.source;
    if need.is_from_manifest() && need.level == Level::Optional {
        return Some("it is cluster-scoped, so a Role or RoleBinding cannot grant it".into());
    }
    let mut parts = Vec::new();
    if !source.why.is_empty() {
        parts.push(match source.versions() {
            Some(range) if !need.in_all_versions => format!("{} (operator {range})", source.why),
            _ => source.why.clone(),
        });
    }
    if !source.without.is_empty() {
        parts.push(format!("without it, {}", source.without));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// With no version given: what is lacking that some version cannot work without, among the `wanted` needs.
pub(super) fn lacking_for_some_versions(
    groups: &[NamespaceGroup],
    wanted: impl Fn(&RequiredPermission) -> bool,
) -> Vec<String> {
    let reviewed = groups.iter().filter(|group| group.namespace_access.reviewed.is_some());
    let mut by_versions = BTreeMap::<_, Vec<&RequiredPermission>>::new();
    for (need, decision) in reviewed.flat_map(|group| group.namespace_access.needs()) {
        if !need.in_all_versions && need.source.level == Level::Required && !decision.satisfies(need) && wanted(need) {
            by_versions.entry((need.source.versions(), need.is_served())).or_default().push(need);
        }
    }
    let mut lines = Vec::new();
    for ((versions, is_served), needs) in by_versions {
        let lacking = if is_served {
            describe(&needs, 2)
        } else {
            let kinds: BTreeSet<_> = needs.iter().map(|need| need.permission.kind()).collect();
            format!("the CRD {}", truncated_list(kinds, 2))
        };
        lines.push(format!("operator {} needs {lacking}", versions.unwrap_or_default()));
    }
    lines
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

fn not_served(state: &State, groups: &[NamespaceGroup]) -> Vec<Finding> {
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

fn missing_kinds(state: &State, kinds: &[(&String, &RequiredPermission)], severity: Severity) -> Finding {
    let summary = format!("the cluster does not serve {}", truncated_list(kinds.iter().map(|(name, _)| name), 4));
    let fix = if kinds.iter().all(|(_, need)| need.is_from_manifest()) {
        "nothing, if the operator does not use it; else install its CRD"
    } else {
        "install the CRD (`helm upgrade` never does), or correct the name"
    };
    let tried = state.access.tried_at_start().map(|(need, _)| &need.permission);
    let fix =
        match restart_caveat(&state.access, tried.filter(|tried| kinds.iter().any(|(name, _)| **name == tried.kind())))
        {
            Some(caveat) => format!("{fix}; {caveat}"),
            None => fix.into(),
        };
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

fn namespaces_missing(state: &State) -> Option<Finding> {
    let namespaces = state.access.namespaces_in(NamespacePhase::Missing);
    if namespaces.is_empty() {
        return None;
    }
    let summary = format!("no such namespace: {}", truncated_list(&namespaces, 5));
    let fix = "correct the name in the operator's list of namespaces, or create the namespace";
    Some(Finding { namespaces, ..Finding::new(Reason::NamespaceMissing, Severity::Error, summary, fix) })
}

fn namespaces_terminating(state: &State) -> Option<Finding> {
    let namespaces = state.access.namespaces_in(NamespacePhase::Terminating);
    if namespaces.is_empty() {
        return None;
    }
    let summary = format!("being deleted: {}", truncated_list(&namespaces, 5));
    let fix = format!(
        "once its resources are gone, or the operator has lost its access there, {}",
        terminating::way_out(state, &namespaces)
    );
    Some(Finding { namespaces, ..Finding::new(Reason::NamespaceTerminating, Severity::Warning, summary, fix) })
}

fn authorizer_failing(state: &State) -> Option<Finding> {
    let streaks = state.access.targets.values().filter_map(|known| known.authorizer_error.as_ref());
    let oldest = streaks.min_by_key(|failures| failures.since)?;
    let severity = Severity::error_if(oldest.outlasts(state.policy.grace));
    let summary = "cannot tell whether permissions hold: one of the cluster's authorizers fails".into();
    let fix = "check the authorization webhook in the API server's log";
    Some(Finding {
        details: vec![oldest.error.to_string()],
        ..Finding::new(Reason::Unreachable, severity, summary, fix)
    })
}
