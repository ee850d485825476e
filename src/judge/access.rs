//! Findings about permissions, kinds and namespaces.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Policy,
    finding::{Finding, Reason, Severity, located},
    ledger::{Group, Ledger, Presence, Scales, Verdict},
};
use crate::{
    requirements::{
        names::{Namespace, Place, Scope},
        plan::Need,
        profile::Level,
        rules::phrases,
    },
    text::{escaped, some_joined, some_of},
};

pub const GRANT: &str = "apply what `probe check-rbac --fix` prints, run in the sidecar or with the same flags";

pub fn findings(ledger: &Ledger, groups: &[Group], user: &str, policy: &Policy) -> Vec<Finding> {
    let scales = ledger.scales();
    let mut findings: Vec<_> = groups.iter().filter_map(|group| denied(ledger, &scales, group, user)).collect();
    let watches_all = ledger.plan.as_ref().is_some_and(|plan| plan.scope == Scope::All);
    if watches_all && findings.iter().any(|finding| finding.is_error() && finding.namespaces.is_empty()) {
        // The same lost ClusterRoleBinding shows in the operator's own namespace too.
        findings.retain(Finding::is_error);
    }
    findings.extend(groups.iter().filter_map(split_rule));
    findings.extend(not_served(&scales, groups));
    findings.extend(absent(ledger));
    let unsure = ledger.places.values().filter_map(|standing| standing.unsure.as_ref()).min_by_key(|run| run.since);
    findings.extend(unsure.map(|run| Finding {
        details: vec![run.trouble.to_string()],
        ..Finding::new(
            Reason::Unreachable,
            Severity::error_if(run.outlasts(policy.grace)),
            "cannot tell whether permissions hold: one of the cluster's authorizers fails".into(),
            "check the authorization webhook in the API server's log",
        )
    }));
    findings
}

fn denied(ledger: &Ledger, scales: &Scales, group: &Group, user: &str) -> Option<Finding> {
    let Group { standing, namespaces } = group;
    let refused = scales.refused(standing);
    let worst = refused.iter().map(|(_, level)| *level).max().filter(|_| standing.presence != Presence::Missing)?;
    let lacking: Vec<_> = refused.iter().filter(|(_, level)| *level == worst).map(|(need, _)| *need).collect();
    let what = |most| some_joined(phrases(lacking.iter().map(|need| &need.permission)), most, "; ");
    let (place, mut details) = (located(namespaces), explained(&lacking));

    let granted_here = |(need, verdict): (&Need, Verdict)| {
        verdict == Verdict::Allowed && (namespaces.is_empty() || !ledger.cluster_rules.grant(&need.permission))
    };
    let beyond_a_fix = namespaces.is_empty() && !lacking.iter().any(|need| need.may_be_granted_at(&Place::Cluster));
    let (summary, fix) = if beyond_a_fix {
        let fix = "nothing, if the operator does not use it; else bind it with a ClusterRoleBinding in the manifests";
        (format!("{user} may not, {place}: {}", what(3)), fix.into())
    } else if worst < Level::Required || standing.bound || standing.needs().any(granted_here) {
        (format!("{user} may not, {place}: {}", what(3)), format!("grant it: {GRANT}"))
    } else {
        details.truncate(1);
        let binding = if namespaces.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
        let unseen = !namespaces.is_empty() && standing.presence == Presence::Unknown;
        let doubt = if unseen { ", or the namespace does not exist" } else { "" };
        let check = if unseen { "check the namespace's name, then " } else { "" };
        (
            format!("{user} may not, {place}: {}. It has no {binding} for them{doubt}", what(1)),
            format!("{check}add or restore the {binding}, or {GRANT}"),
        )
    };
    details.extend((!standing.hint.is_empty()).then(|| escaped(format!("the authorizer says: {}", standing.hint))));
    let finding = Finding::new(Reason::Denied, Severity::error_if(worst == Level::Required), summary, fix);
    Some(Finding { namespaces: namespaces.clone(), details, ..finding })
}

fn split_rule(group: &Group) -> Option<Finding> {
    let needs: Vec<_> = group.standing.split_needs().collect();
    let severity = Severity::error_if(needs.first()?.level == Level::Required);
    let what = some_joined(phrases(needs.iter().map(|need| &need.permission)), 3, "; ");
    let summary = format!("no single rule {} grants {what}", located(&group.namespaces));
    let finding = Finding::new(Reason::RuleSplit, severity, summary, format!("add one: {GRANT}"));
    Some(Finding { details: explained(&needs), ..finding })
}

/// One line for each entry of the profile: what it is for, and what breaks without it.
fn explained(needs: &[&Need]) -> Vec<String> {
    let entries = needs.chunk_by(|a, b| a.source.why == b.source.why && a.source.without == b.source.without);
    let line = |entry: &[&Need]| {
        let what = some_joined(phrases(entry.iter().map(|need| &need.permission)), 4, "; ");
        purpose(entry[0]).map(|purpose| format!("{what}: {purpose}"))
    };
    entries.filter_map(line).collect()
}

fn purpose(need: &Need) -> Option<String> {
    let source = &need.source;
    if need.is_from_manifest() && need.level == Level::Optional {
        return Some("it is cluster-scoped, so a Role or RoleBinding cannot grant it".into());
    }
    let versions = source.versions().filter(|_| !need.certain).map(|range| format!(" (operator {range})"));
    let why = (!source.why.is_empty()).then(|| format!("{}{}", source.why, versions.unwrap_or_default()));
    let without = (!source.without.is_empty()).then(|| format!("without it, {}", source.without));
    [why, without].into_iter().flatten().reduce(|why, without| format!("{why}; {without}"))
}

fn not_served(scales: &Scales, groups: &[Group]) -> Vec<Finding> {
    let mut absent = BTreeMap::<String, (Level, &Need)>::new();
    for standing in groups.iter().map(|group| group.standing) {
        for (need, _) in standing.needs() {
            let asked = &need.permission;
            // Discovery never lists `finalizers`, and manifests may grant any subresource.
            let listed = || need.kind.as_ref().is_none_or(|kind| kind.verbs_of(&asked.subresource).is_some());
            let (name, ceiling) = match (need.is_served(), need.is_from_manifest()) {
                (false, false) => (asked.kind(), Level::Required),
                (false, true) => (asked.kind(), Level::Optional),
                (true, false) if asked.subresource != "finalizers" && !listed() => (asked.object(), Level::Optional),
                _ => continue,
            };
            let level = scales.level(need, standing).min(ceiling);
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

fn missing_kinds(kinds: &[(&String, &Need)], severity: Severity) -> Finding {
    let summary = format!("the cluster does not serve {}", some_of(kinds.iter().map(|(name, _)| name), 4));
    let fix = if kinds.iter().all(|(_, need)| need.is_from_manifest()) {
        "nothing, if the operator does not use it; else install its CRD"
    } else {
        "install the CRD (`helm upgrade` never does), or correct the name"
    };
    Finding { details: purposes(kinds), ..Finding::new(Reason::ResourceNotServed, severity, summary, fix) }
}

fn kinds_of_down_apis(kinds: &[(&String, &Need)], severity: Severity) -> Finding {
    let apis: BTreeSet<_> = kinds.iter().filter_map(|(_, need)| need.down_api.as_ref()).collect();
    let summary = format!(
        "cannot tell whether the cluster serves {}: the aggregated API {} does not answer",
        some_of(kinds.iter().map(|(name, _)| name), 4),
        some_of(apis, 4)
    );
    let fix = "see why in `kubectl get apiservices`, and check the pods behind its Service";
    Finding { details: purposes(kinds), ..Finding::new(Reason::Unreachable, severity, summary, fix) }
}

fn purposes(kinds: &[(&String, &Need)]) -> Vec<String> {
    kinds.iter().filter_map(|(name, need)| Some(format!("{name}: {}", purpose(need)?))).collect()
}

fn absent(ledger: &Ledger) -> impl Iterator<Item = Finding> {
    let table = [
        (
            Presence::Missing,
            Reason::NamespaceMissing,
            Severity::Error,
            "no such namespace",
            "correct the name in the operator's list of namespaces, or create the namespace",
        ),
        (
            Presence::Terminating,
            Reason::NamespaceTerminating,
            Severity::Warning,
            "being deleted",
            "take it off the operator's list of namespaces once its resources are gone",
        ),
    ];
    table.into_iter().filter_map(|(presence, reason, severity, state, fix)| {
        let places = ledger.places.iter().filter(|(_, standing)| standing.presence == presence);
        let namespaces: Vec<Namespace> = places.filter_map(|(place, _)| place.namespace().cloned()).collect();
        let summary = format!("{state}: {}", some_of(&namespaces, 5));
        (!namespaces.is_empty()).then(|| Finding { namespaces, ..Finding::new(reason, severity, summary, fix) })
    })
}
