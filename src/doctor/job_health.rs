//! Sums up the jobs that are Degraded or Failed, by the rules of `probe workloads`.
//!
//! It reads their statuses and their Deployments, but no pods, Events or REST APIs.

use std::{collections::BTreeSet, time::Duration};

use super::{checklist::Check, inventory::CustomObject};
use crate::{
    text::{counted, truncated_list},
    workloads::{Verdict, rollouts::Rollouts, time, tracking::DeploymentIndex},
};

pub(super) const TITLE: &str = "no job's status shows it Degraded or Failed";
/// How long a job may be in progress: the default of `probe workloads --deadline`.
const DEADLINE: Duration = Duration::from_mins(10);
const JOBS_SHOWN: usize = 5;

/// A broken job is a warning, because it may well be its tenant's own doing.
pub(super) fn check(objects: &[&CustomObject], rollouts: &Rollouts) -> Check {
    let workloads = objects.iter().filter_map(|object| object.workload.as_ref());
    let deployments = DeploymentIndex::new(workloads, DEADLINE, time::now());
    rollouts.with_surroundings(|surroundings| sum_up(objects, &deployments.within(surroundings)))
}

fn sum_up(objects: &[&CustomObject], deployments: &DeploymentIndex) -> Check {
    let is_canary = |object: &CustomObject| object.workload.as_ref().is_some_and(|one| one.resource.is_canary());
    let jobs: Vec<_> = objects.iter().copied().filter(|object| object.is_workload && !is_canary(object)).collect();

    let mut broken = Vec::new();
    let mut unjudged = Vec::new();
    for &job in &jobs {
        let judgement = job.workload.as_ref().map(|workload| deployments.judge(workload, true));
        match judgement.filter(|judgement| judgement.verdict != Verdict::Unknown) {
            Some(judgement) if judgement.verdict.is_bad() => broken.push((judgement, job)),
            Some(_) => {}
            None => unjudged.push(job),
        }
    }
    let no_verdict = (!unjudged.is_empty())
        .then(|| format!("no verdict on {}", truncated_list(unjudged.iter().map(|job| job.qualified_name()), 5)));
    if broken.is_empty() {
        return match no_verdict {
            Some(why) => Check::skipped(TITLE, why).with_fix(see_workloads(unjudged.into_iter())),
            None => Check::passed(TITLE),
        };
    }

    broken.sort_by_key(|(judgement, job)| (judgement.verdict, &job.namespace, &job.name));
    let counts = broken.chunk_by(|(a, _), (b, _)| a.verdict == b.verdict);
    let counts: Vec<_> = counts.map(|same| format!("{} {}", same.len(), same[0].0.verdict.as_str())).collect();
    let summary = format!("{}, of {}", counts.join(" and "), counted(jobs.len(), "job"));
    let mut check = Check::warning(TITLE, summary, see_workloads(broken.iter().map(|(_, job)| *job)));
    // Only the rule's fixed text is shown, since a job's own error can hold credentials.
    for (judgement, job) in broken.iter().take(JOBS_SHOWN) {
        check.details.push(format!(
            "{} is {}: {}",
            job.qualified_name(),
            judgement.verdict.as_str(),
            judgement.summary
        ));
    }
    check.details.extend(no_verdict);
    check
}

/// The command that says more about these jobs.
fn see_workloads<'a>(jobs: impl Iterator<Item = &'a CustomObject>) -> String {
    let namespaces = Vec::from_iter(jobs.map(|job| job.namespace.as_str()).collect::<BTreeSet<_>>());
    let scope = if namespaces.len() > JOBS_SHOWN { "-A".into() } else { format!("-n {}", namespaces.join(",")) };
    format!("see why with `probe workloads {scope}`")
}
