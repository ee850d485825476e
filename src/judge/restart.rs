//! Whether the operator would come back from a restart.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Facts,
    finding::located,
    ledger::{Group, Presence, Verdict},
};
use crate::{
    requirements::{
        plan::Need,
        profile::{Level, Reach},
        rules::phrases,
    },
    text::{some_joined, some_of},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restart {
    pub safe: bool,
    /// What to mend first.
    pub blockers: Vec<String>,
}

impl Restart {
    /// The only source of advice to restart.
    pub fn advice(&self) -> String {
        if self.safe {
            return "restart the operator's pod; that is safe now".into();
        }
        format!("first {}; until then the operator could not start again", some_joined(&self.blockers, 2, ", and "))
    }
}

/// What a running operator has shown that it can start without, which matters when its version is unknown.
#[derive(Default)]
pub struct Evidence {
    /// Kinds that only some versions watch, and that have been available at some time in this run of the operator.
    available: BTreeSet<String>,
    revision: u64,
}

impl Evidence {
    pub fn gather(&mut self, facts: &Facts) {
        if facts.port.is_closed() {
            *self = Self::default();
        } else if std::mem::replace(&mut self.revision, facts.ledger.revision) != facts.ledger.revision {
            let needs = facts.ledger.places.values().flat_map(super::ledger::Standing::needs);
            let met = needs.filter(|(need, verdict)| !need.certain && need.source.startup && is_met(need, *verdict));
            self.available.extend(met.map(|(need, _)| need.permission.kind()));
        }
    }

    /// An operator that we did not see start may have lost a CRD since; a chart that never granted the kind is firmer.
    fn waives(&self, facts: &Facts, need: &Need, verdict: Verdict) -> bool {
        let started_without = facts.port.up_since.is_some() && (facts.port.saw_start || verdict == Verdict::Denied);
        let ran_without = started_without && !self.available.contains(&need.permission.kind());
        !need.certain && (ran_without || facts.config.disk.starts_partially)
    }
}

fn is_met(need: &Need, verdict: Verdict) -> bool {
    verdict == Verdict::Allowed && need.is_served()
}

pub fn assess(facts: &Facts, evidence: &Evidence, groups: &[Group]) -> Restart {
    let mut blockers = Vec::new();
    if !facts.config.faults.is_empty() || facts.config.unreadable.is_some() {
        blockers.push("mend the operator's config".into());
    }
    let unreviewed = groups.is_empty() || groups.iter().any(|group| group.standing.reviewed.is_none());
    if facts.outage.is_some() {
        blockers.push("wait until the API server answers this account".into());
    } else if unreviewed {
        blockers.push("wait until every namespace has been checked".into());
    }
    if !unreviewed {
        blockers.extend(unmet_at_start(facts, evidence, groups));
    }
    let failing = facts
        .watches
        .iter()
        .filter(|(_, watch)| watch.is_required() && watch.failing.is_some() && facts.outage.is_none());
    let failing: BTreeSet<_> = failing.map(|(id, _)| &id.resource).collect();
    if blockers.is_empty() && !failing.is_empty() {
        blockers.push(format!("find out why watches on {} fail", some_of(failing, 2)));
    }
    Restart { safe: blockers.is_empty(), blockers }
}

fn unmet_at_start(facts: &Facts, evidence: &Evidence, groups: &[Group]) -> Vec<String> {
    let scales = facts.ledger.scales();
    let unmet = |group: &'_ Group<'_>| -> Vec<(Need, Verdict)> {
        let blocks = |(need, verdict): &(&Need, Verdict)| {
            need.source.startup
                && !is_met(need, *verdict)
                && scales.applies(need)
                && !evidence.waives(facts, need, *verdict)
        };
        group.standing.needs().filter(blocks).map(|(need, verdict)| (need.clone(), verdict)).collect()
    };
    let mut unmet: Vec<_> = groups.iter().map(|group| (group, unmet(group))).collect();
    let serves_someone = |(group, unmet): &(&Group, Vec<_>)| {
        unmet.is_empty() && group.namespaces.iter().any(|namespace| facts.ledger.is_tenant(namespace))
    };
    if facts.config.disk.starts_partially && unmet.iter().any(serves_someone) {
        for (_, needs) in &mut unmet {
            needs.retain(|(need, _)| need.source.scope != Reach::Watched);
        }
    }

    let kinds = unmet.iter().flat_map(|(_, needs)| needs).filter(|(need, _)| !need.is_served());
    let kinds: BTreeMap<_, _> = kinds.map(|(need, _)| (need.permission.kind(), need)).collect();
    let install = kinds.into_iter().map(|(kind, need)| (need, format!("install the CRD {kind}")));
    let grant = unmet.iter().filter_map(|(group, needs)| {
        let refused: Vec<_> =
            needs.iter().filter(|(_, verdict)| *verdict != Verdict::Allowed).map(|(need, _)| need).collect();
        let surest = refused.iter().max_by_key(|need| need.certain)?;
        let what = some_of(phrases(refused.iter().map(|need| &need.permission)), 1);
        let step = match group.standing.presence {
            Presence::Missing => format!("correct or create the namespace {}", some_of(&group.namespaces, 3)),
            _ => format!("add a binding {} for {what}", located(&group.namespaces)),
        };
        Some((*surest, step))
    });
    let mut steps: Vec<_> = install.chain(grant).collect();
    steps.sort_by_key(|(need, _)| !need.certain);
    steps.into_iter().map(|(need, step)| step + &condition(need)).collect()
}

fn condition(need: &Need) -> String {
    need.source
        .versions()
        .filter(|_| !need.certain)
        .map(|range| format!(" (if the operator is {range})"))
        .unwrap_or_default()
}

/// Whether something is lacking that every version in question needs at start.
pub fn surely_lacks(facts: &Facts) -> bool {
    let scales = facts.ledger.scales();
    facts.ledger.places.values().flat_map(super::ledger::Standing::needs).any(|(need, verdict)| {
        need.certain && need.source.startup && scales.applies(need) && (verdict == Verdict::Denied || !need.is_served())
    })
}

/// With no version given: what is lacking that some version cannot work without.
pub fn suspects(groups: &[Group], wanted: impl Fn(&Need) -> bool) -> Vec<String> {
    let needs =
        groups.iter().filter(|group| group.standing.reviewed.is_some()).flat_map(|group| group.standing.needs());
    let lacking = needs.filter(|(need, verdict)| {
        !need.certain && need.source.level == Level::Required && !is_met(need, *verdict) && wanted(need)
    });
    let mut by_versions = BTreeMap::<_, Vec<&Need>>::new();
    lacking.for_each(|(need, _)| by_versions.entry((need.source.versions(), need.is_served())).or_default().push(need));
    let describe = |((versions, served), needs): ((Option<String>, bool), Vec<&Need>)| {
        let what = if served {
            some_joined(phrases(needs.iter().map(|need| &need.permission)), 2, "; ")
        } else {
            format!("the CRD {}", some_of(needs.iter().map(|need| need.permission.kind()).collect::<BTreeSet<_>>(), 2))
        };
        format!("operator {} needs {what}", versions.unwrap_or_default())
    };
    by_versions.into_iter().map(describe).collect()
}
