//! The answers for one namespace, or for the cluster, and how a rules review changes them.

use std::{sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use crate::{
    k8s::error::ApiError,
    spec::{
        plan::{CheckSet, RequiredPermission},
        profile::Level,
        rules::{Permission, Rules},
    },
    state::failure_streak::FailureStreak,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AccessDecision {
    Allowed,
    Denied,
    /// Not asked yet, or an authorizer failed.
    #[default]
    Unknown,
}

impl AccessDecision {
    /// Whether the operator has what `need` stands for. What a manifest grants in vain is not lacking.
    pub fn satisfies(self, need: &RequiredPermission) -> bool {
        let is_usable = self == Self::Allowed && !need.is_resource_missing();
        is_usable || (need.is_from_manifest() && need.level < Level::Required)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NamespacePhase {
    Exists,
    Terminating,
    Missing,
    #[default]
    Unknown,
}

impl NamespacePhase {
    /// False where we know that no Role or RoleBinding can be created.
    pub fn allows_new_objects(self) -> bool {
        !matches!(self, Self::Terminating | Self::Missing)
    }
}

/// How much of a rules review is believed without an access review, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReviewMode {
    /// What it lists is allowed. If it is complete, one access review confirms that the rest is denied.
    Listed,
    /// As `Listed`, but what the operator needs to start and only a webhook grants is asked again.
    ListedAtStart,
    /// As `Listed` if the review says that it is complete, and else as `Exhaustive`.
    IfComplete,
    /// Every check is asked by access review.
    Exhaustive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Whether the last rules review listed it; `None` before the first.
    pub listed: Option<bool>,
    pub decision: AccessDecision,
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct NamespaceAccess {
    pub check_set: Arc<CheckSet>,
    /// One for each check, in the same order.
    pub answers: Vec<Answer>,
    /// Whether its rules review was complete, which it is not behind a webhook authorizer.
    pub complete: bool,
    pub reviewed_at: Option<Instant>,
    /// Set when it is to be reviewed at once.
    pub stale: Option<ReviewMode>,
    /// Counts the times it was marked stale, so that a mark made during a review is not lost.
    pub(super) stale_epoch: u64,
    /// Set while an authorizer fails on a required check.
    pub authorizer_error: Option<FailureStreak>,
    /// What the authorizer added to a denial, such as a binding whose Role is gone.
    pub denial_reason: String,
    pub phase: NamespacePhase,
    /// It was last seen Terminating, and the account can no longer look.
    pub phase_is_remembered: bool,
    pub existence_checked_at: Option<Instant>,
    /// Whether the namespace exists is to be checked at once.
    pub existence_is_stale: bool,
    /// Whether a RoleBinding there names us.
    pub has_role_binding: bool,
    /// No single rule holds what the profile wants in one.
    pub has_split_rule: bool,
}

impl NamespaceAccess {
    /// The state for a new set of checks, with the answers that `earlier` has for them.
    pub(super) fn new(check_set: Arc<CheckSet>, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else {
            return Self {
                answers: vec![Answer::default(); check_set.checks.len()],
                check_set,
                complete: true,
                reviewed_at: None,
                stale: Some(ReviewMode::Listed),
                stale_epoch: 0,
                authorizer_error: None,
                denial_reason: String::new(),
                phase: NamespacePhase::Unknown,
                phase_is_remembered: false,
                existence_checked_at: None,
                existence_is_stale: false,
                has_role_binding: false,
                has_split_rule: false,
            };
        };
        let answers: Vec<_> = check_set.checks.iter().map(|check| earlier.answer(check)).collect();
        let has_new_check = answers.iter().any(|answer| answer.listed.is_none());
        let stale = earlier.stale.or(has_new_check.then_some(ReviewMode::Listed));
        Self { check_set, answers, stale, ..earlier }
    }

    pub(super) fn mark_stale(&mut self, mode: ReviewMode) {
        self.stale = self.stale.max(Some(mode));
        self.stale_epoch += 1;
    }

    fn answer(&self, check: &Permission) -> Answer {
        self.check_set.checks.binary_search(check).map(|index| self.answers[index]).unwrap_or_default()
    }

    pub fn decision(&self, check: &Permission) -> AccessDecision {
        self.answer(check).decision
    }

    /// Whether every check of the present plan has been asked.
    pub fn is_answered(&self) -> bool {
        self.answers.iter().all(|answer| answer.listed.is_some())
    }

    /// Each required permission, with the decision on it.
    pub fn needs(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> + Clone {
        self.check_set.needs.iter().map(|(check, need)| (&**need, self.answers[*check].decision))
    }

    pub fn has_required_denial(&self) -> bool {
        self.needs().any(|(need, decision)| decision == AccessDecision::Denied && need.level == Level::Required)
    }

    /// Whether `rules` spread over several rules what an `inOneRule` entry asks for.
    pub fn is_split_by(&self, rules: &Rules) -> bool {
        let needs: Vec<_> = self.needs().map(|(need, _)| need).filter(|need| need.source.in_one_rule).collect();
        let mut entries = needs.chunk_by(|a, b| Arc::ptr_eq(&a.source, &b.source));
        entries.any(|entry| {
            let permissions: Vec<_> = entry.iter().map(|need| &need.permission).collect();
            !rules.one_rule_grants_all(&permissions)
        })
    }

    /// The needs that must be in one rule and are not.
    pub fn permissions_split_across_rules(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> {
        self.needs().filter(|(need, _)| self.has_split_rule && need.source.in_one_rule)
    }

    /// The same, if all of them are allowed. Otherwise there are none, because the denial is what to report.
    pub fn split_needs(&self) -> Vec<&RequiredPermission> {
        if self.permissions_split_across_rules().any(|(_, decision)| decision != AccessDecision::Allowed) {
            return Vec::new();
        }
        self.permissions_split_across_rules().map(|(need, _)| need).collect()
    }

    /// The answers that `rules` imply, and the indexes of the checks that only an access review can settle.
    /// A check whose listing has not changed keeps its decision, so a lasting denial costs no request.
    pub fn answers_from_rules(&self, rules: &Rules, mode: ReviewMode) -> (Vec<Answer>, Vec<usize>) {
        let ask_all = mode == ReviewMode::Exhaustive || (mode == ReviewMode::IfComplete && !rules.complete);
        let ask_startup_again = mode == ReviewMode::ListedAtStart && !rules.complete;
        let is_needed_to_start =
            |index| self.check_set.needs.iter().any(|(check, need)| *check == index && need.source.startup);

        let mut answers = self.answers.clone();
        let mut to_ask = Vec::new();
        for (index, (check, answer)) in self.check_set.checks.iter().zip(&mut answers).enumerate() {
            let listed = rules.grant(check);
            let changed = answer.listed != Some(listed);
            answer.listed = Some(listed);
            if ask_all || (!listed && (changed || (ask_startup_again && is_needed_to_start(index)))) {
                to_ask.push(index);
            } else if changed {
                answer.decision = AccessDecision::Allowed;
            }
        }
        (answers, to_ask)
    }

    /// The checks whose decision could change without a trace in the rules.
    pub fn needs_confirmation(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|check| self.can_change_unseen(*check))
    }

    /// Those of them that are required and not allowed.
    pub fn unconfirmed_required_denials(&self) -> impl Iterator<Item = usize> + Clone {
        let required = self.check_set.needs.iter().filter(|(_, need)| need.level == Level::Required);
        required
            .map(|(check, _)| *check)
            .filter(|check| self.answers[*check].decision != AccessDecision::Allowed && self.can_change_unseen(*check))
    }

    fn can_change_unseen(&self, check: usize) -> bool {
        let answer = self.answers[check];
        let agrees_with_rules = answer.listed == Some(answer.decision == AccessDecision::Allowed);
        !self.complete || answer.decision == AccessDecision::Unknown || !agrees_with_rules
    }

    /// Whether we looked for the namespace, and could not tell whether it exists.
    pub fn existence_is_unknown(&self) -> bool {
        self.existence_checked_at.is_some() && self.phase == NamespacePhase::Unknown
    }

    /// With no `answer`, what was known stands: one namespace's slow webhook is no outage.
    pub(super) fn record_existence(&mut self, answer: Option<NamespacePhase>, now: Instant) {
        // A deletion takes our RoleBinding, and with it every way to look. A new RoleBinding shows a new namespace.
        let is_bound_again = self.phase_is_remembered && self.has_role_binding;
        if let Some(phase) = answer {
            self.phase_is_remembered =
                phase == NamespacePhase::Unknown && self.phase == NamespacePhase::Terminating && !is_bound_again;
        }
        self.phase = match (answer, self.phase) {
            _ if self.phase_is_remembered => NamespacePhase::Terminating,
            // A RoleBinding can only live in a namespace that exists.
            (Some(NamespacePhase::Unknown), _) | (None, NamespacePhase::Unknown | NamespacePhase::Missing)
                if self.has_role_binding =>
            {
                NamespacePhase::Exists
            }
            (Some(phase), _) | (None, phase) => phase,
        };
        self.existence_checked_at = Some(now);
        self.existence_is_stale = false;
    }

    /// Adds `error` to the authorizer's streak of failures, or ends the streak if every required check has an answer.
    pub fn update_authorizer_error(&mut self, error: Option<ApiError>, now: Instant) {
        if !self.needs().any(|(need, decision)| need.level == Level::Required && decision == AccessDecision::Unknown) {
            self.authorizer_error = None;
        } else if let Some(error) = error {
            FailureStreak::extend(&mut self.authorizer_error, error, now);
        }
    }
}
