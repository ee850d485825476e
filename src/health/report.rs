//! Puts the findings together, and remembers what a single moment cannot tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::{
    health::{
        access,
        finding::{Finding, Reason, Severity},
        restart::{RestartCheck, RestartSafety},
    },
    spec::{
        names::{Namespace, Target},
        profile::{Level, NamespacePolicy, RequirementScope},
    },
    state::{
        Policy, State, access::NamespaceAccess, election, idle, liveness::Liveness, operator_health as operator,
        watches, watches::WatchPhase,
    },
    text::timestamp,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rollup {
    FullyHealthy,
    PartiallyHealthy,
    #[default]
    Unhealthy,
}

impl Rollup {
    pub fn of(healthy: usize, total: usize) -> Self {
        match healthy {
            _ if healthy == total => Self::FullyHealthy,
            0 => Self::Unhealthy,
            _ => Self::PartiallyHealthy,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// The first full pass is over.
    pub passed: bool,
    /// Everything required has been in order once.
    pub started: bool,
    /// The operator's port has yet to answer, and still has time to.
    pub operator_is_starting: bool,
    pub rollup: Rollup,
    pub unhealthy: BTreeSet<Namespace>,
    pub restart: RestartSafety,
    /// Why `/livez` asks for the operator's restart.
    pub restart_for: Option<String>,
}

impl Report {
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }

    pub fn is_ready(&self) -> bool {
        self.passed && !self.operator_is_starting && self.errors().next().is_none()
    }
}

#[derive(Default)]
pub struct Judge {
    policy: Policy,
    restart: RestartCheck,
    liveness: Liveness,
    first_seen: BTreeMap<(Reason, Severity, Option<Namespace>), Instant>,
    passed: bool,
    started: bool,
}

impl Judge {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Also moves on the clocks in `facts`, and marks as stale what a verdict needs fresh.
    pub fn assess(&mut self, state: &mut State, now: Instant) -> Report {
        let policy = &self.policy;
        operator::check_start(state, policy, now);
        idle::reset_timer(state, policy, now);
        let wait_is_over = self.liveness.update(state, policy, now);
        let restart = self.restart.assess(state, policy, wait_is_over, now);

        let user = &state.identity.as_ref().map(|identity| identity.user.clone()).unwrap_or_default();
        let groups = state.access.groups();
        let mut findings = access::findings(&state.access, &groups, user, policy);
        findings
            .extend(state.outage.iter().map(|run| run.error.finding(Severity::error_if(run.outlasts(policy.grace)))));
        findings.extend(watches::findings(state, policy));
        findings.extend(state.config.findings(&state.access, &restart));
        findings.extend(election::findings(state, policy, &restart, now));
        findings.extend(operator::down(state, &groups, &restart, &self.liveness.for_port.advice(&restart)));
        let advice = self.liveness.for_stall.advice(&restart);
        let (stalled, curable) = idle::stalled(state, policy, &groups, &advice, now).unzip();
        findings.extend(stalled);

        let (rollup, unhealthy) = roll_up(state, &findings);
        let tolerant = policy.namespaces == NamespacePolicy::Any && rollup == Rollup::PartiallyHealthy;
        if tolerant {
            let confined = findings.iter_mut().filter(|finding| is_confined(state, finding));
            confined.for_each(|finding| finding.severity = Severity::Warning);
        }
        let restart_for = self.request_restart(state, &findings, restart.safe, curable == Some(true), now);
        self.latch(state, &findings, tolerant);
        self.sign(&mut findings, user, now);
        findings.sort_by_key(|finding| (finding.severity, finding.reason));
        // A first pass that failed is not made good until the watches that it held back are open too.
        let passed = self.passed && (self.started || findings.iter().any(Finding::is_error));
        let operator_is_starting = state.operator_is_starting();
        let rollup = if passed && !operator_is_starting { rollup } else { Rollup::Unhealthy };
        Report {
            findings,
            passed,
            started: self.started,
            operator_is_starting,
            rollup,
            unhealthy,
            restart,
            restart_for,
        }
    }

    /// Why `/livez` fails, if it does.
    fn request_restart(
        &mut self,
        state: &State,
        findings: &[Finding],
        is_safe: bool,
        stall_is_curable: bool,
        now: Instant,
    ) -> Option<String> {
        let error = |reason| findings.iter().find(|finding| finding.reason == reason && finding.is_error());
        let down = error(Reason::OperatorDown).filter(|_| state.port_calls_for_restart());
        let stalled = error(Reason::OperatorStalled).filter(|_| stall_is_curable);
        // A restart shows as the port closing. One that is closed already cannot show it, and a stall may have no port.
        let requests = [
            (&mut self.liveness.for_port, down, !state.port.is_closed()),
            (&mut self.liveness.for_stall, stalled, false),
        ];
        let mut cause = None;
        for (attempts, finding, would_see) in requests {
            match finding {
                Some(finding) if attempts.request(is_safe, would_see, now) => {
                    cause = cause.or(Some(finding.headline()));
                }
                Some(_) => {}
                None => attempts.withdraw(),
            }
        }
        cause
    }

    /// Until something has worked once, there is no earlier success for `--grace` to extend.
    fn latch(&mut self, state: &State, findings: &[Finding], tolerant: bool) {
        let unproven = |watch: &watches::WatchState| match watch.phase {
            WatchPhase::Listing => true,
            WatchPhase::Failing => {
                watch.is_required() && !tolerant && !watch.failing.iter().any(|run| run.outlasts(self.policy.grace))
            }
            WatchPhase::Waiting | WatchPhase::Open => false,
        };
        let mut runs =
            state.access.targets.values().filter_map(|namespace_access| namespace_access.authorizer_error.as_ref());
        // Only a namespace with no RoleBinding of ours can be missing.
        let is_unproven = |namespace_access: &NamespaceAccess| {
            namespace_access.existence_is_stale && !namespace_access.has_role_binding
        };
        let located = !state.access.targets.values().any(is_unproven);
        let answered = state.access.is_current() && located && runs.all(|run| run.outlasts(self.policy.grace));
        let full_pass = answered && !state.watches.values().any(unproven);
        self.passed |= full_pass;
        self.started |=
            full_pass && !findings.iter().any(|finding| finding.is_error() && finding.reason.fails_startup());
    }

    fn sign(&mut self, findings: &mut [Finding], user: &str, now: Instant) {
        let earlier = std::mem::take(&mut self.first_seen);
        for finding in findings {
            // Trouble that outlasts the grace turns from a warning into an error, and is still the same trouble.
            let severity = if finding.reason.is_inconclusive() { Severity::Error } else { finding.severity };
            let named = finding.namespaces.iter().cloned().map(Some);
            let mut since = now;
            for namespace in named.chain(finding.namespaces.is_empty().then_some(None)) {
                let key = (finding.reason, severity, namespace);
                let seen = earlier.get(&key).copied().unwrap_or(now);
                self.first_seen.insert(key, seen);
                since = since.min(seen);
            }
            (finding.identity, finding.since) = (user.to_owned(), timestamp(since));
        }
    }
}

/// Whether a finding harms only the tenants that it names.
fn is_confined(state: &State, finding: &Finding) -> bool {
    let access = &state.access;
    let hurts_the_operator = |namespace: &Namespace| {
        let refused = access
            .targets
            .get(&Target::In(namespace.clone()))
            .map(|namespace_access| access.features().refused(namespace_access));
        finding.reason == Reason::Denied
            && refused
                .iter()
                .flatten()
                .any(|(need, level)| *level == Level::Required && need.source.scope == RequirementScope::Own)
    };
    let own = access.plan.as_ref().map(|plan| &plan.operator_namespace).filter(|own| finding.namespaces.contains(own));
    !finding.namespaces.is_empty()
        && finding.namespaces.iter().all(|namespace| access.is_tenant(namespace))
        && !own.is_some_and(hurts_the_operator)
}

fn roll_up(state: &State, findings: &[Finding]) -> (Rollup, BTreeSet<Namespace>) {
    let tenants = state.access.plan.iter().flat_map(|plan| &plan.tenants);
    let errors = || findings.iter().filter(|finding| finding.is_error());
    if errors().any(|finding| !is_confined(state, finding)) {
        return (Rollup::Unhealthy, tenants.cloned().collect());
    }
    let unhealthy: BTreeSet<_> = errors().flat_map(|finding| finding.namespaces.iter().cloned()).collect();
    let total = tenants.count();
    (Rollup::of(total - unhealthy.len(), total), unhealthy)
}
