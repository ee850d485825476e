//! What the API server has answered, for each place in the plan.

mod scales;
mod standing;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use self::{
    scales::Scales,
    standing::{Presence, Standing, Trust, Verdict},
};
use crate::requirements::{
    names::{Namespace, Place},
    plan::{Demand, Need, Plan},
    profile::Level,
    rules::{Permission, Rules},
};

#[derive(Debug, Default)]
pub struct Ledger {
    pub plan: Option<Plan>,
    pub places: BTreeMap<Place, Standing>,
    /// What ClusterRoleBindings grant.
    pub cluster_rules: Rules,
    /// Rises when the plan or an answer changes.
    pub revision: u64,
    /// Rises when the cluster's RBAC or its set of kinds is seen to change.
    pub changes: u64,
    /// Discovery is to be read again out of turn.
    pub discovery_is_stale: bool,
    /// The operator's config has changed since the plan was made.
    pub plan_is_stale: bool,
}

impl Ledger {
    /// Keeps every answer that the new plan still asks for, so untouched namespaces see no blip.
    pub fn adopt(&mut self, plan: Plan) {
        let missing_before = self.missing_kinds();
        let mut earlier = std::mem::take(&mut self.places);
        for (place, demand) in &plan.places {
            self.places.insert(place.clone(), Standing::new(demand.clone(), earlier.remove(place)));
        }
        self.plan = Some(plan);
        self.plan_is_stale = false;
        self.changes += u64::from(self.missing_kinds() != missing_before);
        self.revision += 1;
    }

    /// The kinds in the plan that have no CRD.
    fn missing_kinds(&self) -> BTreeSet<String> {
        let needs = self.places.values().flat_map(Standing::needs).map(|(need, _)| need);
        needs.filter(|need| !need.is_served() && need.down_api.is_none()).map(|need| need.permission.kind()).collect()
    }

    /// Stores a review's result. What has been noted of the place since that review began is kept.
    pub fn record(&mut self, place: &Place, reviewed: Standing) {
        let Some(standing) = self.places.get_mut(place) else { return };
        if standing.answers != reviewed.answers || standing.has_split_rule != reviewed.has_split_rule {
            self.revision += 1;
            self.changes += 1;
        }
        let stale = standing.stale.filter(|_| standing.marks != reviewed.marks);
        let Standing { marks, presence, located, existence_is_stale, .. } = *standing;
        *standing = Standing { stale, marks, presence, located, existence_is_stale, ..reviewed };
    }

    pub fn mark_stale(&mut self, place: &Place) {
        if let Some(standing) = self.places.get_mut(place) {
            standing.mark_stale(Trust::Listed);
        }
    }

    /// Has discovery read and every place reviewed again.
    pub fn mark_all_stale(&mut self) {
        self.discovery_is_stale = true;
        for standing in self.places.values_mut() {
            standing.mark_stale(Trust::ListedAtStart);
        }
    }

    pub fn stale(&self) -> Vec<Place> {
        self.places.iter().filter(|(_, standing)| standing.stale.is_some()).map(|(place, _)| place.clone()).collect()
    }

    /// The namespaces whose existence is to be checked out of turn.
    pub fn unlocated(&self) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(|(_, standing)| standing.existence_is_stale).map(|(place, _)| place)
    }

    pub fn is_current(&self) -> bool {
        self.plan.is_some() && self.places.values().all(|standing| standing.stale.is_none())
    }

    /// Whether every place has been reviewed at least once.
    pub fn is_reviewed(&self) -> bool {
        self.plan.is_some() && self.places.values().all(|standing| standing.reviewed.is_some())
    }

    /// Whether anything is waiting to be asked out of turn.
    pub fn has_stale_answers(&self) -> bool {
        !self.is_current() || self.discovery_is_stale || self.plan_is_stale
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
        let mut missing = BTreeMap::new();
        for (place, standing) in present {
            let refused = scales.refused(standing).into_iter().map(|(need, _)| need);
            let lacking = refused.chain(standing.needs_lacking_one_rule().map(|(need, _)| need));
            missing.insert(place.clone(), lacking.map(|need| &need.permission).collect());
        }
        missing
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

    /// Weighs needs by the features that the operator's own start-up tests would turn on.
    pub fn scales(&self) -> Scales<'_> {
        let own = self.own();
        let tests = own.into_iter().chain(self.places.get(&Place::Cluster)).flat_map(Standing::needs);
        let passed = tests.filter(|(need, verdict)| *verdict == Verdict::Allowed && need.is_served());
        Scales { features: passed.filter_map(|(need, _)| need.source.decides.as_deref()).collect() }
    }
}

/// Places with the same outcome, so that reports speak of them once.
pub struct Group<'a> {
    pub standing: &'a Standing,
    /// Empty for the cluster.
    pub namespaces: Vec<Namespace>,
}
