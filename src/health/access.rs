//! Findings about permissions, kinds and namespaces.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    health::finding::{Finding, Reason, Severity, located},
    spec::{
        names::{Namespace, Target, WatchedNamespaces},
        plan::RequiredPermission,
        profile::Level,
        rules::phrases,
    },
    state::{
        Policy,
        access::{AccessDecision, AccessState, EnabledFeatures, NamespaceGroup, NamespacePhase},
    },
    text::{escaped, truncated_join, truncated_list},
};

pub const GRANT: &str = "apply what `probe check-rbac --fix` prints, run in the sidecar or with the same flags";

pub fn findings(access: &AccessState, groups: &[NamespaceGroup], user: &str, policy: &Policy) -> Vec<Finding> {
    let features = access.features();
    let mut findings: Vec<_> = groups.iter().filter_map(|group| denied(access, &features, group, user)).collect();
    let watches_all = access.plan.as_ref().is_some_and(|plan| plan.scope == WatchedNamespaces::All);
    if watches_all && findings.iter().any(|finding| finding.is_error() && finding.namespaces.is_empty()) {
        // The same lost ClusterRoleBinding shows in the operator's own namespace too.
        findings.retain(Finding::is_error);
    }
    findings.extend(groups.iter().filter_map(split_rule));
    findings.extend(not_served(&features, groups));
    findings.extend(absent(access));
    let authorizer_error = access
        .targets
        .values()
        .filter_map(|namespace_access| namespace_access.authorizer_error.as_ref())
        .min_by_key(|run| run.since);
    findings.extend(authorizer_error.map(|run| Finding {
        details: vec![run.error.to_string()],
        ..Finding::new(
            Reason::Unreachable,
            Severity::error_if(run.outlasts(policy.grace)),
            "cannot tell whether permissions hold: one of the cluster's authorizers fails".into(),
            "check the authorization webhook in the API server's log",
        )
    }));
    findings
}

fn denied(access: &AccessState, features: &EnabledFeatures, group: &NamespaceGroup, user: &str) -> Option<Finding> {
    let NamespaceGroup { namespace_access, namespaces } = group;
    let refused = features.refused(namespace_access);
    let worst = refused
        .iter()
        .map(|(_, level)| *level)
        .max()
        .filter(|_| namespace_access.presence != NamespacePhase::Missing)?;
    let lacking: Vec<_> = refused.iter().filter(|(_, level)| *level == worst).map(|(need, _)| *need).collect();
    let what = |most| truncated_join(phrases(lacking.iter().map(|need| &need.permission)), most, "; ");
    let (target, mut details) = (located(namespaces), explained(&lacking));

    let granted_here = |(need, verdict): (&RequiredPermission, AccessDecision)| {
        verdict == AccessDecision::Allowed && (namespaces.is_empty() || !access.cluster_rules.grant(&need.permission))
    };
    let beyond_a_fix = namespaces.is_empty() && !lacking.iter().any(|need| need.may_be_granted_at(&Target::Cluster));
    let (summary, fix) = if beyond_a_fix {
        let fix = "nothing, if the operator does not use it; else bind it with a ClusterRoleBinding in the manifests";
        (format!("{user} may not, {target}: {}", what(3)), fix.into())
    } else if worst < Level::Required || namespace_access.has_role_binding || namespace_access.needs().any(granted_here)
    {
        (format!("{user} may not, {target}: {}", what(3)), format!("grant it: {GRANT}"))
    } else {
        details.truncate(1);
        let binding = if namespaces.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        let unseen = !namespaces.is_empty() && namespace_access.presence == NamespacePhase::Unknown;
        let doubt = if unseen { ", or the namespace does not exist" } else { "" };
        let check = if unseen { "check the namespace's name, then " } else { "" };
        (
            format!("{user} may not, {target}: {}. It has no {binding} for them{doubt}", what(1)),
            format!("{check}add or restore the {binding}, or {GRANT}"),
        )
    };
    details.extend(
        (!namespace_access.denial_reason.is_empty())
            .then(|| escaped(format!("the authorizer says: {}", namespace_access.denial_reason))),
    );
    let finding = Finding::new(Reason::Denied, Severity::error_if(worst == Level::Required), summary, fix);
    Some(Finding { namespaces: namespaces.clone(), details, ..finding })
}

fn split_rule(group: &NamespaceGroup) -> Option<Finding> {
    let needs: Vec<_> = group.namespace_access.split_needs().collect();
    let severity = Severity::error_if(needs.first()?.level == Level::Required);
    let what = truncated_join(phrases(needs.iter().map(|need| &need.permission)), 3, "; ");
    let summary = format!("no single rule {} grants {what}", located(&group.namespaces));
    let finding = Finding::new(Reason::RuleSplit, severity, summary, format!("add one: {GRANT}"));
    Some(Finding { details: explained(&needs), ..finding })
}

/// One line for each entry of the profile: what it is for, and what breaks without it.
fn explained(needs: &[&RequiredPermission]) -> Vec<String> {
    let entries = needs.chunk_by(|a, b| a.source.why == b.source.why && a.source.without == b.source.without);
    let line = |entry: &[&RequiredPermission]| {
        let what = truncated_join(phrases(entry.iter().map(|need| &need.permission)), 4, "; ");
        purpose(entry[0]).map(|purpose| format!("{what}: {purpose}"))
    };
    entries.filter_map(line).collect()
}

fn purpose(need: &RequiredPermission) -> Option<String> {
    let source = &need.source;
    if need.is_from_manifest() && need.level == Level::Optional {
        return Some("it is cluster-scoped, so a Role or RoleBinding cannot grant it".into());
    }
    let versions = source.versions().filter(|_| !need.in_all_versions).map(|range| format!(" (operator {range})"));
    let why = (!source.why.is_empty()).then(|| format!("{}{}", source.why, versions.unwrap_or_default()));
    let without = (!source.without.is_empty()).then(|| format!("without it, {}", source.without));
    [why, without].into_iter().flatten().reduce(|why, without| format!("{why}; {without}"))
}

fn not_served(features: &EnabledFeatures, groups: &[NamespaceGroup]) -> Vec<Finding> {
    let mut absent = BTreeMap::<String, (Level, &RequiredPermission)>::new();
    for namespace_access in groups.iter().map(|group| group.namespace_access) {
        for (need, _) in namespace_access.needs() {
            let asked = &need.permission;
            // Discovery never lists `finalizers`, and manifests may grant any subresource.
            let listed = || need.kind.as_ref().is_none_or(|kind| kind.verbs_of(&asked.subresource).is_some());
            let (name, ceiling) = match (need.is_served(), need.is_from_manifest()) {
                (false, false) => (asked.kind(), Level::Required),
                (false, true) => (asked.kind(), Level::Optional),
                (true, false) if asked.subresource != "finalizers" && !listed() => (asked.object(), Level::Optional),
                _ => continue,
            };
            let level = features.level(need, namespace_access).min(ceiling);
            let known = absent.entry(name).or_insert((level, need));
            if level > known.0 {
                *known = (level, need);
            }
        }
    }
    let mut findings = Vec::new();
    for level in [Level::Required, Level::Optional] {
        let kinds = absent.iter().filter(|(_, (weight, _))| *weight == level).map(|(name, (_, need))| (name, *need));
        let (unknown, missing): (Vec<_>, Vec<_>) = kinds.partition(|(_, need)| need.down_api.is_some());
        let severity = Severity::error_if(level == Level::Required);
        findings.extend((!missing.is_empty()).then(|| missing_kinds(&missing, severity)));
        findings.extend((!unknown.is_empty()).then(|| kinds_of_down_apis(&unknown, severity)));
    }
    findings
}

fn missing_kinds(kinds: &[(&String, &RequiredPermission)], severity: Severity) -> Finding {
    let summary = format!("the cluster does not serve {}", truncated_list(kinds.iter().map(|(name, _)| name), 4));
    let fix = if kinds.iter().all(|(_, need)| need.is_from_manifest()) {
        "nothing, if the operator does not use it; else install its CRD"
    } else {
        "install the CRD (`helm upgrade` never does), or correct the name"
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

fn absent(access: &AccessState) -> impl Iterator<Item = Finding> {
    let table = [
        (
            NamespacePhase::Missing,
            Reason::NamespaceMissing,
            Severity::Error,
            "no such namespace",
            "correct the name in the operator's list of namespaces, or create the namespace",
        ),
        (
            NamespacePhase::Terminating,
            Reason::NamespaceTerminating,
            Severity::Warning,
            "being deleted",
            "take it off the operator's list of namespaces once its resources are gone",
        ),
    ];
    table.into_iter().filter_map(|(presence, reason, severity, state, fix)| {
        let targets = access.targets.iter().filter(|(_, namespace_access)| namespace_access.presence == presence);
        let namespaces: Vec<Namespace> = targets.filter_map(|(target, _)| target.namespace().cloned()).collect();
        let summary = format!("{state}: {}", truncated_list(&namespaces, 5));
        (!namespaces.is_empty()).then(|| Finding { namespaces, ..Finding::new(reason, severity, summary, fix) })
    })
}
