//! The decision table. The first row that matches wins; docs/workloads.md has the same rows.

#![expect(clippy::redundant_closure_for_method_calls, reason = "the rows read alike")]

use super::{
    Context, Judgement, Relative,
    case::Case,
    failure::Sort,
    resource::{Job, Manager, Resource, Rollout, Stage, Wish},
};
use crate::{
    operators::flink::FlinkKind,
    workloads::{
        Cause, Verdict,
        Verdict::{Completed, Degraded, Failed, Healthy, Progressing, Suspended, Terminating, Unknown},
    },
};

pub struct Rule {
    pub name: &'static str,
    when: fn(&Case) -> bool,
    pub verdict: Verdict,
    pub blame: Blame,
    summary: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blame {
    Fixed(Cause),
    /// As the error shows.
    ByError,
    /// As the relative's own judgement says, or else the error.
    ByRelative,
}

use Blame::{ByError, ByRelative};
const NOBODY: Blame = Blame::Fixed(Cause::None);
const USER: Blame = Blame::Fixed(Cause::User);
const OPERATOR: Blame = Blame::Fixed(Cause::Operator);
const UNKNOWN: Blame = Blame::Fixed(Cause::Unknown);

const fn rule(
    name: &'static str,
    verdict: Verdict,
    blame: Blame,
    when: fn(&Case) -> bool,
    summary: &'static str,
) -> Rule {
    Rule { name, when, verdict, blame, summary }
}

#[rustfmt::skip]
pub const EVERY_KIND: &[Rule] = &[
    rule(STOPS_OPERATOR,        Failed,      USER,       |c| c.it.stops_operator.is_some(),                    "the operator cannot read it, and stops on it for every tenant; correct or delete it"),
    rule("unreadable",          Unknown,     NOBODY,     |c| c.it.unreadable,                                  "the object does not have the shape of its kind"),
    rule("deletion-stuck",      Degraded,    UNKNOWN,    |c| c.is_late(c.it.deleted),                          "its deletion does not finish"),
    rule("deleting",            Terminating, NOBODY,     |c| c.it.deleted.is_some(),                           "it is being deleted"),
];

#[rustfmt::skip]
pub const JOBS: &[Rule] = &[
    rule("invalid-first-spec",  Failed,      USER,       |c| c.is_refused() && !c.was_deployed(),              "the spec is invalid"),
    rule("invalid-edit",        Degraded,    USER,       |c| c.is_refused(),                                   "the new spec is invalid, so the old one stays"),
    rule("suspended",           Suspended,   NOBODY,     |c| c.is_suspended(),                                 "suspended, as the spec asks"),
    rule("upgrade-blocked",     Degraded,    OPERATOR,   |c| c.has(Sort::NoCheckpoint) && (c.it.lag || c.job_is(Job::Running)), "no edit can be applied without a manual restore"),
    rule("finished-for-good",   Completed,   NOBODY,     |c| c.has(Sort::NoCheckpoint) && c.job_is(Job::Finished), "the job finished, and edits will be ignored"),
    rule("no-checkpoint",       Failed,      USER,       |c| c.has(Sort::NoCheckpoint),                        "no checkpoint was retained, so a manual restore is needed"),
    rule("state-lost",          Failed,      UNKNOWN,    |c| c.has(Sort::StateLost) && !c.is_serving(),        "its state is lost, so a manual restore is needed"),
    rule("job-failed",          Failed,      ByError,    |c| c.job_is(Job::Failed) && !c.is_moving(),          "the job failed"),
    rule("jobmanager-error",    Degraded,    ByError,    |c| c.it.manager == Manager::Error,                   "the JobManager cannot run"),
    rule("rolled-back",         Degraded,    USER,       |c| c.it.rollout == Rollout::RolledBack && c.is_serving(), "the new spec did not come up, and the old one runs again"),
    rule("rolling-back",        Degraded,    ByError,    |c| matches!(c.it.rollout, Rollout::RollingBack | Rollout::RolledBack), "the new spec did not come up, and is being rolled back"),
    rule("error",               Degraded,    ByError,    |c| c.has_live_error(),                               "the operator reports an error"),
    rule("unrecognised",        Unknown,     NOBODY,     |c| c.is_unrecognised(),                              "it has a state that this version does not know"),
    rule("spec-ignored",        Degraded,    OPERATOR,   |c| c.it.lag && c.is_late(c.watched_since),           "the operator does not take up the new spec"),
    rule("new-spec",            Progressing, NOBODY,     |c| c.it.lag,                                         "the operator has not taken up the new spec yet"),
    rule("change-stuck",        Degraded,    UNKNOWN,    |c| c.is_changing() && c.is_overdue(),                "an upgrade, suspension or cancellation does not finish"),
    rule("changing",            Progressing, NOBODY,     |c| c.is_changing(),                                  "it is being deployed, upgraded, suspended or cancelled"),
    rule("finished",            Completed,   NOBODY,     |c| c.job_is(Job::Finished),                          "the job finished"),
    rule("jobmanager-gone",     Degraded,    UNKNOWN,    |c| c.it.manager == Manager::Missing && c.was_deployed(), "the JobManager is gone"),
    rule("restart-loop",        Degraded,    UNKNOWN,    |c| c.is_restarting() && c.is_late(c.it.applied) && !c.first_stumble, "the job fails and restarts"),
    rule("restarting",          Progressing, NOBODY,     |c| c.is_restarting(),                                "the job is restarting"),
    rule("cluster-down",        Degraded,    ByRelative, |c| c.has_lost_its_cluster(),                          "its session cluster is down"),
    rule("running",             Healthy,     NOBODY,     |c| c.is_serving() && c.it.failure.is_none(),         "running"),
    rule("running-after-error", Healthy,     NOBODY,     |c| c.is_serving(),                                   "running, after an earlier error"),
    rule("no-cluster",          Degraded,    UNKNOWN,    |c| c.waits_for_cluster() && c.is_overdue(),          "it was never submitted: its session cluster is missing or not ready"),
    rule("flink-too-old",       Degraded,    USER,       |c| c.is_too_old() && c.is_overdue(),                 "the operator does not support its flinkVersion"),
    rule("never-seen",          Degraded,    OPERATOR,   |c| !c.it.has_status && c.is_overdue(),               "the operator has never written a status"),
    rule("start-stuck",         Degraded,    UNKNOWN,    |c| c.is_overdue(),                                   "it does not come up; look at its pods"),
    rule("starting",            Progressing, NOBODY,     |_| true,                                             "it is coming up"),
];

#[rustfmt::skip]
pub const SNAPSHOTS: &[Rule] = &[
    rule("snapshot-taken",      Completed,   NOBODY,     |c| c.it.stage == Stage::Completed,                   "the snapshot was taken"),
    rule("snapshot-failed",     Failed,      ByError,    |c| c.it.stage == Stage::Failed,                      "the snapshot failed"),
    rule("snapshot-no-target",  Failed,      USER,       |c| c.it.stage == Stage::Abandoned && c.has(Sort::NoTarget), "the job to snapshot does not exist"),
    rule("snapshot-abandoned",  Failed,      UNKNOWN,    |c| c.it.stage == Stage::Abandoned,                   "the snapshot was abandoned"),
    rule("snapshot-unknown",    Unknown,     NOBODY,     |c| !matches!(c.it.stage, Stage::Absent | Stage::Pending | Stage::InProgress), "it has a state that this version does not know"),
    rule("snapshot-retrying",   Degraded,    ByError,    |c| c.it.retries > 0,                                 "the snapshot failed and is being retried"),
    rule("snapshot-stuck",      Degraded,    UNKNOWN,    |c| c.is_late(c.it.applied.or(c.it.created).or(c.watched_since)), "the snapshot does not finish"),
    rule("snapshot-pending",    Progressing, NOBODY,     |_| true,                                             "the snapshot is being taken"),
];

#[rustfmt::skip]
pub const BLUE_GREEN: &[Rule] = &[
    rule("first-colour-failed", Failed,      ByRelative, |c| c.job_is(Job::Failing) && c.it.stage == Stage::Initializing, "the first deployment failed, and waits for a new spec"),
    rule("transition-failed",   Degraded,    ByRelative, |c| c.job_is(Job::Failing),                           "a transition failed; the old colour may still serve"),
    rule("colour-suspended",    Suspended,   NOBODY,     |c| c.job_is(Job::Suspended) && c.it.wish == Wish::Suspended, "suspended, as the spec asks"),
    rule("transition-stuck",    Degraded,    OPERATOR,   |c| c.is_in_transition() && c.is_late(c.it.abort_at), "the transition is neither finished nor aborted"),
    rule("transition",          Progressing, NOBODY,     |c| c.is_in_transition(),                             "it is changing colour"),
    rule("preparation-stuck",   Degraded,    UNKNOWN,    |c| c.is_preparing() && c.is_late(c.preparing_since()), "its first deployment or its savepoint does not begin or finish"),
    rule("preparing",           Progressing, NOBODY,     |c| c.is_preparing(),                                 "it is starting, or taking a savepoint before a transition"),
    rule("template-ignored",    Degraded,    OPERATOR,   |c| c.is_active() && c.it.lag && c.is_late(c.watched_since), "the operator does not take up the new template"),
    rule("new-template",        Progressing, NOBODY,     |c| c.is_active() && c.it.lag,                        "the operator has not taken up the new template yet"),
    rule("colour-gone",         Degraded,    UNKNOWN,    |c| c.is_active() && matches!(c.relative, Relative::Absent), "its active FlinkDeployment is gone"),
    rule(AS_CHILD,              Unknown,     ByRelative, |c| c.is_active() && c.relative().is_some(),          ""),
    rule("colour-unchecked",    Healthy,     NOBODY,     |c| c.is_active() && c.job_is(Job::Running),          "running, it says; its FlinkDeployment was not checked"),
    rule("colour-unknown",      Unknown,     NOBODY,     |_| true,                                             "it has a state that this version does not know"),
];

/// The one row whose verdict is not its own.
pub const AS_CHILD: &str = "as-active-colour";
/// The one row that is about the object itself, whatever its status says.
const STOPS_OPERATOR: &str = "stops-operator";
/// Trouble that another cluster would not cure, although the job is not serving.
const STAYS_PUT: [&str; 5] = ["deletion-stuck", "upgrade-blocked", "restart-loop", "restarting", "invalid-edit"];

pub fn apply(resource: &Resource, context: &Context) -> Judgement {
    let seen = Case { it: resource, context };
    let table = match resource.kind {
        FlinkKind::Deployment | FlinkKind::SessionJob => JOBS,
        FlinkKind::Snapshot => SNAPSHOTS,
        FlinkKind::BlueGreen => BLUE_GREEN,
    };
    // Every table ends with a row that takes anything.
    let rule = EVERY_KIND.iter().chain(table).find(|rule| (rule.when)(&seen)).unwrap_or(&EVERY_KIND[1]);
    let relative = seen.relative().filter(|_| rule.blame == ByRelative);
    if let Some(child) = relative.filter(|_| rule.name == AS_CHILD) {
        let summary = match child.rule {
            // It is the child that must be corrected or deleted.
            STOPS_OPERATOR => "the operator cannot read its active FlinkDeployment",
            _ => child.summary,
        };
        return Judgement { summary, ..child.clone() };
    }
    let relative = relative.filter(|relative| relative.verdict.is_bad());
    let failure = resource.failure.as_ref();
    let cause = match (rule.blame, relative) {
        (Blame::Fixed(cause), _) => cause,
        (_, Some(relative)) => relative.cause,
        (_, None) => failure.map_or(Cause::Unknown, |failure| failure.cause),
    };
    let unreadable_field = resource.stops_operator.as_deref();
    let own_detail = || unreadable_field.map(Into::into).or_else(|| failure?.line.clone());
    Judgement {
        verdict: rule.verdict,
        cause,
        rule: rule.name,
        summary: rule.summary,
        detail: relative.and_then(|relative| relative.detail.clone()).or_else(own_detail),
        serving: seen.is_serving() && !["cluster-down", "colour-gone"].contains(&rule.name),
        maybe_stale: unreadable_field.is_none()
            && (resource.lag || !resource.observed && resource.generation > Some(1)),
        stays_put: STAYS_PUT.contains(&rule.name) || rule.verdict == Progressing && seen.job_is(Job::Cancelling),
    }
}
