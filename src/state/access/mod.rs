//! What the API server has answered, for each place in the plan.

mod features;
mod namespace_access;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use self::{
    features::EnabledFeatures,
    namespace_access::{AccessDecision, NamespaceAccess, NamespacePhase, ReviewMode},
};
use crate::spec::{
    names::{Namespace, Target},
    plan::{CheckSet, Plan, RequiredPermission},
    profile::Level,
    rules::{Permission, Rules},
};

#[derive(Debug, Default)]
pub struct AccessState {
    pub plan: Option<Plan>,
    pub targets: BTreeMap<Target, NamespaceAccess>,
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

impl AccessState {
    /// Keeps every answer that the new plan still asks for, so untouched namespaces see no blip.
    pub fn adopt(&mut self, plan: Plan) {
        let missing_before = self.missing_kinds();
        let mut earlier = std::mem::take(&mut self.targets);
        for (target, check_set) in &plan.targets {
            self.targets.insert(target.clone(), NamespaceAccess::new(check_set.clone(), earlier.remove(target)));
        }
        self.plan = Some(plan);
        self.plan_is_stale = false;
        self.changes += u64::from(self.missing_kinds() != missing_before);
        self.revision += 1;
    }

    /// The kinds in the plan that have no CRD.
    fn missing_kinds(&self) -> BTreeSet<String> {
        let needs = self.targets.values().flat_map(NamespaceAccess::needs).map(|(need, _)| need);
        needs.filter(|need| !need.is_served() && need.down_api.is_none()).map(|need| need.permission.kind()).collect()
    }

    /// Stores a review's result. What has been noted of the place since that review began is kept.
    pub fn record(&mut self, target: &Target, reviewed: NamespaceAccess) {
        let Some(namespace_access) = self.targets.get_mut(target) else { return };
        if namespace_access.answers != reviewed.answers || namespace_access.has_split_rule != reviewed.has_split_rule {
            self.revision += 1;
            self.changes += 1;
        }
        let stale = namespace_access.stale.filter(|_| namespace_access.stale_epoch != reviewed.stale_epoch);
        let NamespaceAccess { stale_epoch, presence, existence_checked_at, existence_is_stale, .. } = *namespace_access;
        *namespace_access =
            NamespaceAccess { stale, stale_epoch, presence, existence_checked_at, existence_is_stale, ..reviewed };
    }

    pub fn mark_stale(&mut self, target: &Target) {
        if let Some(namespace_access) = self.targets.get_mut(target) {
            namespace_access.mark_stale(ReviewMode::Listed);
        }
    }

    /// Has discovery read and every place reviewed again.
    pub fn mark_all_stale(&mut self) {
        self.discovery_is_stale = true;
        for namespace_access in self.targets.values_mut() {
            namespace_access.mark_stale(ReviewMode::ListedAtStart);
        }
    }

    pub fn stale(&self) -> Vec<Target> {
        self.targets
            .iter()
            .filter(|(_, namespace_access)| namespace_access.stale.is_some())
            .map(|(target, _)| target.clone())
            .collect()
    }

    /// The namespaces whose existence is to be checked out of turn.
    pub fn unlocated(&self) -> impl Iterator<Item = &Target> {
        self.targets
            .iter()
            .filter(|(_, namespace_access)| namespace_access.existence_is_stale)
            .map(|(target, _)| target)
    }

    pub fn is_current(&self) -> bool {
        self.plan.is_some() && self.targets.values().all(|namespace_access| namespace_access.stale.is_none())
    }

    /// Whether every place has been reviewed at least once.
    pub fn is_reviewed(&self) -> bool {
        self.plan.is_some() && self.targets.values().all(|namespace_access| namespace_access.reviewed.is_some())
    }

    /// Whether anything is waiting to be asked out of turn.
    pub fn has_stale_answers(&self) -> bool {
        !self.is_current() || self.discovery_is_stale || self.plan_is_stale
    }

    pub fn lacks_a_required_kind(&self) -> bool {
        let lacking = |(need, _): (&RequiredPermission, _)| need.level == Level::Required && need.lacks_its_kind();
        self.targets.values().flat_map(NamespaceAccess::needs).any(lacking)
    }

    /// Then the denial is the finding, and the Lease tells nothing more.
    pub fn refuses_leases(&self) -> bool {
        let own = self.own();
        let refused = |(need, verdict): (&RequiredPermission, _)| {
            need.permission.resource == "leases" && verdict == AccessDecision::Denied
        };
        own.into_iter().flat_map(NamespaceAccess::needs).any(refused)
    }

    /// What to grant so that no finding is left, with all that a newly granted start-up test would turn on.
    pub fn missing(&self) -> BTreeMap<Target, BTreeSet<&Permission>> {
        let mut features = self.features();
        let own = self.own();
        let refused = own.map(|namespace_access| features.refused(namespace_access)).unwrap_or_default();
        let fixed = |test: &RequiredPermission| refused.iter().any(|(need, _)| need.permission == test.permission);
        let tests = own.into_iter().flat_map(NamespaceAccess::needs).filter(|(need, _)| fixed(need));
        features.names.extend(tests.filter_map(|(need, _)| need.source.decides.as_deref()));

        let present =
            self.targets.iter().filter(|(_, namespace_access)| namespace_access.presence != NamespacePhase::Missing);
        let mut missing = BTreeMap::new();
        for (target, namespace_access) in present {
            let refused = features.refused(namespace_access).into_iter().map(|(need, _)| need);
            let lacking = refused.chain(namespace_access.needs_lacking_one_rule().map(|(need, _)| need));
            missing.insert(target.clone(), lacking.map(|need| &need.permission).collect());
        }
        missing
    }

    fn own(&self) -> Option<&NamespaceAccess> {
        self.targets.get(&Target::In(self.plan.as_ref()?.operator_namespace.clone()))
    }

    pub fn is_tenant(&self, namespace: &Namespace) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.tenants.contains(namespace))
    }

    /// Whether cluster-wide grants leave nothing to ask in a namespace.
    pub fn covers(&self, check_set: &CheckSet) -> bool {
        check_set.checks.iter().all(|check| self.cluster_rules.grant(check))
    }

    /// The places that take a rules review of their own.
    pub fn visited(&self) -> Vec<(&Target, &NamespaceAccess)> {
        let mut covered = BTreeMap::new();
        let mut is_covered = |check_set: &Arc<CheckSet>| {
            *covered.entry(Arc::as_ptr(check_set)).or_insert_with(|| self.covers(check_set))
        };
        self.targets
            .iter()
            .filter(|(target, namespace_access)| {
                **target == Target::Cluster || !is_covered(&namespace_access.check_set)
            })
            .collect()
    }

    pub fn groups(&self) -> Vec<NamespaceGroup<'_>> {
        let mut groups: Vec<NamespaceGroup> = Vec::new();
        let mut positions = BTreeMap::new();
        for (target, namespace_access) in &self.targets {
            let verdicts: Vec<_> = namespace_access.answers.iter().map(|answer| answer.verdict).collect();
            let key = (
                Arc::as_ptr(&namespace_access.check_set),
                *target == Target::Cluster,
                namespace_access.presence,
                verdicts,
            );
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(NamespaceGroup { namespace_access, namespaces: Vec::new() });
            }
            groups[position].namespaces.extend(target.namespace().cloned());
        }
        groups
    }

    /// Weighs needs by the features that the operator's own start-up tests would turn on.
    pub fn features(&self) -> EnabledFeatures<'_> {
        let own = self.own();
        let tests = own.into_iter().chain(self.targets.get(&Target::Cluster)).flat_map(NamespaceAccess::needs);
        let passed = tests.filter(|(need, verdict)| *verdict == AccessDecision::Allowed && need.is_served());
        EnabledFeatures { names: passed.filter_map(|(need, _)| need.source.decides.as_deref()).collect() }
    }
}

/// Places with the same outcome, so that reports speak of them once.
pub struct NamespaceGroup<'a> {
    pub namespace_access: &'a NamespaceAccess,
    /// Empty for the cluster.
    pub namespaces: Vec<Namespace>,
}
