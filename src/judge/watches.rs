//! Which watches should be open, and what it means when one is not.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use serde::{Deserialize, Serialize};

use super::{
    Facts, Policy,
    finding::{Finding, Reason, Severity, located},
    ledger::{Ledger, Verdict},
    trouble::{Failing, Trouble},
};
use crate::{
    requirements::{names::Place, plan::Need, profile::Level, rules::Permission},
    text::some_of,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId {
    pub place: Place,
    /// `deployments.apps`
    pub resource: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Not attempted: it is not permitted or not served, which has a finding of its own.
    Waiting,
    Listing,
    Open,
    Failing,
}

#[derive(Clone, Debug)]
pub struct WatchState {
    pub need: Arc<Need>,
    pub phase: Phase,
    /// We closed it for lack of a permission or a CRD, and have not listed the kind since.
    pub was_interrupted: bool,
    pub failing: Option<Failing>,
    pub last_error: Option<String>,
    pub last_sign_of_life: Option<Instant>,
}

impl WatchState {
    pub fn new(need: Arc<Need>) -> Self {
        Self {
            need,
            phase: Phase::Waiting,
            was_interrupted: false,
            failing: None,
            last_error: None,
            last_sign_of_life: None,
        }
    }

    pub fn is_required(&self) -> bool {
        self.need.level == Level::Required
    }

    pub fn fail(&mut self, trouble: Trouble, now: Instant) {
        self.phase = Phase::Failing;
        self.last_error = Some(trouble.to_string());
        Failing::extend(&mut self.failing, trouble, now);
    }

    pub fn prove(&mut self, now: Instant) {
        (self.phase, self.failing, self.last_sign_of_life) = (Phase::Open, None, Some(now));
    }
}

pub struct Wanted {
    pub need: Arc<Need>,
    /// Whether it is worth attempting.
    pub possible: bool,
}

/// One watch for each kind and place, however many entries ask for it.
pub fn wanted(ledger: &Ledger) -> BTreeMap<WatchId, Wanted> {
    let scales = ledger.scales();
    let mut wanted = BTreeMap::<_, Wanted>::new();
    for (place, standing) in &ledger.places {
        for (check, need) in &standing.demand.needs {
            if need.follow().is_none() || need.permission.verb != "watch" {
                continue;
            }
            let list = Permission { verb: "list".into(), ..need.permission.clone() };
            let permitted =
                standing.answers[*check].verdict == Verdict::Allowed && standing.verdict(&list) == Verdict::Allowed;
            let possible = permitted && need.is_served() && scales.applies(need);
            let id = WatchId { place: place.clone(), resource: need.permission.kind() };
            if wanted.get(&id).is_none_or(|known| known.need.level < need.level) {
                wanted.insert(id, Wanted { need: need.clone(), possible });
            }
        }
    }
    wanted
}

pub(super) fn findings(facts: &Facts, policy: &Policy) -> Vec<Finding> {
    // An outage is one cause, however many watches it breaks.
    let explained =
        |severity| facts.outage.as_ref().is_some_and(|run| severity == Severity::Warning || run.outlasts(policy.grace));
    let finding = |severity| {
        let failing =
            facts.watches.iter().filter_map(|(id, watch)| Some((id, watch.is_required(), watch.failing.as_ref()?)));
        let failing: Vec<_> = failing
            .filter(|(_, required, run)| Severity::error_if(*required && run.outlasts(policy.grace)) == severity)
            .collect();
        let (_, _, run) = failing.first().filter(|_| !explained(severity))?;
        let resources: BTreeSet<_> = failing.iter().map(|(id, ..)| &id.resource).collect();
        let mut namespaces: Vec<_> = failing.iter().filter_map(|(id, ..)| id.place.namespace().cloned()).collect();
        namespaces.dedup();
        let summary = format!("cannot keep a watch open on {} {}", some_of(resources, 3), located(&namespaces));
        let fix = "check the API server, any proxy in front of it, and the kind's conversion webhook";
        let finding = Finding::new(Reason::WatchFailing, severity, summary, fix);
        Some(Finding { namespaces, details: vec![run.trouble.to_string()], ..finding })
    };
    [Severity::Error, Severity::Warning].into_iter().filter_map(finding).collect()
}
