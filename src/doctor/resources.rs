//! The checks on an operator's custom resources. No sidecar can make them, because its account may not read enough.

use anyhow::Result;

use super::{
    Doctor, OperatorResult,
    checklist::{Check, CheckStatus},
    installation::Installation,
    inventory::{self, CheckedOperator, CustomObject, Job},
    job_accounts, job_health,
    operator_needs::{self, JobGrants},
};
use crate::{
    operators::{CustomResources, Operator, job::JobRules},
    review::accounts::AccountReviewer,
    spec::names::{Target, WatchedNamespaces},
    text::truncated_list,
};

impl Doctor<'_> {
    /// Checks that every resource is watched, that each job's accounts and its operator may do what it needs, and that
    /// no job is broken. What an operator lacks for its jobs is added to `grants`.
    ///
    /// `all_scopes` are the namespaces that each installation in the cluster watches, where that is known.
    pub(super) async fn check_resources(
        &self,
        operator: &dyn Operator,
        selected: &[(&Installation, &OperatorResult)],
        all_scopes: Option<&[WatchedNamespaces]>,
        grants: &mut JobGrants,
    ) -> Result<Vec<Check>> {
        let mut checked = Vec::new();
        for &(installation, result) in selected {
            let config = self.read_config(installation, self.version).await.ok().map(|(parsed, _)| parsed);
            let config = config.filter(|parsed| parsed.errors.is_empty());
            let selector = config.as_ref().and_then(|parsed| parsed.settings.selector.clone());
            let job_defaults = config.map(|parsed| parsed.job_defaults);
            checked.push(CheckedOperator { installation, result, job_defaults, selector });
        }
        let mut targets = [Target::Cluster].into();
        let mut listed = inventory::list(self.api, operator, &checked, &targets).await;

        let title = format!("every {} resource is in a namespace that an operator watches", operator.display_name());
        let mut checks = vec![match (&listed, all_scopes) {
            (Err(error), _) => Check::skipped(title, error),
            (_, None) => Check::skipped(title, "cannot tell which namespaces every operator watches"),
            (Ok(objects), Some(scopes)) => check_watched(title, operator, objects, scopes),
        }];

        let scopes: Option<Vec<_>> = checked.iter().map(|operator| operator.result.scope.as_ref()).collect();
        if let (Err(_), Some(scopes)) = (&listed, scopes) {
            targets = scopes.into_iter().flat_map(WatchedNamespaces::targets).collect();
            listed = inventory::list(self.api, operator, &checked, &targets).await;
        }
        match listed {
            Ok(mut objects) => {
                objects.retain(|object| checked.iter().any(|operator| operator.may_watch(&object.namespace)));
                if let Some(rules) = operator.jobs() {
                    checks.extend(self.check_jobs(rules, &checked, &objects, grants).await?);
                }
                if let Some(rules) = operator.workloads() {
                    checks.push(job_health::check(self.api, rules, &targets, &objects).await);
                }
            }
            Err(error) => {
                let of_jobs =
                    operator.jobs().map(|_| [job_accounts::EXISTS, job_accounts::PERMITTED, operator_needs::TITLE]);
                let titles = of_jobs.into_iter().flatten().chain(operator.workloads().map(|_| job_health::TITLE));
                checks.extend(titles.map(|title| Check::skipped(title, &error)));
            }
        }
        Ok(checks)
    }

    /// The checks on what the jobs' specs need. None of them passes unless every job's needs are known.
    async fn check_jobs(
        &self,
        rules: &dyn JobRules,
        checked: &[CheckedOperator<'_>],
        objects: &[CustomObject],
        grants: &mut JobGrants,
    ) -> Result<Vec<Check>> {
        let mut jobs = Vec::new();
        let mut unknown = Vec::new();
        for object in objects {
            for (index, needs) in &object.jobs {
                let operator = &checked[*index];
                jobs.extend(needs.as_ref().map(|needs| Job { object, operator, needs }));
                if needs.is_none() || operator.job_defaults.is_none() {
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
    scopes: &[WatchedNamespaces],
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
