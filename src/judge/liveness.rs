//! When `/livez` may ask for the operator's restart.

use std::time::{Duration, Instant};

use super::{
    Facts,
    finding::Finding,
    restart::{self, Restart},
};

/// Long enough for a liveness probe of three tries 10 s apart, too short for it to fire again after the restart.
const STALL_WINDOW: Duration = Duration::from_secs(45);

#[derive(Default)]
pub struct Liveness {
    wanted_since: Option<Instant>,
    failing_for_stall_since: Option<Instant>,
}

impl Liveness {
    /// Takes the findings that a restart might cure, and returns the one that fails the probe.
    pub fn judge(
        &mut self,
        facts: &mut Facts,
        down: Option<&Finding>,
        stalled: Option<&Finding>,
        restart: &Restart,
        now: Instant,
    ) -> Option<String> {
        let used_up =
            self.failing_for_stall_since.take_if(|since| facts.port.is_closed() || now >= *since + STALL_WINDOW);
        if used_up.is_some() {
            facts.stalls.spend_restart();
        }
        let down = down.filter(|_| !is_starting_slowly(facts));
        let Some(finding) = down.or(stalled.filter(|_| used_up.is_none())) else {
            self.wanted_since = None;
            return None;
        };
        // With many namespaces the last answers are minutes old, too old to bet the operator on.
        let since = *self.wanted_since.get_or_insert_with(|| {
            facts.ledger.mark_all_stale();
            now
        });
        let fresh = facts.ledger.places.values().all(|standing| standing.reviewed.is_some_and(|at| at > since));
        if !(restart.safe && fresh) {
            return None;
        }
        if down.is_none() {
            self.failing_for_stall_since.get_or_insert(now);
        }
        Some(finding.headline())
    }
}

/// An operator that tolerates a forbidden namespace waits minutes for it at start, and would again after a restart.
fn is_starting_slowly(facts: &Facts) -> bool {
    facts.port.is_closed() && facts.config.disk.starts_partially && restart::surely_lacks(facts)
}
