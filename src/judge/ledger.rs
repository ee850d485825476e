//! What the API server has answered, for each place in the plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use serde::{Deserialize, Serialize};

use super::trouble::{Failing, Trouble};
use crate::requirements::{
    names::{Namespace, Place},
    plan::{Demand, Need, Plan},
    profile::Level,
    rules::{Permission, Rules},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Denied,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Exists,
    Terminating,
    Missing,
    #[default]
    Unknown,
}

/// How much to take on trust from a rules review, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Listed,
    IfComplete,
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Whether the last rules review listed it; `None` before the first.
    pub listed: Option<bool>,
    pub verdict: Verdict,
}

/// One place's answers, in the order of its demand's checks.
#[derive(Clone, Debug)]
pub struct Standing {
    pub demand: Arc<Demand>,
    pub answers: Vec<Answer>,
    /// Whether its rules review told the whole truth.
    pub complete: bool,
    pub reviewed: Option<Instant>,
    /// Set when it is to be reviewed out of turn.
    pub stale: Option<Trust>,
    /// Counts the times it was marked stale, so that a mark made during a review is not lost.
    pub marks: u64,
    /// Set while an authorizer fails on a required check.
    pub unsure: Option<Failing>,
    /// What the authorizer added to a refusal, such as a binding whose Role is gone.
    pub hint: String,
    pub presence: Presence,
    pub located: Option<Instant>,
    /// Whether a RoleBinding there names us.
    pub bound: bool,
}

impl Standing {
    fn new(demand: Arc<Demand>, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else {
            return Self {
                answers: vec![Answer::default(); demand.checks.len()],
                demand,
                complete: true,
                reviewed: None,
                stale: Some(Trust::Listed),
                marks: 0,
                unsure: None,
                hint: String::new(),
                presence: Presence::Unknown,
                located: None,
                bound: false,
            };
        };
        let answers: Vec<_> = demand.checks.iter().map(|check| earlier.answer(check)).collect();
        let unasked = answers.iter().any(|answer| answer.listed.is_none());
        Self { demand, answers, stale: earlier.stale.or(unasked.then_some(Trust::Listed)), ..earlier }
    }

    pub fn mark_stale(&mut self, trust: Trust) {
        self.stale = self.stale.max(Some(trust));
        self.marks += 1;
    }

    fn answer(&self, check: &Permission) -> Answer {
        self.demand.checks.binary_search(check).map(|index| self.answers[index]).unwrap_or_default()
    }

    pub fn verdict(&self, check: &Permission) -> Verdict {
        self.answer(check).verdict
    }

    pub fn needs(&self) -> impl Iterator<Item = (&Need, Verdict)> + Clone {
        self.demand.needs.iter().map(|(check, need)| (&**need, self.answers[*check].verdict))
    }

    /// The answers that `rules` imply, and the checks that only an access review can settle.
    /// A check whose listing has not changed keeps its verdict, so a lasting denial costs nothing.
    pub fn reconcile(&self, rules: &Rules, trust: Trust) -> (Vec<Answer>, Vec<usize>) {
        let ask_all = trust == Trust::Nothing || trust == Trust::IfComplete && !rules.complete;
        let mut answers = self.answers.clone();
        let mut open = Vec::new();
        for (index, (check, answer)) in self.demand.checks.iter().zip(&mut answers).enumerate() {
            let listed = rules.grant(check);
            let changed = answer.listed.replace(listed) != Some(listed);
            if ask_all || changed && !listed {
                open.push(index);
            } else if changed {
                answer.verdict = Verdict::Allowed;
            }
        }
        (answers, open)
    }

    /// Checks whose verdict could change without a trace in the rules.
    pub fn doubtful(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|check| self.is_doubtful(*check))
    }

    /// Those of them that are required and not allowed.
    pub fn failing_in_doubt(&self) -> impl Iterator<Item = usize> + Clone {
        let required =
            self.demand.needs.iter().filter(|(_, need)| need.level == Level::Required).map(|(check, _)| *check);
        required.filter(|check| self.answers[*check].verdict != Verdict::Allowed && self.is_doubtful(*check))
    }

    fn is_doubtful(&self, check: usize) -> bool {
        let Answer { listed, verdict } = self.answers[check];
        !self.complete || verdict == Verdict::Unknown || listed != Some(verdict == Verdict::Allowed)
    }

    pub fn note_presence(&mut self, told: Presence, now: Instant) {
        // A RoleBinding can only live in a namespace that exists.
        self.presence = if told == Presence::Unknown && self.bound { Presence::Exists } else { told };
        self.located = Some(now);
    }

    /// Notes whether a required check has just gone unanswered.
    pub fn note_doubt(&mut self, cause: Option<Trouble>, now: Instant) {
        if !self.needs().any(|(need, verdict)| need.level == Level::Required && verdict == Verdict::Unknown) {
            self.unsure = None;
        } else if let Some(cause) = cause {
            Failing::extend(&mut self.unsure, cause, now);
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub plan: Option<Plan>,
    pub places: BTreeMap<Place, Standing>,
    /// What ClusterRoleBindings grant.
    pub cluster_rules: Rules,
    /// Rises when the plan or an answer changes.
    pub revision: u64,
}

impl Ledger {
    /// Keeps every answer that the new plan still asks for, so untouched namespaces see no blip.
    pub fn adopt(&mut self, plan: Plan) {
        let mut earlier = std::mem::take(&mut self.places);
        for (place, demand) in &plan.places {
            self.places.insert(place.clone(), Standing::new(demand.clone(), earlier.remove(place)));
        }
        self.plan = Some(plan);
        self.revision += 1;
    }

    /// Stores a review's result. A place marked stale since that review began stays so.
    pub fn record(&mut self, place: &Place, reviewed: Standing) {
        if let Some(standing) = self.places.get_mut(place) {
            self.revision += u64::from(standing.answers != reviewed.answers);
            let stale = standing.stale.filter(|_| standing.marks != reviewed.marks);
            *standing = Standing { stale, marks: standing.marks, ..reviewed };
        }
    }

    pub fn mark_stale(&mut self, place: &Place) {
        if let Some(standing) = self.places.get_mut(place) {
            standing.mark_stale(Trust::Listed);
        }
    }

    pub fn mark_all_stale(&mut self) {
        for standing in self.places.values_mut() {
            standing.mark_stale(Trust::Listed);
        }
    }

    pub fn stale(&self) -> Vec<Place> {
        self.places.iter().filter(|(_, standing)| standing.stale.is_some()).map(|(place, _)| place.clone()).collect()
    }

    pub fn is_current(&self) -> bool {
        self.plan.is_some() && self.places.values().all(|standing| standing.stale.is_none())
    }

    pub fn lacks_a_required_kind(&self) -> bool {
        let lacking = |(need, _): (&Need, _)| need.level == Level::Required && need.lacks_its_kind();
        self.places.values().flat_map(Standing::needs).any(lacking)
    }

    /// Then the denial is the finding, and the Lease tells nothing more.
    pub fn refuses_leases(&self) -> bool {
        let own = self.own();
        let refused = |(need, verdict): (&Need, _)| need.permission.resource == "leases" && verdict == Verdict::Denied;
        own.into_iter().flat_map(Standing::needs).any(refused)
    }

    /// What to grant so that no finding is left, with all that a newly granted start-up test would turn on.
    pub fn missing(&self) -> BTreeMap<Place, BTreeSet<&Permission>> {
        let mut scales = self.scales();
        let own = self.own();
        let refused = own.map(|standing| scales.refused(standing)).unwrap_or_default();
        let mended = |test: &Need| refused.iter().any(|(need, _)| need.permission == test.permission);
        let tests = own.into_iter().flat_map(Standing::needs).filter(|(need, _)| mended(need));
        scales.features.extend(tests.filter_map(|(need, _)| need.source.decides.as_deref()));

        let present = self.places.iter().filter(|(_, standing)| standing.presence != Presence::Missing);
        let lacking = |standing| scales.refused(standing).into_iter().map(|(need, _)| &need.permission).collect();
        present.map(|(place, standing)| (place.clone(), lacking(standing))).collect()
    }

    fn own(&self) -> Option<&Standing> {
        self.places.get(&Place::In(self.plan.as_ref()?.own.clone()))
    }

    pub fn is_tenant(&self, namespace: &Namespace) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.tenants.contains(namespace))
    }

    /// Whether cluster-wide grants leave nothing to ask in a namespace.
    pub fn covers(&self, demand: &Demand) -> bool {
        demand.checks.iter().all(|check| self.cluster_rules.grant(check))
    }

    /// The places that take a rules review of their own.
    pub fn visited(&self) -> Vec<(&Place, &Standing)> {
        let mut covered = BTreeMap::new();
        let mut is_covered =
            |demand: &Arc<Demand>| *covered.entry(Arc::as_ptr(demand)).or_insert_with(|| self.covers(demand));
        self.places
            .iter()
            .filter(|(place, standing)| **place == Place::Cluster || !is_covered(&standing.demand))
            .collect()
    }

    /// Weighs needs by the features that the operator's own start-up tests would turn on.
    pub fn scales(&self) -> Scales<'_> {
        let own = self.own();
        let tests = own.into_iter().chain(self.places.get(&Place::Cluster)).flat_map(Standing::needs);
        let passed = tests.filter(|(need, verdict)| *verdict == Verdict::Allowed && need.is_served());
        Scales { features: passed.filter_map(|(need, _)| need.source.decides.as_deref()).collect() }
    }
}

pub struct Scales<'a> {
    features: BTreeSet<&'a str>,
}

impl Scales<'_> {
    pub fn applies(&self, need: &Need) -> bool {
        need.source.provided.as_deref().is_none_or(|feature| self.features.contains(feature))
    }

    /// What the lack of `need` would amount to, given the other answers.
    pub fn level(&self, need: &Need, standing: &Standing) -> Level {
        let replaced = need.source.either.is_some()
            && standing.needs().any(|(other, verdict)| verdict == Verdict::Allowed && need.is_replaced_by(other));
        if replaced || !self.applies(need) { Level::Extra } else { need.level }
    }

    /// The weight of each check: the highest among the needs that share it.
    pub fn levels(&self, standing: &Standing) -> Vec<Level> {
        let mut levels = vec![Level::Extra; standing.answers.len()];
        for (check, need) in &standing.demand.needs {
            levels[*check] = levels[*check].max(self.level(need, standing));
        }
        levels
    }

    /// The refused needs that are worth a word, with their weight.
    pub fn refused<'a>(&self, standing: &'a Standing) -> Vec<(&'a Need, Level)> {
        let refused = standing.needs().filter(|(_, verdict)| *verdict == Verdict::Denied);
        let weighed = refused.map(|(need, _)| (need, self.level(need, standing)));
        // An optional kind that is not installed has its own warning.
        weighed
            .filter(|(need, level)| *level == Level::Required || *level == Level::Optional && need.is_served())
            .collect()
    }
}

/// Places with the same outcome, so that reports speak of them once.
pub struct Group<'a> {
    pub standing: &'a Standing,
    /// Empty for the cluster.
    pub namespaces: Vec<Namespace>,
}

impl Ledger {
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut positions = BTreeMap::new();
        for (place, standing) in &self.places {
            let verdicts: Vec<_> = standing.answers.iter().map(|answer| answer.verdict).collect();
            let key = (Arc::as_ptr(&standing.demand), *place == Place::Cluster, standing.presence, verdicts);
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(Group { standing, namespaces: Vec::new() });
            }
            groups[position].namespaces.extend(place.namespace().cloned());
        }
        groups
    }
}
