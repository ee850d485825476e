//! Which watches should be open, and what it means when one is not.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use serde::{Deserialize, Serialize};

use crate::{
    health::finding::{Finding, Reason, Severity, located},
    k8s::error::ApiError,
    spec::{names::Target, plan::RequiredPermission, profile::Level, rules::Permission},
    state::{
        Policy, State,
        access::{AccessDecision, AccessState},
        failure_streak::FailureStreak,
    },
    text::truncated_list,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId {
    pub target: Target,
    /// `deployments.apps`
    pub resource: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WatchPhase {
    /// Not attempted: it is not permitted or not served, which has a finding of its own.
    Waiting,
    Listing,
    Open,
    Failing,
}

#[derive(Clone, Debug)]
pub struct WatchState {
    pub need: Arc<RequiredPermission>,
    pub phase: WatchPhase,
    /// We closed it for lack of a permission or a CRD, and have not listed the kind since.
    pub was_interrupted: bool,
    pub failing: Option<FailureStreak>,
    pub last_error: Option<String>,
    pub last_sign_of_life: Option<Instant>,
}

impl WatchState {
    pub fn new(need: Arc<RequiredPermission>) -> Self {
        Self {
            need,
            phase: WatchPhase::Waiting,
            was_interrupted: false,
            failing: None,
            last_error: None,
            last_sign_of_life: None,
        }
    }

    pub fn is_required(&self) -> bool {
        self.need.level == Level::Required
    }

    pub fn fail(&mut self, error: ApiError, now: Instant) {
        self.phase = WatchPhase::Failing;
        self.last_error = Some(error.to_string());
        FailureStreak::extend(&mut self.failing, error, now);
    }

    pub fn prove(&mut self, now: Instant) {
        (self.phase, self.failing, self.last_sign_of_life) = (WatchPhase::Open, None, Some(now));
    }
}

pub struct Wanted {
    pub need: Arc<RequiredPermission>,
    /// Whether it is worth attempting.
    pub possible: bool,
}

/// One watch for each kind and place, however many entries ask for it.
pub fn wanted(access: &AccessState) -> BTreeMap<WatchId, Wanted> {
    let features = access.features();
    let mut wanted = BTreeMap::<_, Wanted>::new();
    for (target, namespace_access) in &access.targets {
        for (check, need) in &namespace_access.check_set.needs {
            if need.follow().is_none() || need.permission.verb != "watch" {
                continue;
            }
            let list = Permission { verb: "list".into(), ..need.permission.clone() };
            let permitted = namespace_access.answers[*check].verdict == AccessDecision::Allowed
                && namespace_access.verdict(&list) == AccessDecision::Allowed;
            let possible = permitted && need.is_served() && features.applies(need);
            let id = WatchId { target: target.clone(), resource: need.permission.kind() };
            if wanted.get(&id).is_none_or(|known| known.need.level < need.level) {
                wanted.insert(id, Wanted { need: need.clone(), possible });
            }
        }
    }
    wanted
}

pub fn findings(state: &State, policy: &Policy) -> Vec<Finding> {
    // An outage is one cause, however many watches it breaks.
    let explained =
        |severity| state.outage.as_ref().is_some_and(|run| severity == Severity::Warning || run.outlasts(policy.grace));
    let finding = |severity| {
        let failing =
            state.watches.iter().filter_map(|(id, watch)| Some((id, watch.is_required(), watch.failing.as_ref()?)));
        let failing: Vec<_> = failing
            .filter(|(_, required, run)| Severity::error_if(*required && run.outlasts(policy.grace)) == severity)
            .collect();
        let (_, _, run) = failing.first().filter(|_| !explained(severity))?;
        let resources: BTreeSet<_> = failing.iter().map(|(id, ..)| &id.resource).collect();
        let mut namespaces: Vec<_> = failing.iter().filter_map(|(id, ..)| id.target.namespace().cloned()).collect();
        namespaces.dedup();
        let summary = format!("cannot keep a watch open on {} {}", truncated_list(resources, 3), located(&namespaces));
        let fix = "check the API server, any proxy in front of it, and the kind's conversion webhook";
        let finding = Finding::new(Reason::WatchFailing, severity, summary, fix);
        Some(Finding { namespaces, details: vec![run.error.to_string()], ..finding })
    };
    [Severity::Error, Severity::Warning].into_iter().filter_map(finding).collect()
}
