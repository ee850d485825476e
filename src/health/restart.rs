//! Whether the operator would come back from a restart.
//!
//! A restart is safe only when nothing is in its way and every answer is newer than the last thing that was.
//! Two things can be in its way: a *fault*, which somebody must fix, and a *doubt*, which is a request that fails.
//! When the last of them goes, every namespace is reviewed again, because one may have been broken as another was fixed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::{
    health::finding::located,
    spec::{
        plan::RequiredPermission,
        profile::{Level, RequirementScope},
        rules::phrases,
    },
    state::{
        Policy, State,
        access::{AccessDecision, NamespaceAccess, NamespaceGroup, NamespacePhase},
        election,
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
    /// The only source of advice to restart.
    pub fn advice(&self) -> String {
        if self.safe {
            return "restart the operator's pod; that is safe now".into();
        }
        format!("first {}; until then the operator may not start again", truncated_join(&self.blockers, 2, ", and "))
    }
}

/// Decides whether a restart is safe, and has the answers renewed when they are too old for that.
#[derive(Default)]
pub struct RestartCheck {
    start: SeenStart,
    /// Every namespace is to be reviewed again as soon as nothing is in the way.
    review_due: bool,
    /// What the last assessment saw.
    reasons: Reasons,
}

/// The reasons to restart the operator that hold now. Each new one has the answers renewed before it is acted on.
#[derive(Clone, Copy, Default)]
struct Reasons {
    /// Those for which `/livez` asks for a restart.
    requested: [bool; 2],
    /// Those for which a finding only advises one.
    advised: [bool; 3],
}

impl Reasons {
    fn of(state: &State, policy: &Policy, now: Instant) -> Self {
        let is_long_stalled =
            state.stalls.queues.values().any(|queue| queue.is_worth_a_restart(policy.restart_after, now));
        let is_stalled = state.stalls.stalled().next().is_some();
        Self {
            requested: [state.port.is_stuck(), is_long_stalled],
            advised: [is_stalled, state.config.has_drifted(), election::leaderless_for(state).is_some()],
        }
    }

    fn all(self) -> impl Iterator<Item = bool> {
        self.requested.into_iter().chain(self.advised)
    }

    fn any_new_since(self, earlier: Self) -> bool {
        self.all().zip(earlier.all()).any(|(holds, held)| holds && !held)
    }
}

impl RestartCheck {
    /// `wait_is_over` says that a restart which was held back may now be asked for again.
    pub fn assess(&mut self, state: &mut State, policy: &Policy, wait_is_over: bool, now: Instant) -> RestartSafety {
        self.start.update(state);
        let (faults, doubts) = (faults(state, &self.start), doubts(state));
        // A brief outage is common, and a burst of reviews after each would load a server that is struggling.
        let long_outage = state.outage.as_ref().is_some_and(|outage| outage.outlasts(policy.grace));
        let reasons = Reasons::of(state, policy, now);
        self.review_due |= !faults.is_empty() || long_outage || wait_is_over && reasons.all().any(|holds| holds);
        self.review_due |=
            reasons.any_new_since(self.reasons) || reasons.requested.contains(&true) && !doubts.is_empty();
        self.reasons = reasons;

        let mut blockers = [faults, doubts].concat();
        if blockers.is_empty() {
            if std::mem::take(&mut self.review_due) {
                state.access.mark_all_stale();
            }
            blockers.extend(unfinished(state));
        }
        RestartSafety { safe: blockers.is_empty(), blockers }
    }
}

/// What the start that we saw shows the operator to start without, which matters when its version is unknown.
#[derive(Default)]
struct SeenStart {
    /// Reviews failed while the operator started, so we do not know what it had then.
    missed: bool,
    /// Kinds that only some versions watch, and that have been available at some time since that start.
    available: BTreeSet<String>,
    /// Of the ledger that `available` reflects.
    revision: u64,
}

impl SeenStart {
    fn update(&mut self, state: &State) {
        if state.port.is_closed() {
            *self = Self::default();
        }
        if state.outage.is_some() && (state.port.is_closed() || !state.access.is_reviewed()) {
            self.missed = true;
        }
        if std::mem::replace(&mut self.revision, state.access.revision) != state.access.revision {
            let needs = state.access.targets.values().flat_map(NamespaceAccess::needs);
            let met =
                needs.filter(|(need, verdict)| !need.in_all_versions && need.source.startup && is_met(need, *verdict));
            self.available.extend(met.map(|(need, _)| need.permission.kind()));
        }
    }

    /// Whether the running operator was seen to start without `need`.
    fn did_without(&self, state: &State, need: &RequiredPermission) -> bool {
        let has_started = state.port.saw_start && !self.missed && state.port.up_since.is_some();
        // A feature that was off when it started proves nothing.
        let would_have_tried = state.config.running.has(&need.source.when) && need.source.provided.is_none();
        !need.in_all_versions && has_started && would_have_tried && !self.available.contains(&need.permission.kind())
    }
}

fn is_met(need: &RequiredPermission, verdict: AccessDecision) -> bool {
    verdict == AccessDecision::Allowed && !need.lacks_its_kind()
        || need.is_from_manifest() && need.level < Level::Required
}

/// What somebody must fix before the operator can start.
fn faults(state: &State, start: &SeenStart) -> Vec<String> {
    let mut faults = Vec::new();
    if !state.config.faults.is_empty() || state.config.unreadable.is_some() {
        faults.push("fix the operator's config".into());
    }
    if state.config.disk.partly_unchecked {
        faults.push("check the namespaces of its config that --namespace leaves out".into());
    }
    let unreadable = truncated_list(state.objects.unreadable(), 3);
    if !unreadable.is_empty() {
        faults.push(format!("correct or delete {unreadable}, which the operator cannot read"));
    }
    let mut groups = state.access.groups();
    groups.retain(|group| group.namespace_access.is_answered());
    faults.extend(unmet_at_start(state, start, &groups));
    for group in &groups {
        if let Some(need) = group.namespace_access.split_needs().next() {
            let what = truncated_list(phrases(group.namespace_access.split_needs().map(|need| &need.permission)), 2);
            faults.push(format!("grant {what} in one rule{}", condition(need)));
        }
    }
    faults
}

/// The requests that fail, and so leave us unable to tell.
fn doubts(state: &State) -> Vec<String> {
    if state.outage.is_some() {
        return vec!["wait until the API server answers this account".into()];
    }
    let failing = watched_at_start(state, WatchPhase::Failing);
    if failing.is_empty() {
        Vec::new()
    } else {
        vec![format!("find out why watches on {} fail", truncated_list(failing, 2))]
    }
}

/// The checks that are still under way.
fn unfinished(state: &State) -> Option<String> {
    if state.access.has_stale_answers() {
        return Some("wait until every namespace has been checked".into());
    }
    let mut unlisted = watched_at_start(state, WatchPhase::Listing);
    unlisted.extend(state.objects.unchecked().map(|id| &id.resource));
    (!unlisted.is_empty()).then(|| format!("wait until {} can be listed", truncated_list(unlisted, 2)))
}

/// The kinds that the operator must watch in order to start, and on which a watch of ours is in this phase.
fn watched_at_start(state: &State, phase: WatchPhase) -> BTreeSet<&String> {
    let matches = |watch: &WatchState| watch.phase == phase && (watch.need.source.startup || watch.is_required());
    state.watches.iter().filter(|(_, watch)| matches(watch)).map(|(id, _)| &id.resource).collect()
}

fn unmet_at_start(state: &State, start: &SeenStart, groups: &[NamespaceGroup]) -> Vec<String> {
    let features = state.access.features();
    let unmet = |group: &'_ NamespaceGroup<'_>| -> Vec<(RequiredPermission, AccessDecision)> {
        let blocks = |(need, verdict): &(&RequiredPermission, AccessDecision)| {
            need.source.startup && !is_met(need, *verdict) && features.applies(need) && !start.did_without(state, need)
        };
        group.namespace_access.needs().filter(blocks).map(|(need, verdict)| (need.clone(), verdict)).collect()
    };
    let mut unmet: Vec<_> = groups.iter().map(|group| (group, unmet(group))).collect();
    let serves_someone = |(group, unmet): &(&NamespaceGroup, Vec<_>)| {
        unmet.is_empty() && group.namespaces.iter().any(|namespace| state.access.is_tenant(namespace))
    };
    if state.config.disk.starts_partially && unmet.iter().any(serves_someone) {
        for (_, needs) in &mut unmet {
            needs.retain(|(need, _)| need.source.scope != RequirementScope::Watched);
        }
    }

    let kinds = unmet.iter().flat_map(|(_, needs)| needs).filter(|(need, _)| need.lacks_its_kind());
    let kinds: BTreeMap<_, _> = kinds.map(|(need, _)| (need.permission.kind(), need)).collect();
    let install = kinds.into_iter().map(|(kind, need)| match &need.down_api {
        Some(api) => (need, format!("bring back the aggregated API {api}")),
        None => (need, format!("install the CRD {kind}")),
    });
    let grant = unmet.iter().filter_map(|(group, needs)| {
        let refused: Vec<_> =
            needs.iter().filter(|(_, verdict)| *verdict != AccessDecision::Allowed).map(|(need, _)| need).collect();
        let surest = refused.iter().max_by_key(|need| need.in_all_versions)?;
        let what = truncated_list(phrases(refused.iter().map(|need| &need.permission)), 1);
        let step = match group.namespace_access.presence {
            NamespacePhase::Missing => {
                format!("correct or create the namespace {}", truncated_list(&group.namespaces, 3))
            }
            _ => format!("add a binding {} for {what}", located(&group.namespaces)),
        };
        Some((*surest, step))
    });
    let mut steps: Vec<_> = install.chain(grant).collect();
    steps.sort_by_key(|(need, _)| !need.in_all_versions);
    steps.into_iter().map(|(need, step)| step + &condition(need)).collect()
}

fn condition(need: &RequiredPermission) -> String {
    need.source
        .versions()
        .filter(|_| !need.in_all_versions)
        .map(|range| format!(" (if the operator is {range}; --operator-version settles that)"))
        .unwrap_or_default()
}

/// Whether something is lacking that every version in question needs at start.
pub fn surely_lacks(state: &State) -> bool {
    let features = state.access.features();
    state.access.targets.values().flat_map(NamespaceAccess::needs).any(|(need, verdict)| {
        need.in_all_versions
            && need.source.startup
            && features.applies(need)
            && (verdict == AccessDecision::Denied || need.lacks_its_kind() && need.down_api.is_none())
    })
}

/// With no version given: what is lacking that some version cannot work without.
pub fn suspects(groups: &[NamespaceGroup], wanted: impl Fn(&RequiredPermission) -> bool) -> Vec<String> {
    let needs = groups
        .iter()
        .filter(|group| group.namespace_access.reviewed.is_some())
        .flat_map(|group| group.namespace_access.needs());
    let lacking = needs.filter(|(need, verdict)| {
        !need.in_all_versions && need.source.level == Level::Required && !is_met(need, *verdict) && wanted(need)
    });
    let mut by_versions = BTreeMap::<_, Vec<&RequiredPermission>>::new();
    lacking.for_each(|(need, _)| by_versions.entry((need.source.versions(), need.is_served())).or_default().push(need));
    let describe = |((versions, served), needs): ((Option<String>, bool), Vec<&RequiredPermission>)| {
        let what = if served {
            truncated_join(phrases(needs.iter().map(|need| &need.permission)), 2, "; ")
        } else {
            format!(
                "the CRD {}",
                truncated_list(needs.iter().map(|need| need.permission.kind()).collect::<BTreeSet<_>>(), 2)
            )
        };
        format!("operator {} needs {what}", versions.unwrap_or_default())
    };
    by_versions.into_iter().map(describe).collect()
}
