//! Puts the findings together, and remembers what a single moment cannot tell.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use serde::{Deserialize, Serialize};

use super::{
    Facts, Policy, access,
    finding::{Finding, Reason, Severity},
    idle,
    liveness::Liveness,
    operator,
    restart::{self, Evidence, Restart},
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
        self.passed && self.errors().next().is_none()
    }
}

#[derive(Default)]
pub struct Judge {
    policy: Policy,
    evidence: Evidence,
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
        idle::excuse(facts, policy, now);
        self.evidence.gather(facts);
        let user = &facts.identity.as_ref().map(|identity| identity.user.clone()).unwrap_or_default();
        let groups = facts.ledger.groups();
        let restart = restart::assess(facts, &self.evidence, &groups);

        let mut findings = access::findings(&facts.ledger, &groups, user, policy);
        findings
            .extend(facts.outage.iter().map(|run| run.trouble.finding(Severity::error_if(run.outlasts(policy.grace)))));
        findings.extend(watches::findings(facts, policy));
        findings.extend(facts.config.findings(&facts.ledger, &restart));
        findings.extend(operator::leaderless(facts, &restart));
        findings.extend(operator::down(facts, &groups, &restart));
        let (stalled, curable) = idle::stalled(facts, policy, &groups, &restart, now).unzip();
        findings.extend(stalled);

        let (rollup, unhealthy) = roll_up(facts, &findings);
        let tolerant = policy.namespaces == NamespacePolicy::Any && rollup == Rollup::PartiallyHealthy;
        if tolerant {
            let confined = findings.iter_mut().filter(|finding| is_confined(facts, finding));
            confined.for_each(|finding| finding.severity = Severity::Warning);
        }
        let error = |reason| findings.iter().find(|finding| finding.reason == reason && finding.is_error());
        let stalled = error(Reason::OperatorStalled).filter(|_| curable == Some(true));
        let restart_for = self.liveness.judge(facts, error(Reason::OperatorDown), stalled, &restart, now);
        self.latch(facts, &findings, tolerant);
        self.sign(&mut findings, user, now);
        findings.sort_by_key(|finding| (finding.severity, finding.reason));
        // A first pass that failed is not made good until the watches that it held back are open too.
        let passed = self.passed && (self.started || findings.iter().any(Finding::is_error));
        let rollup = if passed { rollup } else { Rollup::Unhealthy };
        Report { findings, passed, started: self.started, rollup, unhealthy, restart, restart_for }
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
        let answered = facts.ledger.is_current() && runs.all(|run| run.outlasts(self.policy.grace));
        let full_pass = answered && !facts.watches.values().any(unproven);
        self.passed |= full_pass && (facts.operator_is_up() || facts.port.is_down());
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
