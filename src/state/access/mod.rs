//! What the API server has answered about permissions, for the cluster and each namespace in the plan.

mod features;
mod namespace_access;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

pub use self::{
    features::EnabledFeatures,
    namespace_access::{AccessDecision, NamespaceAccess, NamespacePhase, ReviewMode},
};
use crate::{
    k8s::error::ApiError,
    spec::{
        names::{Namespace, Target},
        plan::{CheckSet, Plan, RequiredPermission},
        profile::Level,
        rules::{Permission, Rules},
    },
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
    pub(super) changes: u64,
    /// Discovery is to be read again at once.
    pub discovery_is_stale: bool,
    /// The operator's config has changed since the plan was made.
    pub plan_is_stale: bool,
}

/// Targets with the same answers, so that a report speaks of them once.
pub struct NamespaceGroup<'a> {
    pub namespace_access: &'a NamespaceAccess,
    /// Empty for the cluster.
    pub namespaces: Vec<Namespace>,
}

impl AccessState {
    /// Replaces the plan. Every answer that the new one still asks for is kept, so that no probe fails meanwhile.
    pub(super) fn set_plan(&mut self, plan: Plan) {
        let missing_before = self.missing_kinds();
        let mut earlier = std::mem::take(&mut self.targets);
        for (target, check_set) in &plan.targets {
            self.targets.insert(target.clone(), NamespaceAccess::new(check_set.clone(), earlier.remove(target)));
        }
        self.plan = Some(plan);
        self.plan_is_stale = false;
        self.revision += 1;
        if self.missing_kinds() != missing_before {
            self.changes += 1;
        }
    }

    /// Returns whether they have changed. Any change may affect every namespace, so all are reviewed again.
    pub(super) fn set_cluster_rules(&mut self, rules: Rules) -> bool {
        if self.cluster_rules == rules {
            return false;
        }
        self.cluster_rules = rules;
        for (target, namespace_access) in &mut self.targets {
            if *target != Target::Cluster {
                namespace_access.mark_stale(ReviewMode::Listed);
            }
        }
        true
    }

    /// Stores a review's result. What has been observed of the target since that review began is kept.
    pub(super) fn record_review(&mut self, target: &Target, reviewed: NamespaceAccess) {
        let Some(known) = self.targets.get_mut(target) else { return };
        if known.answers != reviewed.answers || known.has_split_rule != reviewed.has_split_rule {
            self.revision += 1;
            self.changes += 1;
        }
        let marked_stale_meanwhile = known.stale_epoch != reviewed.stale_epoch;
        *known = NamespaceAccess {
            stale: if marked_stale_meanwhile { known.stale } else { None },
            stale_epoch: known.stale_epoch,
            phase: known.phase,
            phase_is_remembered: known.phase_is_remembered,
            existence_checked_at: known.existence_checked_at,
            existence_is_stale: known.existence_is_stale,
            ..reviewed
        };
    }

    /// Records a repeated access review. Returns whether its answer differs, which has every check there asked again.
    pub(super) fn record_confirmation(
        &mut self,
        target: &Target,
        check: usize,
        decision: AccessDecision,
        message: String,
        now: Instant,
    ) -> bool {
        let Some(known) = self.targets.get_mut(target) else { return false };
        let differs = decision != known.answers[check].decision;
        if differs {
            known.mark_stale(ReviewMode::Exhaustive);
        } else if decision == AccessDecision::Unknown {
            known.update_authorizer_error(Some(ApiError::new(message)), now);
        }
        differs
    }

    pub(super) fn record_existence(&mut self, target: &Target, phase: Option<NamespacePhase>, now: Instant) {
        if let Some(known) = self.targets.get_mut(target) {
            known.record_existence(phase, now);
        }
    }

    pub(super) fn mark_stale(&mut self, target: &Target) {
        if let Some(known) = self.targets.get_mut(target) {
            known.mark_stale(ReviewMode::Listed);
        }
    }

    pub(super) fn mark_existence_stale(&mut self, target: &Target) {
        if let Some(known) = self.targets.get_mut(target) {
            known.existence_is_stale = true;
        }
    }

    /// Has discovery read and every target reviewed again.
    pub(super) fn mark_all_stale(&mut self) {
        self.discovery_is_stale = true;
        for namespace_access in self.targets.values_mut() {
            namespace_access.mark_stale(ReviewMode::ListedAtStart);
        }
    }
}

impl AccessState {
    /// The targets that are to be reviewed at once.
    pub fn stale_targets(&self) -> Vec<Target> {
        self.targets.iter().filter(|(_, known)| known.stale.is_some()).map(|(target, _)| target.clone()).collect()
    }

    /// The namespaces whose existence is to be checked at once.
    pub fn needing_existence_check(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(|(_, known)| known.existence_is_stale).map(|(target, _)| target)
    }

    /// Whether there is a plan, and none of its targets waits for a review.
    pub fn is_current(&self) -> bool {
        self.plan.is_some() && self.targets.values().all(|known| known.stale.is_none())
    }

    /// Whether every target has been reviewed at least once.
    pub fn is_reviewed(&self) -> bool {
        self.plan.is_some() && self.targets.values().all(|known| known.reviewed_at.is_some())
    }

    /// Whether a review, discovery or the plan is to be renewed at once.
    pub fn has_stale_answers(&self) -> bool {
        !self.is_current() || self.discovery_is_stale || self.plan_is_stale
    }

    fn all_needs(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> {
        self.targets.values().flat_map(NamespaceAccess::needs)
    }

    /// The kinds in the plan that have no CRD.
    fn missing_kinds(&self) -> BTreeSet<String> {
        let missing = self.all_needs().filter(|(need, _)| !need.is_served() && need.down_api.is_none());
        missing.map(|(need, _)| need.permission.kind()).collect()
    }

    pub fn lacks_a_required_kind(&self) -> bool {
        self.all_needs().any(|(need, _)| need.level == Level::Required && need.is_resource_missing())
    }

    /// Whether a permission or a CRD is lacking that every version in question needs at start.
    pub fn surely_blocks_start(&self) -> bool {
        let features = self.features();
        self.all_needs().any(|(need, decision)| {
            let is_lacking =
                decision == AccessDecision::Denied || (need.is_resource_missing() && need.down_api.is_none());
            need.in_all_versions && need.source.startup && features.applies(need) && is_lacking
        })
    }

    /// Whether a permission on Leases is denied. The Lease is then not read, since the denial is already reported.
    pub fn is_lease_denied(&self) -> bool {
        let target = self.plan.as_ref().map(|plan| Target::In(plan.lease_namespace.clone()));
        let mut needs =
            target.and_then(|target| self.targets.get(&target)).into_iter().flat_map(NamespaceAccess::needs);
        needs.any(|(need, decision)| need.permission.resource == "leases" && decision == AccessDecision::Denied)
    }

    /// What to grant so that no finding is left. A grant can turn a feature on, so that feature's needs are included.
    pub fn missing(&self) -> BTreeMap<Target, BTreeSet<&Permission>> {
        let mut features = self.features();
        if let Some(own) = self.in_operator_namespace() {
            let to_grant = features.denied(own);
            for (need, _) in own.needs() {
                if to_grant.iter().any(|(granted, _)| granted.permission == need.permission) {
                    features.names.extend(need.source.decides.as_deref());
                }
            }
        }

        let mut missing = BTreeMap::new();
        for (target, known) in self.targets.iter().filter(|(_, known)| known.phase.allows_new_objects()) {
            let denied = features.denied(known).into_iter().map(|(need, _)| need);
            let lacking = denied.chain(known.permissions_split_across_rules().map(|(need, _)| need));
            missing.insert(target.clone(), lacking.map(|need| &need.permission).collect());
        }
        missing
    }

    /// The namespaces in which [`Self::missing`] has something to grant.
    pub fn namespaces_to_grant_in(&self) -> BTreeSet<Namespace> {
        let lacking = self.missing().into_iter().filter(|(_, permissions)| !permissions.is_empty());
        lacking.filter_map(|(target, _)| target.namespace().cloned()).collect()
    }

    pub fn namespaces_in(&self, phase: NamespacePhase) -> Vec<Namespace> {
        let targets = self.targets.iter().filter(|(_, known)| known.phase == phase);
        targets.filter_map(|(target, _)| target.namespace().cloned()).collect()
    }

    fn in_operator_namespace(&self) -> Option<&NamespaceAccess> {
        self.targets.get(&Target::In(self.plan.as_ref()?.operator_namespace.clone()))
    }

    /// Whether the operator serves this namespace.
    pub fn is_tenant(&self, namespace: &Namespace) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.tenants.contains(namespace))
    }

    /// Whether cluster-wide grants cover all of these checks.
    pub fn is_granted_cluster_wide(&self, check_set: &CheckSet) -> bool {
        check_set.checks.iter().all(|check| self.cluster_rules.grant(check))
    }

    /// When the rules that hold at `target` were last read. For a namespace that they cover, those are the cluster's.
    pub(super) fn last_rules_review(&self, target: &Target) -> Option<Instant> {
        let known = self.targets.get(target)?;
        let is_covered = self.is_granted_cluster_wide(&known.check_set);
        if is_covered { self.targets.get(&Target::Cluster)?.reviewed_at } else { known.reviewed_at }
    }

    /// The targets that take a rules review of their own: the cluster, and namespaces that its grants do not cover.
    pub fn needing_rules_review(&self) -> Vec<(&Target, &NamespaceAccess)> {
        // Most namespaces share one set of checks, so each set is evaluated once.
        let mut covered = BTreeMap::new();
        let mut targets = Vec::new();
        for (target, known) in &self.targets {
            let is_covered = covered
                .entry(Arc::as_ptr(&known.check_set))
                .or_insert_with(|| self.is_granted_cluster_wide(&known.check_set));
            if *target == Target::Cluster || !*is_covered {
                targets.push((target, known));
            }
        }
        targets
    }

    pub fn groups(&self) -> Vec<NamespaceGroup<'_>> {
        let mut groups: Vec<NamespaceGroup> = Vec::new();
        let mut positions = BTreeMap::new();
        for (target, known) in &self.targets {
            let decisions: Vec<_> = known.answers.iter().map(|answer| answer.decision).collect();
            let key = (Arc::as_ptr(&known.check_set), *target == Target::Cluster, known.phase, decisions);
            let position = *positions.entry(key).or_insert(groups.len());
            if position == groups.len() {
                groups.push(NamespaceGroup { namespace_access: known, namespaces: Vec::new() });
            }
            groups[position].namespaces.extend(target.namespace().cloned());
        }
        groups
    }

    /// The features that the operator would turn on at start, given these answers.
    pub fn features(&self) -> EnabledFeatures<'_> {
        let working =
            self.tried_at_start().filter(|(need, decision)| *decision == AccessDecision::Allowed && need.is_served());
        EnabledFeatures { names: working.filter_map(|(need, _)| need.source.decides.as_deref()).collect() }
    }

    /// The requests by which the operator decides at start whether to turn a feature on.
    pub fn tried_at_start(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> {
        self.operator_needs().filter(|(need, _)| need.source.decides.is_some())
    }

    /// Whether the operator tries `permission` at start, for a feature whose lack is worth a finding.
    pub fn is_wanted_at_start(&self, permission: &Permission) -> bool {
        self.tried_at_start().any(|(need, _)| need.permission == *permission)
            && self.operator_needs().any(|(need, _)| need.permission == *permission && need.level > Level::Extra)
    }

    /// The needs in the operator's own namespace, and those that are cluster-wide.
    fn operator_needs(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> {
        let targets = self.in_operator_namespace().into_iter().chain(self.targets.get(&Target::Cluster));
        targets.flat_map(NamespaceAccess::needs)
    }
}
