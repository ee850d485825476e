//! The answers for one place, and how a rules review changes them.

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
    #[default]
    Unknown,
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

/// How much to take on trust from a rules review, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReviewMode {
    Listed,
    /// As `Listed`, but what the operator needs to start and only a webhook grants is asked again.
    ListedAtStart,
    IfComplete,
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Whether the last rules review listed it; `None` before the first.
    pub listed: Option<bool>,
    pub verdict: AccessDecision,
}

/// One place's answers, in the order of its demand's checks.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct NamespaceAccess {
    pub check_set: Arc<CheckSet>,
    pub answers: Vec<Answer>,
    /// Whether its rules review told the whole truth.
    pub complete: bool,
    pub reviewed: Option<Instant>,
    /// Set when it is to be reviewed out of turn.
    pub stale: Option<ReviewMode>,
    /// Counts the times it was marked stale, so that a mark made during a review is not lost.
    pub stale_epoch: u64,
    /// Set while an authorizer fails on a required check.
    pub authorizer_error: Option<FailureStreak>,
    /// What the authorizer added to a refusal, such as a binding whose Role is gone.
    pub denial_reason: String,
    pub presence: NamespacePhase,
    pub existence_checked_at: Option<Instant>,
    /// Whether the namespace exists is to be checked out of turn.
    pub existence_is_stale: bool,
    /// Whether a RoleBinding there names us.
    pub has_role_binding: bool,
    /// No single rule holds what the profile wants in one.
    pub has_split_rule: bool,
}

impl NamespaceAccess {
    pub(super) fn new(check_set: Arc<CheckSet>, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else {
            return Self {
                answers: vec![Answer::default(); check_set.checks.len()],
                check_set,
                complete: true,
                reviewed: None,
                stale: Some(ReviewMode::Listed),
                stale_epoch: 0,
                authorizer_error: None,
                denial_reason: String::new(),
                presence: NamespacePhase::Unknown,
                existence_checked_at: None,
                existence_is_stale: false,
                has_role_binding: false,
                has_split_rule: false,
            };
        };
        let answers: Vec<_> = check_set.checks.iter().map(|check| earlier.answer(check)).collect();
        let unasked = answers.iter().any(|answer| answer.listed.is_none());
        Self { check_set, answers, stale: earlier.stale.or(unasked.then_some(ReviewMode::Listed)), ..earlier }
    }

    pub fn mark_stale(&mut self, mode: ReviewMode) {
        self.stale = self.stale.max(Some(mode));
        self.stale_epoch += 1;
    }

    fn answer(&self, check: &Permission) -> Answer {
        self.check_set.checks.binary_search(check).map(|index| self.answers[index]).unwrap_or_default()
    }

    pub fn verdict(&self, check: &Permission) -> AccessDecision {
        self.answer(check).verdict
    }

    /// Whether every check of the present plan has been asked.
    pub fn is_answered(&self) -> bool {
        self.answers.iter().all(|answer| answer.listed.is_some())
    }

    pub fn needs(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> + Clone {
        self.check_set.needs.iter().map(|(check, need)| (&**need, self.answers[*check].verdict))
    }

    /// Notes whether `rules` hold in one rule what each `inOneRule` entry asks for.
    pub fn check_for_split_rule(&mut self, rules: &Rules) {
        let needs: Vec<_> = self.needs().map(|(need, _)| need).filter(|need| need.source.in_one_rule).collect();
        let is_held = |entry: &[&RequiredPermission]| {
            rules.hold_in_one_rule(&entry.iter().map(|need| &need.permission).collect::<Vec<_>>())
        };
        self.has_split_rule = !needs.chunk_by(|a, b| Arc::ptr_eq(&a.source, &b.source)).all(is_held);
    }

    /// The needs that must be in one rule and are not.
    pub fn needs_lacking_one_rule(&self) -> impl Iterator<Item = (&RequiredPermission, AccessDecision)> {
        self.needs().filter(|(need, _)| self.has_split_rule && need.source.in_one_rule)
    }

    /// The same, where all of them are allowed. Otherwise the denial is what to report.
    pub fn split_needs(&self) -> impl Iterator<Item = &RequiredPermission> {
        let all_allowed = self.needs_lacking_one_rule().all(|(_, verdict)| verdict == AccessDecision::Allowed);
        self.needs_lacking_one_rule().filter(move |_| all_allowed).map(|(need, _)| need)
    }

    /// The answers that `rules` imply, and the checks that only an access review can settle.
    /// A check whose listing has not changed keeps its verdict, so a lasting denial costs nothing.
    pub fn reconcile(&self, rules: &Rules, mode: ReviewMode) -> (Vec<Answer>, Vec<usize>) {
        let ask_all = mode == ReviewMode::Nothing || mode == ReviewMode::IfComplete && !rules.complete;
        let rests_on_webhook = |index| {
            let is_needed_to_start =
                || self.check_set.needs.iter().any(|(check, need)| *check == index && need.source.startup);
            mode == ReviewMode::ListedAtStart && !rules.complete && is_needed_to_start()
        };
        let mut answers = self.answers.clone();
        let mut open = Vec::new();
        for (index, (check, answer)) in self.check_set.checks.iter().zip(&mut answers).enumerate() {
            let listed = rules.grant(check);
            let changed = answer.listed.replace(listed) != Some(listed);
            if ask_all || !listed && (changed || rests_on_webhook(index)) {
                open.push(index);
            } else if changed {
                answer.verdict = AccessDecision::Allowed;
            }
        }
        (answers, open)
    }

    /// Checks whose verdict could change without a trace in the rules.
    pub fn needs_confirmation(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|check| self.is_doubtful(*check))
    }

    /// Those of them that are required and not allowed.
    pub fn failing_in_doubt(&self) -> impl Iterator<Item = usize> + Clone {
        let required =
            self.check_set.needs.iter().filter(|(_, need)| need.level == Level::Required).map(|(check, _)| *check);
        required.filter(|check| self.answers[*check].verdict != AccessDecision::Allowed && self.is_doubtful(*check))
    }

    fn is_doubtful(&self, check: usize) -> bool {
        let Answer { listed, verdict } = self.answers[check];
        !self.complete || verdict == AccessDecision::Unknown || listed != Some(verdict == AccessDecision::Allowed)
    }

    /// We looked for the namespace, and could not tell whether it exists.
    pub fn is_unlocated(&self) -> bool {
        self.existence_checked_at.is_some() && self.presence == NamespacePhase::Unknown
    }

    pub fn note_presence(&mut self, told: NamespacePhase, now: Instant) {
        // A RoleBinding can only live in a namespace that exists.
        self.presence =
            if told == NamespacePhase::Unknown && self.has_role_binding { NamespacePhase::Exists } else { told };
        self.existence_checked_at = Some(now);
        self.existence_is_stale = false;
    }

    /// Notes whether a required check has just gone unanswered.
    pub fn note_doubt(&mut self, cause: Option<ApiError>, now: Instant) {
        if !self.needs().any(|(need, verdict)| need.level == Level::Required && verdict == AccessDecision::Unknown) {
            self.authorizer_error = None;
        } else if let Some(cause) = cause {
            FailureStreak::extend(&mut self.authorizer_error, cause, now);
        }
    }
}
