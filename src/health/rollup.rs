//! Which of the operator's namespaces the findings harm.

use std::collections::BTreeSet;

use super::{
    finding::{Finding, Reason},
    report::Rollup,
};
use crate::{
    spec::{
        names::{Namespace, Target},
        plan::RequiredPermission,
        profile::{Level, RequirementScope},
    },
    state::State,
};

/// The rollup, and the namespaces that are not healthy.
pub(super) fn of(state: &State, findings: &[Finding]) -> (Rollup, BTreeSet<Namespace>) {
    let tenants = state.access.plan.iter().flat_map(|plan| &plan.tenants);
    let mut unhealthy = BTreeSet::new();
    for error in findings.iter().filter(|finding| finding.is_error()) {
        if !harms_only_its_tenants(state, error) {
            return (Rollup::Unhealthy, tenants.cloned().collect());
        }
        unhealthy.extend(error.namespaces.iter().cloned());
    }
    let rollup = if unhealthy.is_empty() {
        Rollup::FullyHealthy
    } else if unhealthy.len() == tenants.count() {
        Rollup::Unhealthy
    } else {
        Rollup::PartiallyHealthy
    };
    (rollup, unhealthy)
}

/// Whether the operator can serve every namespace that this finding does not name.
pub(super) fn harms_only_its_tenants(state: &State, finding: &Finding) -> bool {
    !finding.namespaces.is_empty()
        && finding.namespaces.iter().all(|namespace| state.access.is_tenant(namespace))
        && !denies_the_operator_itself(state, finding)
}

/// The operator's own namespace can be a tenant too. What it needs there for itself, such as its Lease, matters to all.
fn denies_the_operator_itself(state: &State, finding: &Finding) -> bool {
    let Some(plan) = &state.access.plan else { return false };
    let is_denied = |namespace: &Namespace, scope| {
        let Some(access) = state.access.targets.get(&Target::In(namespace.clone())) else { return false };
        let is_own_need =
            |(need, level): &(&RequiredPermission, Level)| *level == Level::Required && need.source.scope == scope;
        finding.namespaces.contains(namespace) && state.access.features().denied(access).iter().any(is_own_need)
    };
    finding.reason == Reason::Denied
        && (is_denied(&plan.operator_namespace, RequirementScope::Own)
            || is_denied(&plan.lease_namespace, RequirementScope::Lease))
}
