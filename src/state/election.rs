//! The operator's leader election Lease, and who leads by it.

use std::time::{Duration, Instant};

use super::State;

/// How many lease durations without a renewal mean that nobody leads. A hand-over takes a little more than one.
const LEASES_TO_BE_LEADERLESS: u32 = 3;
const DEFAULT_LEASE_DURATION: Duration = Duration::from_secs(15);
/// How often the Lease is read.
pub const LEASE_POLL: Duration = Duration::from_secs(5);
/// After a longer gap between two reads, the leader may have been cut off as we were.
const LONGEST_GAP: Duration = Duration::from_secs(15);

/// What one read of the Lease showed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lease {
    pub holder: String,
    /// `renewTime`. It is only compared with the last read, since the holder's clock is not ours.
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
    /// When we last saw the Lease change.
    renewed_at: Option<Instant>,
}

impl Election {
    /// Records one read of the Lease. An absent Lease is the default one.
    pub(super) fn record(known: &mut Option<Self>, lease: Lease, now: Instant) {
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
    pub fn leader(&self, now: Instant) -> Leader {
        if self.config.running.lease.is_none() {
            return Leader::ThisPod;
        }
        let is_fresh = |election: &&Election| {
            election.renewed_at.is_some_and(|at| now <= at + self.lease_duration(election) + LEASE_POLL)
        };
        match self.election.as_ref().filter(is_fresh) {
            Some(election) if self.is_this_pod(&election.lease.holder) => Leader::ThisPod,
            Some(_) => Leader::Other,
            None if self.lease_failing.is_some() => Leader::Unknown,
            None => Leader::Nobody,
        }
    }

    fn is_this_pod(&self, holder: &str) -> bool {
        let pod = self.policy.pod.as_str();
        match &self.config.running.lease_identity {
            Some(identity) => holder == identity,
            // controller-runtime adds `_UUID` to the pod's name.
            None => !pod.is_empty() && holder.split('_').next() == Some(pod),
        }
    }

    /// For how long nobody has renewed the Lease, once that is too long.
    pub fn leaderless_for(&self) -> Option<Duration> {
        self.config.running.lease.as_ref()?;
        let election = self.election.as_ref()?;
        let limit = self.lease_duration(election) * LEASES_TO_BE_LEADERLESS;
        let since = [Some(election.read_since), election.renewed_at, self.port.up_since].into_iter().flatten().max()?;
        (self.operator_is_up() && election.read_at >= since + limit).then_some(limit)
    }

    fn lease_duration(&self, election: &Election) -> Duration {
        election.lease.duration.or(self.config.running.lease_duration).unwrap_or(DEFAULT_LEASE_DURATION)
    }
}
