//! Checks that each operator has the permissions that only some jobs need, for the jobs that exist.
//!
//! The sidecar never makes this check: a tenant could then fail the operator's pod by creating a job.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::{checklist::Check, job::Job, lack::Lack, permissions::GRANT};
use crate::{
    k8s::error::ApiError,
    operators::job::JobFeatures,
    review::accounts::AccountReviewer,
    spec::{names::Target, plan::RequiredPermission, rules::Permission},
    state::access::{AccessDecision, NamespaceAccess},
};

pub(super) const TITLE: &str = "no job uses a feature that the operator lacks a permission for";

/// What operators lack for their jobs, by the user name of the operator's account. `--fix` grants it.
pub type JobGrants = BTreeMap<String, BTreeSet<(Target, Permission)>>;

pub(super) async fn check(reviewer: &AccountReviewer<'_>, jobs: &[Job<'_>], grants: &mut JobGrants) -> Vec<Check> {
    // The jobs of one operator in one namespace share their answers.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        if !job.needs.operator_features.is_empty() && !job.operator.sees_terminating(&job.object.namespace) {
            groups.entry((&job.operator.result.deployment, &job.object.namespace)).or_default().push(*job);
        }
    }
    let answers = join_all(groups.values().map(|jobs| denied_for(reviewer, jobs))).await;

    let mut lack_by_user = BTreeMap::<_, Lack>::new();
    let mut first_error = None;
    for (jobs, answer) in groups.values().zip(answers) {
        let user = jobs[0].operator.configured.installation.user();
        let denied = answer.unwrap_or_else(|error| {
            first_error.get_or_insert(error);
            Vec::new()
        });
        if denied.is_empty() {
            continue;
        }
        let to_grant = denied.iter().map(|(target, need)| (target.clone(), need.permission.clone()));
        grants.entry(user.clone()).or_default().extend(to_grant);
        let needs: Vec<_> = denied.iter().map(|(_, need)| *need).collect();
        let lack = lack_by_user.entry(user).or_default();
        for job in jobs {
            lack.add(*job, &job.needs.operator_features, &needs);
        }
    }
    let failures = lack_by_user.iter().map(|(user, lack)| Lack::to_check(TITLE, &[(user.clone(), lack)], GRANT));
    let checks: Vec<_> = failures.chain(first_error.map(|error| Check::skipped(TITLE, error))).collect();
    if checks.is_empty() { vec![Check::passed(TITLE)] } else { checks }
}

/// What the operator is denied of that which these jobs need, and where it is to be granted.
/// `jobs` is not empty, and all of them have the same operator and namespace.
async fn denied_for<'a>(
    reviewer: &AccountReviewer<'_>,
    jobs: &[Job<'a>],
) -> Result<Vec<(Target, &'a RequiredPermission)>, ApiError> {
    let access = &jobs[0].operator.result.state.access;
    let namespace = Target::In(jobs[0].object.namespace.clone());
    let used: JobFeatures = jobs.iter().flat_map(|job| job.needs.operator_features.iter().copied()).collect();
    let unchecked = || ApiError::new("its permissions were not checked");
    if !access.is_reviewed() {
        return Err(unchecked());
    }

    let mut denied = Vec::new();
    let mut denied_cluster_wide = Vec::new();
    for target in [&Target::Cluster, &namespace] {
        let needs = access.targets.get(target).into_iter().flat_map(NamespaceAccess::needs);
        for (need, decision) in needs.filter(|(need, _)| need.source.is_used_by(&used)) {
            let is_namespaced = need.kind.as_ref().is_some_and(|kind| !kind.cluster_scoped);
            match decision {
                AccessDecision::Allowed => {}
                AccessDecision::Unknown => return Err(unchecked()),
                AccessDecision::Denied if *target == Target::Cluster && is_namespaced => denied_cluster_wide.push(need),
                AccessDecision::Denied => denied.push((target.clone(), need)),
            }
        }
    }
    // An operator that watches all namespaces was reviewed only cluster-wide, and a RoleBinding here would do.
    if !denied_cluster_wide.is_empty() {
        let account = jobs[0].operator.configured.installation.user();
        let denied_here = reviewer.denied(&account, &namespace, &denied_cluster_wide).await?;
        denied.extend(denied_here.into_iter().map(|need| (Target::Cluster, need)));
    }
    Ok(denied)
}
