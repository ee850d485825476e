//! The operator's leader election Lease: who leads, and what it means when we cannot tell.

use std::time::{Duration, Instant};

use crate::{
    health::{
        finding::{Finding, Reason, Severity},
        restart::RestartSafety,
    },
    state::{Policy, State},
    text::{format_duration, one_line},
};

/// A hand-over takes a little more than one.
const LEASES_TO_BE_LEADERLESS: u32 = 3;
const USUAL_LEASE: Duration = Duration::from_secs(15);
pub const LEASE_POLL: Duration = Duration::from_secs(5);
/// After a longer gap between two reads, the leader may have been cut off as we were.
const LONGEST_GAP: Duration = Duration::from_secs(15);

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
    /// When we first saw the present holder.
    pub holder_since: Instant,
    /// We have read the Lease without a long gap from this moment to `read_at`.
    read_since: Instant,
    read_at: Instant,
    renewed_at: Option<Instant>,
}

impl Election {
    /// Takes one read of the Lease. An absent Lease is the default one.
    pub fn record(known: &mut Option<Self>, lease: Lease, now: Instant) {
        let Some(election) = known else {
            *known = Some(Self { lease, holder_since: now, read_since: now, read_at: now, renewed_at: None });
            return;
        };
        if lease != election.lease && !lease.holder.is_empty() {
            election.renewed_at = Some(now);
        }
        if lease.holder != election.lease.holder {
            election.holder_since = now;
        }
        if now > election.read_at + LONGEST_GAP {
            election.read_since = now;
        }
        election.lease = lease;
        election.read_at = now;
    }
}

/// Which replica should be reconciling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leader {
    /// There is no election, or this pod holds a fresh Lease.
    ThisPod,
    /// A fresh Lease is held under another name.
    Other,
    Nobody,
    /// The Lease cannot be read.
    Unknown,
}

impl State {
    /// `pod` is the name under which this pod's operator would hold the Lease.
    pub fn leader(&self, pod: &str, now: Instant) -> Leader {
        if self.config.running.lease.is_none() {
            return Leader::ThisPod;
        }
        let is_fresh = |election: &&Election| {
            election.renewed_at.is_some_and(|at| now <= at + self.lease_duration(election) + LEASE_POLL)
        };
        match self.election.as_ref().filter(is_fresh) {
            // controller-runtime adds `_UUID` to the pod's name.
            Some(election) if !pod.is_empty() && election.lease.holder.split('_').next() == Some(pod) => {
                Leader::ThisPod
            }
            Some(_) => Leader::Other,
            None if self.lease_failing.is_some() => Leader::Unknown,
            None => Leader::Nobody,
        }
    }

    fn lease_duration(&self, election: &Election) -> Duration {
        election.lease.duration.or(self.config.running.lease_duration).unwrap_or(USUAL_LEASE)
    }

    /// `NAMESPACE/NAME`
    fn lease_name(&self) -> Option<String> {
        Some(format!("{}/{}", self.access.plan.as_ref()?.operator_namespace, self.config.running.lease.as_ref()?))
    }
}

/// For how long nobody has renewed the Lease, once that is too long.
pub fn leaderless_for(state: &State) -> Option<Duration> {
    let election = state.election.as_ref().filter(|_| state.config.running.lease.is_some())?;
    let limit = state.lease_duration(election) * LEASES_TO_BE_LEADERLESS;
    let since = [Some(election.read_since), election.renewed_at, state.port.up_since].into_iter().flatten().max()?;
    (state.operator_is_up() && election.read_at >= since + limit).then_some(limit)
}

pub fn findings(state: &State, policy: &Policy, restart: &RestartSafety, now: Instant) -> Vec<Finding> {
    let Some(lease) = state.lease_name() else { return Vec::new() };
    let findings = [leaderless(state, &lease, restart), unread(state, &lease, policy), odd_holder(state, policy, now)];
    findings.into_iter().flatten().collect()
}

fn leaderless(state: &State, lease: &str, restart: &RestartSafety) -> Option<Finding> {
    let limit = format_duration(leaderless_for(state)?);
    let summary = format!("nobody has renewed the Lease {lease} for {limit}, so no replica reconciles");
    let fix = format!("look for election errors in the operator's log; if there are none, {}", restart.advice());
    Some(Finding::new(Reason::NoLeader, Severity::Error, summary, fix))
}

/// Reads of the Lease fail although reviews work.
fn unread(state: &State, lease: &str, policy: &Policy) -> Option<Finding> {
    let failing = state.lease_failing.as_ref().filter(|_| state.outage.is_none())?;
    let summary =
        format!("cannot read the Lease {lease}, so cannot tell who leads; a stall is only a warning meanwhile");
    Some(Finding { summary, ..failing.error.finding(Severity::error_if(failing.outlasts(policy.grace))) })
}

/// The holder is not named like a replica of this pod, so this pod may be the leader without our knowing it.
fn odd_holder(state: &State, policy: &Policy, now: Instant) -> Option<Finding> {
    let holder = &state.election.as_ref()?.lease.holder;
    let is_named_like_a_replica = holder.split('-').next() == policy.pod.split('-').next();
    if state.leader(&policy.pod, now) != Leader::Other || is_named_like_a_replica {
        return None;
    }
    let summary = format!(
        "cannot tell whether this pod leads, so a stall is only a warning: the Lease's holder is {:?} and $HOSTNAME is {:?}",
        one_line(holder, 100),
        one_line(&policy.pod, 100)
    );
    let fix = "set HOSTNAME on the sidecar to the name under which this pod's operator holds the Lease";
    Some(Finding::new(Reason::LeaderUnknown, Severity::Warning, summary, fix))
}
