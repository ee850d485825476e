//! The operator's own health port and its Lease.

use std::time::{Duration, Instant};

use super::{
    Facts,
    finding::{Finding, Reason, Severity},
    ledger::Group,
    restart::{self, Restart},
};
use crate::text::span;

/// A healthy operator answers 500 for a moment when a watch is listed again.
const SAMPLES_TO_BE_DOWN: u32 = 5;
/// A hand-over takes a little more than one.
const LEASES_TO_BE_LEADERLESS: u32 = 3;
const USUAL_LEASE: Duration = Duration::from_secs(15);
pub const LEASE_POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    Up,
    Closed,
    Slow,
    Failing,
}

#[derive(Debug, Default)]
pub struct Port {
    last: Option<Sample>,
    failures: u32,
    /// When this run of the operator was first seen working, or last recovered; `None` while the port is closed.
    pub up_since: Option<Instant>,
    /// The port has been seen closed, so this run began under our eyes.
    pub saw_start: bool,
}

impl Port {
    /// Says whether the operator may have read its configuration since the last sample.
    pub fn record(&mut self, sample: Sample, now: Instant) -> bool {
        let starting = self.is_closed() || sample == Sample::Closed;
        match sample {
            Sample::Up if self.is_down() || self.up_since.is_none() => self.up_since = Some(now),
            Sample::Closed => (self.up_since, self.saw_start) = (None, true),
            _ => {}
        }
        self.failures = if sample == Sample::Up { 0 } else { self.failures.saturating_add(1) };
        self.last = Some(sample);
        starting
    }

    pub fn is_closed(&self) -> bool {
        self.last == Some(Sample::Closed)
    }

    pub fn is_down(&self) -> bool {
        self.failures >= SAMPLES_TO_BE_DOWN
    }

    pub fn is_up(&self) -> bool {
        self.up_since.is_some() && !self.is_down()
    }
}

/// What one read of the Lease showed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    pub holder: String,
    /// Only compared with the last read, since the holder's clock is not ours.
    pub renewed: String,
    pub duration: Option<Duration>,
}

#[derive(Debug)]
pub struct Election {
    pub lease: Lease,
    /// We have read it without a failure from this moment to `read_at`.
    read_since: Instant,
    read_at: Instant,
    renewed_at: Option<Instant>,
}

impl Election {
    /// An absent Lease is the default one.
    pub fn record(known: &mut Option<Self>, lease: Lease, now: Instant) {
        let election =
            known.get_or_insert(Self { lease: lease.clone(), read_since: now, read_at: now, renewed_at: None });
        if lease != election.lease && !lease.holder.is_empty() {
            election.renewed_at = Some(now);
        }
        (election.lease, election.read_at) = (lease, now);
    }
}

impl Facts {
    /// Whether the operator is working, as far as its port tells. With no port to ask, we assume so.
    pub fn operator_is_up(&self) -> bool {
        self.config.running.health_url.is_none() || self.port.is_up()
    }

    /// Whether this pod should be reconciling: there is no election, or it holds a fresh Lease.
    pub fn is_active(&self, pod: &str, now: Instant) -> bool {
        self.config.running.lease.is_none()
            || self.election.as_ref().is_some_and(|election| {
                // controller-runtime adds `_UUID` to the pod's name.
                let ours = !pod.is_empty() && election.lease.holder.split('_').next() == Some(pod);
                ours && election.renewed_at.is_some_and(|at| now <= at + self.lease_duration(election) + LEASE_POLL)
            })
    }

    fn lease_duration(&self, election: &Election) -> Duration {
        election.lease.duration.or(self.config.running.lease_duration).unwrap_or(USUAL_LEASE)
    }
}

pub(super) fn down(facts: &Facts, groups: &[Group], restart: &Restart) -> Option<Finding> {
    let state = match facts.port.last.filter(|_| facts.port.is_down())? {
        Sample::Closed => "is closed",
        Sample::Slow => "does not answer in time",
        Sample::Failing | Sample::Up => "reports a failure",
    };
    let mut summary = format!("the operator's own health port {state}");
    let scales = facts.ledger.scales();
    let suspects = restart::suspects(groups, |need| need.source.startup && scales.applies(need));
    if !suspects.is_empty() && !restart.safe && !restart::surely_lacks(facts) {
        summary = format!("{summary}; likely cause: {}", suspects.join("; "));
    }
    let fix = if restart.safe && facts.port.is_closed() {
        format!("unless it is still starting, read its log, then {}", restart.advice())
    } else {
        restart.advice()
    };
    Some(Finding::new(Reason::OperatorDown, Severity::Error, summary, fix))
}

pub(super) fn leaderless(facts: &Facts, restart: &Restart) -> Option<Finding> {
    let (name, election) = facts.config.running.lease.as_ref().zip(facts.election.as_ref())?;
    let limit = facts.lease_duration(election) * LEASES_TO_BE_LEADERLESS;
    let since = [Some(election.read_since), election.renewed_at, facts.port.up_since].into_iter().flatten().max()?;
    if !facts.operator_is_up() || election.read_at < since + limit {
        return None;
    }
    let own = &facts.ledger.plan.as_ref()?.own;
    let summary = format!("nobody has renewed the Lease {own}/{name} for {}, so no replica reconciles", span(limit));
    let fix = format!("look for election errors in the operator's log; if there are none, {}", restart.advice());
    Some(Finding::new(Reason::NoLeader, Severity::Error, summary, fix))
}
