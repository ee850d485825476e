//! Checks that the ServiceAccounts of the jobs exist, and may do what their jobs need.
//!
//! Tenants choose these names, so `--fix` never grants to them. The fix is a command, for a person to decide on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures_util::{StreamExt, future::join_all, stream};
use k8s_openapi::api::core::v1::ServiceAccount;

use super::{
    checklist::Check,
    get_object,
    inventory::CustomObject,
    job::{Job, job_names},
    lack::Lack,
};
use crate::{
    k8s::{api::Api, error::ApiError},
    operators::job::{JobFeatures, JobRules, job_profile_needs},
    review::{accounts::AccountReviewer, once::REQUESTS_AT_ONCE},
    spec::{
        names::{Namespace, Target, object_name},
        plan::RequiredPermission,
        rules::Identity,
    },
    text::{escaped, truncated_list},
};

pub(super) const EXISTS: &str = "every job's ServiceAccount exists";
pub(super) const PERMITTED: &str = "every job's ServiceAccount may do what the job needs";
/// How many namespaces one fix names. Ten of the longest names fit within the length limit of a printed line.
const NAMESPACES_PER_FIX: usize = 10;

/// A ServiceAccount that jobs name.
struct Account<'a> {
    namespace: &'a Namespace,
    name: &'a str,
    /// Each job that runs as it, with the features that the job uses it for.
    users: Vec<(Job<'a>, &'a JobFeatures)>,
    exists: Result<bool, ApiError>,
}

impl Account<'_> {
    fn qualified_name(&self) -> String {
        escaped(format!("{}/{}", self.namespace, self.name))
    }
}

pub(super) async fn check(
    api: &Api,
    reviewer: &AccountReviewer<'_>,
    rules: &dyn JobRules,
    jobs: &[Job<'_>],
) -> Result<Vec<Check>> {
    // A job that is going away needs no account, and in a namespace that is going away none can be made or bound.
    let is_staying = |job: &Job| !job.object.is_being_deleted && !job.operator.sees_terminating(&job.object.namespace);
    let jobs: Vec<_> = jobs.iter().copied().filter(is_staying).collect();
    let accounts = look_up_accounts(api, &jobs).await;
    let mut checks = check_existence(&jobs, &accounts);

    let needs = job_profile_needs(rules)?;
    let reviews = stream::iter(&accounts).map(|account| review(reviewer, account, &needs));
    let lacks: Vec<_> = reviews.buffered(REQUESTS_AT_ONCE).collect().await;
    checks.extend(check_permissions(rules, accounts.iter().zip(lacks)));
    Ok(checks)
}

/// Finds out for each distinct account whether it exists.
async fn look_up_accounts<'a>(api: &Api, jobs: &[Job<'a>]) -> Vec<Account<'a>> {
    let mut users_by_account = BTreeMap::<_, Vec<_>>::new();
    for job in jobs {
        for (name, features) in &job.needs.accounts {
            users_by_account.entry((&job.object.namespace, name.as_str())).or_default().push((*job, features));
        }
    }
    let lookups = users_by_account.into_iter().map(async |((namespace, name), users)| {
        // A tenant wrote the name. Unless it is a valid one, it goes into no URL, no header and no command.
        let exists = match object_name(name) {
            Ok(_) => get_object::<ServiceAccount>(api, namespace, name).await.map(|found| found.is_some()),
            Err(_) => Ok(false),
        };
        Account { namespace, name, users, exists }
    });
    join_all(lookups).await
}

fn check_existence(jobs: &[Job], accounts: &[Account]) -> Vec<Check> {
    let mut checks = Vec::new();
    let describe = |account: &Account| {
        let users: BTreeSet<_> = account.users.iter().map(|(job, _)| &job.object.name).collect();
        format!("{} (used by {})", account.qualified_name(), truncated_list(users, 2))
    };
    let missing = truncated_list(accounts.iter().filter(|account| account.exists == Ok(false)).map(describe), 5);
    if !missing.is_empty() {
        let detail = format!("missing, so the job gets no pod: {missing}");
        checks.push(Check::failed(EXISTS, detail, "create it, or correct the name in the job's spec"));
    }
    let unnamed: Vec<_> = jobs.iter().copied().filter(|job| job.needs.names_no_account).collect();
    if !unnamed.is_empty() {
        let names = job_names(&unnamed, CustomObject::qualified_name);
        let detail = format!("the operator refuses a spec that names none: {names}");
        checks.push(Check::warning(EXISTS, detail, "name one in the job's spec"));
    }
    if let Some(error) = accounts.iter().find_map(|account| account.exists.as_ref().err()) {
        checks.push(Check::skipped(EXISTS, error));
    }
    if checks.is_empty() { vec![Check::passed(EXISTS)] } else { checks }
}

/// What the account lacks for its jobs. The error says why that is not known.
async fn review<'a>(
    reviewer: &AccountReviewer<'_>,
    account: &Account<'a>,
    needs: &'a [RequiredPermission],
) -> Result<Lack<'a>, Unreviewed> {
    let in_use: JobFeatures = account.users.iter().flat_map(|(_, features)| features.iter().copied()).collect();
    let wanted: Vec<_> = needs.iter().filter(|need| need.source.is_used_by(&in_use)).collect();
    let mut lack = Lack::default();
    if wanted.is_empty() {
        return Ok(lack);
    }
    if account.exists == Ok(false) {
        return Err(Unreviewed::Missing);
    }
    let user = Identity::of_account(account.namespace, account.name).user;
    let target = Target::In(account.namespace.clone());
    let denied = reviewer.denied(&user, &target, &wanted).await.map_err(Unreviewed::Failed)?;
    for (job, features) in &account.users {
        lack.add(*job, features, &denied);
    }
    Ok(lack)
}

/// Why an account was not reviewed.
enum Unreviewed {
    /// Its name may be a typo, which is nothing to advise a grant for.
    Missing,
    Failed(ApiError),
}

/// One check for each fix, and one for the accounts that were not reviewed.
fn check_permissions<'a>(
    rules: &dyn JobRules,
    reviewed: impl Iterator<Item = (&'a Account<'a>, Result<Lack<'a>, Unreviewed>)>,
) -> Vec<Check> {
    let mut lacking_by_name = BTreeMap::<_, Vec<_>>::new();
    let mut unreviewed = Vec::new();
    let mut first_error = None;
    for (account, result) in reviewed {
        match result {
            Ok(lack) if lack.is_empty() => {}
            Ok(lack) => lacking_by_name.entry(account.name).or_default().push((account, lack)),
            Err(reason) => {
                unreviewed.push(account.qualified_name());
                if let Unreviewed::Failed(error) = reason {
                    first_error.get_or_insert(error);
                }
            }
        }
    }

    let mut checks = Vec::new();
    for (name, lacking) in &lacking_by_name {
        for chunk in lacking.chunks(NAMESPACES_PER_FIX) {
            let namespaces: Vec<_> = chunk.iter().map(|(account, _)| account.namespace.as_str()).collect();
            let fix = format!(
                "probe gen-rbac --profile {} -n {} --service-account {name} | kubectl apply -f -",
                rules.job_profile_name(),
                namespaces.join(",")
            );
            let lacks: Vec<_> = chunk.iter().map(|(account, lack)| (account.qualified_name(), lack)).collect();
            checks.push(Lack::to_check(PERMITTED, &lacks, &fix));
        }
    }
    if !unreviewed.is_empty() {
        let names = truncated_list(unreviewed, 5);
        checks.push(match first_error {
            None => Check::skipped(PERMITTED, format!("no such ServiceAccount: {names}")),
            Some(error) => {
                let check = Check::skipped(PERMITTED, format!("cannot ask as {names}: {error}"));
                let fix = "run it as someone who may impersonate those ServiceAccounts";
                if error.is(403) { check.with_fix(fix) } else { check }
            }
        });
    }
    if checks.is_empty() { vec![Check::passed(PERMITTED)] } else { checks }
}
