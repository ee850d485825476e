//! Findings about the operator's configuration.

use super::{
    access::grant_advice,
    finding::{Finding, Reason, Severity},
    restart::RestartSafety,
};
use crate::{
    spec::{
        names::{Namespace, Target, WatchedNamespaces},
        profile::Level,
        rules::phrases,
    },
    state::{
        State,
        access::{EnabledFeatures, NamespacePhase},
        config::OperatorConfig,
    },
    text::truncated_list,
};

pub(super) fn findings(state: &State, restart: &RestartSafety) -> Vec<Finding> {
    let mut findings: Vec<_> = [invalid(&state.config), unreadable(&state.config)].into_iter().flatten().collect();
    // An invalid file is the one thing to fix first, so drift is not reported beside it.
    if state.config.errors.is_empty() {
        findings.extend(unwatched_namespaces(state, restart).or_else(|| other_drift(&state.config, restart)));
    }
    findings.extend(features_left_off(state, restart));
    findings
}

fn invalid(config: &OperatorConfig) -> Option<Finding> {
    let (first, rest) = config.errors.split_first()?;
    let details = rest.iter().take(10).map(|error| format!("{}; {}", error.summary, error.fix)).collect();
    Some(Finding { details, ..Finding::new(Reason::ConfigInvalid, Severity::Error, first.summary.clone(), &first.fix) })
}

fn unreadable(config: &OperatorConfig) -> Option<Finding> {
    let cause = config.unreadable.as_ref()?;
    let effect = if config.never_read { "nothing is checked yet" } else { "the last good settings stay in use" };
    let summary = format!("the operator's config is unreadable, so {effect}: {cause}");
    let severity = Severity::error_if(config.never_read);
    Some(Finding::new(Reason::ConfigUnreadable, severity, summary, "restore the ConfigMap and its mount"))
}

/// The config on disk names namespaces that the running operator does not watch.
fn unwatched_namespaces(state: &State, restart: &RestartSafety) -> Option<Finding> {
    let Some(WatchedNamespaces::Named(watched)) = &state.config.running.scope else { return None };
    let namespaces: Vec<_> = match state.config.disk.scope.as_ref()? {
        WatchedNamespaces::All => Vec::new(),
        WatchedNamespaces::Named(named) if named.is_subset(watched) => return None,
        WatchedNamespaces::Named(named) => named.difference(watched).cloned().collect(),
    };
    let features = state.access.features();
    let unbound = truncated_list(namespaces.iter().filter(|namespace| needs_binding(state, &features, namespace)), 5);
    let fix = if unbound.is_empty() {
        restart.advice()
    } else {
        format!("add this binding first: the operator's RoleBinding in {unbound}; {}", grant_advice(state))
    };
    let named = if namespaces.is_empty() { "all namespaces".into() } else { truncated_list(&namespaces, 5) };
    let summary = format!("the config names {named}, which the running operator does not watch");
    let details = vec!["it takes its namespaces when it starts, unless dynamic namespaces are on".into()];
    Some(Finding { namespaces, details, ..Finding::new(Reason::ConfigDrift, Severity::Error, summary, fix) })
}

/// Whether the operator lacks a required permission there, which a binding could give it.
fn needs_binding(state: &State, features: &EnabledFeatures, namespace: &Namespace) -> bool {
    let Some(namespace_access) = state.access.targets.get(&Target::In(namespace.clone())) else { return false };
    namespace_access.phase != NamespacePhase::Terminating
        && features.denied(namespace_access).iter().any(|(_, level)| *level == Level::Required)
}

/// A permission or a CRD that the operator looks for only at start has come since.
fn features_left_off(state: &State, restart: &RestartSafety) -> Option<Finding> {
    let needs = state.available_since_start();
    if needs.is_empty() {
        return None;
    }
    let tried = truncated_list(phrases(needs.iter().map(|need| &need.permission)), 2);
    let summary = format!("`{tried}` works now, but did not when the operator started, and it does not try again");
    let effects = needs.iter().map(|need| &need.source.without).filter(|without| !without.is_empty());
    let details = effects.map(|without| format!("until it restarts, {without}")).collect();
    Some(Finding { details, ..Finding::new(Reason::ConfigDrift, Severity::Warning, summary, restart.advice()) })
}

/// Settings that the operator reads only at start have changed on disk.
fn other_drift(config: &OperatorConfig, restart: &RestartSafety) -> Option<Finding> {
    let OperatorConfig { disk, running, .. } = config;
    let mut settings = vec![
        ("namespaces", disk.scope != running.scope),
        ("label selector", disk.selector != running.selector),
        ("Lease", disk.lease != running.lease && disk.lease.is_some() == running.lease.is_some()),
        ("health port", disk.health_url != running.health_url),
    ];
    settings.extend(disk.switches.iter().map(|(name, on)| (name.as_str(), running.switches.get(name) != Some(on))));
    let differing = truncated_list(settings.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name), 8);
    if differing.is_empty() {
        return None;
    }
    let summary = format!("the running operator still uses its earlier settings for: {differing}");
    Some(Finding::new(Reason::ConfigDrift, Severity::Warning, summary, restart.advice()))
}
