//! Permissions that an account lacks, with the jobs that need them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    checklist::Check,
    inventory::CustomObject,
    job::{Job, job_names},
};
use crate::{
    operators::job::JobFeatures,
    spec::{
        plan::RequiredPermission,
        rules::{Permission, phrases},
    },
};

/// What one account lacks for its jobs.
#[derive(Default)]
pub(super) struct Lack<'a> {
    /// By what the permissions are for and what breaks without them, as the profile puts it.
    by_purpose: BTreeMap<(&'a str, &'a str), Denied<'a>>,
}

#[derive(Default)]
struct Denied<'a> {
    permissions: BTreeSet<&'a Permission>,
    jobs: Vec<Job<'a>>,
}

impl<'a> Lack<'a> {
    /// Records those of `denied` that a job with these features needs.
    pub fn add(&mut self, job: Job<'a>, features: &JobFeatures, denied: &[&'a RequiredPermission]) {
        for need in denied.iter().filter(|need| need.source.is_used_by(features)) {
            let entry = self.by_purpose.entry((&need.source.why, &need.source.without)).or_default();
            entry.permissions.insert(&need.permission);
            entry.jobs.push(job);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_purpose.is_empty()
    }

    /// The check for these named accounts. It fails, unless every job concerned is suspended: then it warns.
    pub fn to_check(title: &str, lacks: &[(String, &Self)], fix: &str) -> Check {
        let mut details = Vec::new();
        let mut purposes = BTreeSet::new();
        let mut all_are_suspended = true;
        for (account, lack) in lacks {
            for ((why, without), Denied { permissions, jobs }) in &lack.by_purpose {
                let are_suspended = jobs.iter().all(|job| job.needs.is_suspended && !job.object.is_being_deleted);
                all_are_suspended &= are_suspended;
                details.push(format!(
                    "{account} may not {}. Needed by {}{}",
                    phrases(permissions.iter().copied()).join("; "),
                    job_names(jobs, CustomObject::qualified_name),
                    if are_suspended { ", once resumed" } else { "" }
                ));
                let kinds: BTreeSet<_> = permissions.iter().map(|permission| permission.kind()).collect();
                purposes.insert(format!("{}: {why}; without it, {without}", Vec::from_iter(kinds).join(", ")));
            }
        }
        details.extend(purposes);
        let check = if all_are_suspended { Check::warning(title, "", fix) } else { Check::failed(title, "", fix) };
        Check { details, ..check }
    }
}
