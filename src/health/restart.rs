//! Whether the operator would come back from a restart.
//!
//! A restart is safe only when nothing blocks it, and every answer is newer than the last blocker. A blocker is a fault
//! that somebody must fix, or a failing request that leaves us unable to tell. When the last one goes, every namespace
//! is reviewed again, because one may have been broken as another was fixed. The same happens when a new reason to
//! restart appears.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use super::{finding::location, namespaces::stop_watching, stalls};
use crate::{
    spec::{
        plan::RequiredPermission,
        profile::RequirementScope,
        rules::{Permission, phrases},
    },
    state::{
        State,
        access::{AccessDecision, AccessState, NamespaceGroup, NamespacePhase},
        watches::{WatchPhase, WatchState},
    },
    text::{truncated_join, truncated_list},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RestartSafety {
    pub safe: bool,
    /// What to fix first.
    pub blockers: Vec<String>,
}

impl RestartSafety {
    /// The advice to restart, or what to do first. No other text advises a restart.
    pub fn advice(&self) -> String {
        if self.safe {
            return "restart the operator's pod; that is safe now".into();
        }
        format!("first {}; until then the operator may not start again", truncated_join(&self.blockers, 2, ", and "))
    }
}

/// What to add to a fix that makes `permissions` work, if the operator tries one of them only at start.
pub fn restart_caveat<'a>(access: &AccessState, permissions: impl Iterator<Item = &'a Permission>) -> Option<String> {
    let tried: BTreeSet<_> = permissions.filter(|permission| access.is_wanted_at_start(permission)).collect();
    let tried = truncated_list(phrases(tried), 2);
    (!tried.is_empty()).then(|| {
        format!(
            "the operator tries `{tried}` only when it starts, so if that failed then, it also needs a restart, \
             once that is safe"
        )
    })
}

pub(super) struct RestartCheck {
    pub safety: RestartSafety,
    /// Nothing blocks a restart, but the answers are too old to call it safe.
    pub review_now: bool,
    pub history: RestartCheckHistory,
}

#[derive(Clone, Default)]
pub(super) struct RestartCheckHistory {
    /// Every namespace is to be reviewed again as soon as nothing blocks a restart.
    review_due: bool,
    reasons: BTreeSet<RestartReason>,
}

/// A reason to advise a restart. For the first two, `/livez` also asks for one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RestartReason {
    PortStuck,
    LongStall,
    Stall,
    ConfigDrift,
    FeatureLeftOff,
    NoLeader,
}

pub(super) fn assess(state: &State, groups: &[NamespaceGroup], now: Instant) -> RestartCheck {
    let earlier = &state.history.restart_check;
    let faults = faults(state, groups);
    let failing_requests = failing_requests(state);
    let reasons = restart_reasons(state, now);

    // A brief outage is common, and a burst of reviews after each would load a server that is struggling.
    let is_long_outage = state.outage.as_ref().is_some_and(|outage| outage.outlasts(state.policy.grace));
    let livez_would_ask = reasons.contains(&RestartReason::PortStuck) || reasons.contains(&RestartReason::LongStall);
    let review_due = earlier.review_due
        || !faults.is_empty()
        || is_long_outage
        || (livez_would_ask && failing_requests.is_some())
        || !reasons.is_subset(&earlier.reasons)
        || (state.restarts.wait_just_ended && !reasons.is_empty());

    let mut blockers = faults;
    blockers.extend(failing_requests);
    let review_now = review_due && blockers.is_empty();
    if blockers.is_empty() {
        blockers.extend(checks_in_progress(state, review_now));
    }
    RestartCheck {
        safety: RestartSafety { safe: blockers.is_empty(), blockers },
        review_now,
        history: RestartCheckHistory { review_due: review_due && !review_now, reasons },
    }
}

fn restart_reasons(state: &State, now: Instant) -> BTreeSet<RestartReason> {
    let reasons = [
        (RestartReason::PortStuck, state.port.is_stuck()),
        (RestartReason::LongStall, stalls::is_long(state, now)),
        (RestartReason::Stall, state.stalls.stalled().next().is_some()),
        (RestartReason::ConfigDrift, state.config.has_drifted()),
        (RestartReason::FeatureLeftOff, !state.available_since_start().is_empty()),
        (RestartReason::NoLeader, state.leaderless_for().is_some()),
    ];
    reasons.into_iter().filter(|(_, holds)| *holds).map(|(reason, _)| reason).collect()
}

/// What somebody must fix before the operator can start.
fn faults(state: &State, groups: &[NamespaceGroup]) -> Vec<String> {
    let mut faults = Vec::new();
    if !state.config.errors.is_empty() || state.config.unreadable.is_some() {
        faults.push("fix the operator's config".into());
    }
    if state.config.disk.partly_unchecked {
        faults.push("check the namespaces of its config that --namespace leaves out".into());
    }
    let unreadable = truncated_list(state.objects.unreadable(), 3);
    if !unreadable.is_empty() {
        faults.push(format!("correct or delete {unreadable}, which the operator cannot read"));
    }
    let answered: Vec<_> = groups.iter().filter(|group| group.namespace_access.is_answered()).collect();
    faults.extend(steps_to_start(state, &answered));
    for group in answered {
        let split = group.namespace_access.split_needs();
        if let Some(first) = split.first() {
            let permissions = truncated_list(phrases(split.iter().map(|need| &need.permission)), 2);
            faults.push(format!("grant {permissions} in one rule{}", version_caveat(first)));
        }
    }
    faults
}

/// The blocker for requests that fail, and so leave us unable to tell.
fn failing_requests(state: &State) -> Option<String> {
    if state.outage.is_some() {
        return Some("wait until the API server answers this account".into());
    }
    let failing = watched_at_start(state, WatchPhase::Failing);
    (!failing.is_empty()).then(|| format!("find out why watches on {} fail", truncated_list(failing, 2)))
}

/// The blocker for reviews and lists that have not ended.
fn checks_in_progress(state: &State, review_now: bool) -> Option<String> {
    if review_now || state.access.has_stale_answers() {
        return Some("wait until every namespace has been checked".into());
    }
    let mut unlisted = watched_at_start(state, WatchPhase::Listing);
    unlisted.extend(state.objects.unchecked().map(|id| &id.resource));
    (!unlisted.is_empty()).then(|| format!("wait until {} can be listed", truncated_list(unlisted, 2)))
}

/// The kinds that the operator must watch in order to start, and on which a watch of ours is in this phase.
fn watched_at_start(state: &State, phase: WatchPhase) -> BTreeSet<&String> {
    let matches = |watch: &WatchState| watch.phase == phase && (watch.need.source.startup || watch.is_required());
    // Thousands of watches are on a few kinds, and `collect` would sort them all.
    let mut kinds = BTreeSet::new();
    kinds.extend(state.watches.iter().filter(|(_, watch)| matches(watch)).map(|(id, _)| &id.resource));
    kinds
}

/// What the operator needs at start and lacks in one group of namespaces.
struct UnmetNeeds<'a> {
    group: &'a NamespaceGroup<'a>,
    needs: Vec<(&'a RequiredPermission, AccessDecision)>,
}

fn unmet_at_start<'a>(state: &State, groups: &[&'a NamespaceGroup<'a>]) -> Vec<UnmetNeeds<'a>> {
    let features = state.access.features();
    let blocks_start = |(need, decision): &(&RequiredPermission, AccessDecision)| {
        need.source.startup
            && !decision.satisfies(need)
            && features.applies(need)
            && !state.operator_started_without(need)
    };
    let mut all = Vec::new();
    for group in groups {
        all.push(UnmetNeeds { group, needs: group.namespace_access.needs().filter(blocks_start).collect() });
    }

    // An operator that tolerates forbidden namespaces starts as long as it can serve one.
    let serves_a_tenant = all.iter().any(|unmet| {
        unmet.needs.is_empty() && unmet.group.namespaces.iter().any(|namespace| state.access.is_tenant(namespace))
    });
    if state.config.disk.starts_partially && serves_a_tenant {
        for unmet in &mut all {
            unmet.needs.retain(|(need, _)| need.source.scope != RequirementScope::Watched);
        }
    }
    all
}

/// The CRDs to install and the bindings to add, with those that every version needs first.
fn steps_to_start(state: &State, groups: &[&NamespaceGroup]) -> Vec<String> {
    let all_unmet = unmet_at_start(state, groups);
    let mut steps = Vec::new();

    let needs = all_unmet.iter().flat_map(|unmet| &unmet.needs).map(|(need, _)| *need);
    let missing_kinds: BTreeMap<_, _> =
        needs.filter(|need| need.is_resource_missing()).map(|need| (need.permission.kind(), need)).collect();
    for (kind, need) in missing_kinds {
        let step = match &need.down_api {
            Some(api) => format!("bring back the aggregated API {api}"),
            None => format!("install the CRD {kind}"),
        };
        steps.push((need, step));
    }

    for UnmetNeeds { group, needs } in &all_unmet {
        let denied: Vec<_> =
            needs.iter().filter(|(_, decision)| *decision != AccessDecision::Allowed).map(|(need, _)| *need).collect();
        let Some(surest) = denied.iter().max_by_key(|need| need.in_all_versions) else { continue };
        let step = if group.namespace_access.phase == NamespacePhase::Missing {
            format!("correct or create the namespace {}", truncated_list(&group.namespaces, 3))
        } else if group.namespace_access.phase == NamespacePhase::Terminating {
            stop_watching(state, &group.namespaces)
        } else {
            let permissions = truncated_list(phrases(denied.iter().map(|need| &need.permission)), 1);
            format!("add a binding {} for {permissions}", location(&group.namespaces))
        };
        steps.push((surest, step));
    }

    steps.sort_by_key(|(need, _)| !need.in_all_versions);
    steps.into_iter().map(|(need, step)| step + &version_caveat(need)).collect()
}

/// What to add to a step that only some versions of the operator need.
fn version_caveat(need: &RequiredPermission) -> String {
    match need.source.versions() {
        Some(range) if !need.in_all_versions => {
            format!(" (if the operator is {range}; --operator-version settles that)")
        }
        _ => String::new(),
    }
}
