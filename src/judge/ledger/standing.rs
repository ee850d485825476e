//! The answers for one place, and how a rules review changes them.

use std::{sync::Arc, time::Instant};

use serde::{Deserialize, Serialize};

use crate::{
    judge::trouble::{Failing, Trouble},
    requirements::{
        plan::{Demand, Need},
        profile::Level,
        rules::{Permission, Rules},
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allowed,
    Denied,
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Exists,
    Terminating,
    Missing,
    #[default]
    Unknown,
}

/// How much to take on trust from a rules review, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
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
    pub verdict: Verdict,
}

/// One place's answers, in the order of its demand's checks.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct Standing {
    pub demand: Arc<Demand>,
    pub answers: Vec<Answer>,
    /// Whether its rules review told the whole truth.
    pub complete: bool,
    pub reviewed: Option<Instant>,
    /// Set when it is to be reviewed out of turn.
    pub stale: Option<Trust>,
    /// Counts the times it was marked stale, so that a mark made during a review is not lost.
    pub marks: u64,
    /// Set while an authorizer fails on a required check.
    pub unsure: Option<Failing>,
    /// What the authorizer added to a refusal, such as a binding whose Role is gone.
    pub hint: String,
    pub presence: Presence,
    pub located: Option<Instant>,
    /// Whether the namespace exists is to be checked out of turn.
    pub existence_is_stale: bool,
    /// Whether a RoleBinding there names us.
    pub bound: bool,
    /// No single rule holds what the profile wants in one.
    pub has_split_rule: bool,
}

impl Standing {
    pub(super) fn new(demand: Arc<Demand>, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else {
            return Self {
                answers: vec![Answer::default(); demand.checks.len()],
                demand,
                complete: true,
                reviewed: None,
                stale: Some(Trust::Listed),
                marks: 0,
                unsure: None,
                hint: String::new(),
                presence: Presence::Unknown,
                located: None,
                existence_is_stale: false,
                bound: false,
                has_split_rule: false,
            };
        };
        let answers: Vec<_> = demand.checks.iter().map(|check| earlier.answer(check)).collect();
        let unasked = answers.iter().any(|answer| answer.listed.is_none());
        Self { demand, answers, stale: earlier.stale.or(unasked.then_some(Trust::Listed)), ..earlier }
    }

    pub fn mark_stale(&mut self, trust: Trust) {
        self.stale = self.stale.max(Some(trust));
        self.marks += 1;
    }

    fn answer(&self, check: &Permission) -> Answer {
        self.demand.checks.binary_search(check).map(|index| self.answers[index]).unwrap_or_default()
    }

    pub fn verdict(&self, check: &Permission) -> Verdict {
        self.answer(check).verdict
    }

    /// Whether every check of the present plan has been asked.
    pub fn is_answered(&self) -> bool {
        self.answers.iter().all(|answer| answer.listed.is_some())
    }

    pub fn needs(&self) -> impl Iterator<Item = (&Need, Verdict)> + Clone {
        self.demand.needs.iter().map(|(check, need)| (&**need, self.answers[*check].verdict))
    }

    /// Notes whether `rules` hold in one rule what each `inOneRule` entry asks for.
    pub fn check_for_split_rule(&mut self, rules: &Rules) {
        let needs: Vec<_> = self.needs().map(|(need, _)| need).filter(|need| need.source.in_one_rule).collect();
        let is_held =
            |entry: &[&Need]| rules.hold_in_one_rule(&entry.iter().map(|need| &need.permission).collect::<Vec<_>>());
        self.has_split_rule = !needs.chunk_by(|a, b| Arc::ptr_eq(&a.source, &b.source)).all(is_held);
    }

    /// The needs that must be in one rule and are not.
    pub fn needs_lacking_one_rule(&self) -> impl Iterator<Item = (&Need, Verdict)> {
        self.needs().filter(|(need, _)| self.has_split_rule && need.source.in_one_rule)
    }

    /// The same, where all of them are allowed. Otherwise the denial is what to report.
    pub fn split_needs(&self) -> impl Iterator<Item = &Need> {
        let all_allowed = self.needs_lacking_one_rule().all(|(_, verdict)| verdict == Verdict::Allowed);
        self.needs_lacking_one_rule().filter(move |_| all_allowed).map(|(need, _)| need)
    }

    /// The answers that `rules` imply, and the checks that only an access review can settle.
    /// A check whose listing has not changed keeps its verdict, so a lasting denial costs nothing.
    pub fn reconcile(&self, rules: &Rules, trust: Trust) -> (Vec<Answer>, Vec<usize>) {
        let ask_all = trust == Trust::Nothing || trust == Trust::IfComplete && !rules.complete;
        let rests_on_webhook = |index| {
            let is_needed_to_start =
                || self.demand.needs.iter().any(|(check, need)| *check == index && need.source.startup);
            trust == Trust::ListedAtStart && !rules.complete && is_needed_to_start()
        };
        let mut answers = self.answers.clone();
        let mut open = Vec::new();
        for (index, (check, answer)) in self.demand.checks.iter().zip(&mut answers).enumerate() {
            let listed = rules.grant(check);
            let changed = answer.listed.replace(listed) != Some(listed);
            if ask_all || !listed && (changed || rests_on_webhook(index)) {
                open.push(index);
            } else if changed {
                answer.verdict = Verdict::Allowed;
            }
        }
        (answers, open)
    }

    /// Checks whose verdict could change without a trace in the rules.
    pub fn doubtful(&self) -> impl Iterator<Item = usize> {
        (0..self.answers.len()).filter(|check| self.is_doubtful(*check))
    }

    /// Those of them that are required and not allowed.
    pub fn failing_in_doubt(&self) -> impl Iterator<Item = usize> + Clone {
        let required =
            self.demand.needs.iter().filter(|(_, need)| need.level == Level::Required).map(|(check, _)| *check);
        required.filter(|check| self.answers[*check].verdict != Verdict::Allowed && self.is_doubtful(*check))
    }

    fn is_doubtful(&self, check: usize) -> bool {
        let Answer { listed, verdict } = self.answers[check];
        !self.complete || verdict == Verdict::Unknown || listed != Some(verdict == Verdict::Allowed)
    }

    /// We looked for the namespace, and could not tell whether it exists.
    pub fn is_unlocated(&self) -> bool {
        self.located.is_some() && self.presence == Presence::Unknown
    }

    pub fn note_presence(&mut self, told: Presence, now: Instant) {
        // A RoleBinding can only live in a namespace that exists.
        self.presence = if told == Presence::Unknown && self.bound { Presence::Exists } else { told };
        self.located = Some(now);
        self.existence_is_stale = false;
    }

    /// Notes whether a required check has just gone unanswered.
    pub fn note_doubt(&mut self, cause: Option<Trouble>, now: Instant) {
        if !self.needs().any(|(need, verdict)| need.level == Level::Required && verdict == Verdict::Unknown) {
            self.unsure = None;
        } else if let Some(cause) = cause {
            Failing::extend(&mut self.unsure, cause, now);
        }
    }
}
