//! Which watches should be open, and how each is doing.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use super::{
    access::{AccessDecision, AccessState},
    failure_streak::FailureStreak,
};
use crate::{
    k8s::error::ApiError,
    spec::{names::Target, plan::RequiredPermission, profile::Level, rules::Permission},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId {
    pub target: Target,
    /// `PLURAL.GROUP`, such as `deployments.apps`.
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

impl WatchPhase {
    /// The metric's label value.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Listing => "listing",
            Self::Open => "open",
            Self::Failing => "failing",
        }
    }
}

#[derive(Clone, Debug)]
pub struct WatchState {
    /// The `watch` permission that asks for it.
    pub need: Arc<RequiredPermission>,
    pub phase: WatchPhase,
    /// We closed it for lack of a permission or a CRD, and have not listed the kind since.
    pub(super) was_interrupted: bool,
    pub failing: Option<FailureStreak>,
    pub last_error: Option<String>,
    pub last_sign_of_life: Option<Instant>,
}

impl WatchState {
    pub(super) fn new(need: Arc<RequiredPermission>) -> Self {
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

    pub(super) fn record_started(&mut self) {
        self.phase = WatchPhase::Listing;
        self.failing = None;
    }

    pub(super) fn record_stopped(&mut self) {
        self.phase = WatchPhase::Waiting;
        self.failing = None;
        self.was_interrupted = true;
    }

    pub(super) fn record_failure(&mut self, error: ApiError, now: Instant) {
        self.phase = WatchPhase::Failing;
        self.last_error = Some(error.to_string());
        FailureStreak::extend(&mut self.failing, error, now);
    }

    pub(super) fn record_alive(&mut self, now: Instant) {
        self.phase = WatchPhase::Open;
        self.failing = None;
        self.last_sign_of_life = Some(now);
    }
}

pub struct WantedWatch {
    pub need: Arc<RequiredPermission>,
    /// It is permitted and its kind is served, so it is worth attempting.
    pub possible: bool,
}

/// The watches that the plan asks for: one for each kind and target, however many entries name it.
pub fn wanted(access: &AccessState) -> BTreeMap<WatchId, WantedWatch> {
    let features = access.features();
    let mut wanted = BTreeMap::<_, WantedWatch>::new();
    for (target, namespace_access) in &access.targets {
        for (check, need) in &namespace_access.check_set.needs {
            if need.watch_spec().is_none() || need.permission.verb != "watch" {
                continue;
            }
            let list = Permission { verb: "list".into(), ..need.permission.clone() };
            let permitted = namespace_access.answers[*check].decision == AccessDecision::Allowed
                && namespace_access.decision(&list) == AccessDecision::Allowed;
            let possible = permitted && need.is_served() && features.applies(need);
            let id = WatchId { target: target.clone(), resource: need.permission.kind() };
            if wanted.get(&id).is_none_or(|known| known.need.level < need.level) {
                wanted.insert(id, WantedWatch { need: need.clone(), possible });
            }
        }
    }
    wanted
}
