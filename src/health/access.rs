//! Findings about permissions.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Finding, Reason, Severity, location},
    namespaces::{finish_deletion, stop_watching},
    restart::restart_caveat,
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
    if namespace_access.phase == NamespacePhase::Missing {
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
    let (summary, mut fix) = if namespace_access.phase == NamespacePhase::Terminating {
        details.truncate(1);
        let mut fix = finish_deletion(state, namespaces);
        if namespace_access.phase_is_remembered {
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
        if !is_cluster_wide && namespace_access.phase == NamespacePhase::Unknown {
            // With no RoleBinding, every request that would tell is refused before the namespace is looked at.
            let stop_watching = stop_watching(state, namespaces);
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

/// What `need` is for, and what breaks without it.
pub(super) fn purpose(need: &RequiredPermission) -> Option<String> {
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
    let reviewed = groups.iter().filter(|group| group.namespace_access.reviewed_at.is_some());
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
