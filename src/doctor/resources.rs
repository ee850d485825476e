//! The checks on an operator's custom resources. No sidecar can make them, because its account may not read enough.

use anyhow::Result;

use super::{
    Doctor,
    checklist::{Check, CheckStatus},
    configured::ConfiguredOperator,
    inventory::{CustomObject, Inventory},
    job::{CheckedOperator, Job},
    job_accounts, job_health,
    operator_needs::{self, JobGrants},
};
use crate::{
    operators::{CustomResources, Operator, job::JobRules},
    review::accounts::AccountReviewer,
    spec::names::WatchedNamespaces,
    text::truncated_list,
};

impl Doctor<'_> {
    /// Checks that every resource is watched, that each job's accounts and its operator may do what it needs, and that
    /// no job is broken. What an operator lacks for its jobs is added to `grants`.
    ///
    /// `all_scopes` are the namespaces that each installation in the cluster watches, where that is known.
    pub(super) async fn check_resources(
        &self,
        inventory: &Inventory<'_>,
        checked: &[CheckedOperator<'_>],
        all_scopes: Option<&[&WatchedNamespaces]>,
        grants: &mut JobGrants,
    ) -> Result<Vec<Check>> {
        let Inventory { operator, deployers, .. } = *inventory;
        let mut listed = inventory.everywhere().await;
        let title = format!("every {} resource is in a namespace that an operator watches", operator.display_name());
        let mut checks = vec![match (listed, all_scopes) {
            (Err(error), _) => Check::skipped(title, error),
            (_, None) => Check::skipped(title, "cannot tell which namespaces every operator watches"),
            (Ok(listing), Some(scopes)) => check_watched(title, operator, &listing.objects, scopes),
        }];
        if operator.jobs().is_none() && operator.workloads().is_none() {
            return Ok(checks);
        }

        let in_watched_namespaces;
        let scopes: Option<Vec<_>> = deployers.iter().map(ConfiguredOperator::scope).collect();
        if let (Err(_), Some(scopes)) = (listed, scopes) {
            let targets = scopes.into_iter().flat_map(WatchedNamespaces::targets).collect();
            in_watched_namespaces = Box::pin(inventory.list(targets)).await;
            listed = &in_watched_namespaces;
        }
        match listed {
            Ok(listing) => {
                let is_watched = |object: &&CustomObject| deployers.iter().any(|one| one.may_watch(&object.namespace));
                let objects: Vec<_> = listing.objects.iter().filter(is_watched).collect();
                if let Some(rules) = operator.jobs() {
                    checks.extend(self.check_jobs(rules, checked, &objects, grants).await?);
                }
                checks.extend(operator.workloads().map(|_| job_health::check(&objects, &listing.rollouts)));
            }
            Err(error) => {
                let of_jobs =
                    operator.jobs().map(|_| [job_accounts::EXISTS, job_accounts::PERMITTED, operator_needs::TITLE]);
                let titles = of_jobs.into_iter().flatten().chain(operator.workloads().map(|_| job_health::TITLE));
                checks.extend(titles.map(|title| Check::skipped(title, error)));
            }
        }
        Ok(checks)
    }

    /// The checks on what the jobs' specs need. None of them passes unless every job's needs are known.
    async fn check_jobs(
        &self,
        rules: &dyn JobRules,
        checked: &[CheckedOperator<'_>],
        objects: &[&CustomObject],
        grants: &mut JobGrants,
    ) -> Result<Vec<Check>> {
        let mut jobs = Vec::new();
        let mut unknown = Vec::new();
        for object in objects {
            for (index, needs) in &object.jobs {
                let operator = &checked[*index];
                jobs.extend(needs.as_ref().map(|needs| Job { object, operator, needs }));
                if needs.is_none() || operator.configured.valid_config().is_none() {
                    unknown.push(object.qualified_name());
                }
            }
        }
        let reviewer = AccountReviewer::new(self.connection);
        let mut checks = job_accounts::check(self.api, &reviewer, rules, &jobs).await?;
        checks.extend(operator_needs::check(&reviewer, &jobs, grants).await);
        if !unknown.is_empty() {
            let why = format!("cannot read the spec, or the operator's defaults, for {}", truncated_list(unknown, 5));
            for check in checks.iter_mut().filter(|check| check.status == CheckStatus::Passed) {
                *check = Check::skipped(&check.title, &why);
            }
        }
        Ok(checks)
    }
}

/// Fails if one of `objects` is outside all of `scopes`.
fn check_watched(
    title: String,
    operator: &dyn Operator,
    objects: &[CustomObject],
    scopes: &[&WatchedNamespaces],
) -> Check {
    let unwatched = objects.iter().filter(|object| !scopes.iter().any(|scope| scope.contains(&object.namespace)));
    let names = truncated_list(unwatched.map(CustomObject::qualified_name), 5);
    if names.is_empty() {
        return Check::passed(title);
    }
    let CustomResources { namespaces_setting, setting_adds_bindings, .. } = operator.custom_resources();
    let first = if setting_adds_bindings { "" } else { "bind the operator's roles there and only then " };
    let fix = format!("{first}add the namespace to {namespaces_setting}, or move the resource");
    Check::failed(title, format!("nothing will ever act on {names}"), fix)
}
