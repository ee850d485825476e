//! Puts the findings together, and remembers what a single moment cannot tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use super::{
    Facts, Policy, access, election,
    finding::{Finding, Reason, Severity},
    idle,
    ledger::Standing,
    liveness::Liveness,
    operator,
    restart::{Restart, RestartCheck},
    watches::{self, Phase},
};
use crate::{
    requirements::{
        names::{Namespace, Place},
        profile::{Level, NamespacePolicy, Reach},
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
    pub restart: Restart,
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
    pub fn assess(&mut self, facts: &mut Facts, now: Instant) -> Report {
        let policy = &self.policy;
        operator::check_start(facts, policy, now);
        idle::excuse(facts, policy, now);
        let wait_is_over = self.liveness.update(facts, policy, now);
        let restart = self.restart.assess(facts, policy, wait_is_over, now);

        let user = &facts.identity.as_ref().map(|identity| identity.user.clone()).unwrap_or_default();
        let groups = facts.ledger.groups();
        let mut findings = access::findings(&facts.ledger, &groups, user, policy);
        findings
            .extend(facts.outage.iter().map(|run| run.trouble.finding(Severity::error_if(run.outlasts(policy.grace)))));
        findings.extend(watches::findings(facts, policy));
        findings.extend(facts.config.findings(&facts.ledger, &restart));
        findings.extend(election::findings(facts, policy, &restart, now));
        findings.extend(operator::down(facts, &groups, &restart, &self.liveness.for_port.advice(&restart)));
        let advice = self.liveness.for_stall.advice(&restart);
        let (stalled, curable) = idle::stalled(facts, policy, &groups, &advice, now).unzip();
        findings.extend(stalled);

        let (rollup, unhealthy) = roll_up(facts, &findings);
        let tolerant = policy.namespaces == NamespacePolicy::Any && rollup == Rollup::PartiallyHealthy;
        if tolerant {
            let confined = findings.iter_mut().filter(|finding| is_confined(facts, finding));
            confined.for_each(|finding| finding.severity = Severity::Warning);
        }
        let restart_for = self.request_restart(facts, &findings, restart.safe, curable == Some(true), now);
        self.latch(facts, &findings, tolerant);
        self.sign(&mut findings, user, now);
        findings.sort_by_key(|finding| (finding.severity, finding.reason));
        // A first pass that failed is not made good until the watches that it held back are open too.
        let passed = self.passed && (self.started || findings.iter().any(Finding::is_error));
        let operator_is_starting = facts.operator_is_starting();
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
        facts: &Facts,
        findings: &[Finding],
        is_safe: bool,
        stall_is_curable: bool,
        now: Instant,
    ) -> Option<String> {
        let error = |reason| findings.iter().find(|finding| finding.reason == reason && finding.is_error());
        let down = error(Reason::OperatorDown).filter(|_| facts.port_calls_for_restart());
        let stalled = error(Reason::OperatorStalled).filter(|_| stall_is_curable);
        // A restart shows as the port closing. One that is closed already cannot show it, and a stall may have no port.
        let requests = [
            (&mut self.liveness.for_port, down, !facts.port.is_closed()),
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
    fn latch(&mut self, facts: &Facts, findings: &[Finding], tolerant: bool) {
        let unproven = |watch: &watches::WatchState| match watch.phase {
            Phase::Listing => true,
            Phase::Failing => {
                watch.is_required() && !tolerant && !watch.failing.iter().any(|run| run.outlasts(self.policy.grace))
            }
            Phase::Waiting | Phase::Open => false,
        };
        let mut runs = facts.ledger.places.values().filter_map(|standing| standing.unsure.as_ref());
        // Only a namespace with no RoleBinding of ours can be missing.
        let is_unproven = |standing: &Standing| standing.existence_is_stale && !standing.bound;
        let located = !facts.ledger.places.values().any(is_unproven);
        let answered = facts.ledger.is_current() && located && runs.all(|run| run.outlasts(self.policy.grace));
        let full_pass = answered && !facts.watches.values().any(unproven);
        self.passed |= full_pass;
        self.started |=
            full_pass && !findings.iter().any(|finding| finding.is_error() && finding.reason.holds_up_startup());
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
fn is_confined(facts: &Facts, finding: &Finding) -> bool {
    let ledger = &facts.ledger;
    let hurts_the_operator = |namespace: &Namespace| {
        let refused =
            ledger.places.get(&Place::In(namespace.clone())).map(|standing| ledger.scales().refused(standing));
        finding.reason == Reason::Denied
            && refused
                .iter()
                .flatten()
                .any(|(need, level)| *level == Level::Required && need.source.scope == Reach::Own)
    };
    let own = ledger.plan.as_ref().map(|plan| &plan.own).filter(|own| finding.namespaces.contains(own));
    !finding.namespaces.is_empty()
        && finding.namespaces.iter().all(|namespace| ledger.is_tenant(namespace))
        && !own.is_some_and(hurts_the_operator)
}

fn roll_up(facts: &Facts, findings: &[Finding]) -> (Rollup, BTreeSet<Namespace>) {
    let tenants = facts.ledger.plan.iter().flat_map(|plan| &plan.tenants);
    let errors = || findings.iter().filter(|finding| finding.is_error());
    if errors().any(|finding| !is_confined(facts, finding)) {
        return (Rollup::Unhealthy, tenants.cloned().collect());
    }
    let unhealthy: BTreeSet<_> = errors().flat_map(|finding| finding.namespaces.iter().cloned()).collect();
    let total = tenants.count();
    (Rollup::of(total - unhealthy.len(), total), unhealthy)
}
