//! What a job's spec says about the permissions that it depends on, in terms that fit any operator.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::{
    k8s::builtin,
    spec::{plan::RequiredPermission, probe_spec::ProbeSpec, profile::Profile, rules::Identity, settings::Settings},
};

/// Names from the `jobFeatures` of a profile.
pub type JobFeatures = BTreeSet<&'static str>;

/// What the jobs of one operator need.
pub trait JobRules: Sync {
    /// The value of `--profile` for [`Self::job_profile`], such as `flink-job`.
    fn job_profile_name(&self) -> &'static str;

    /// The permissions that the ServiceAccount of a job needs, in the job's namespace.
    fn job_profile(&self) -> Result<Profile>;

    /// What a job needs, or `None` if its spec cannot be read. `defaults` are the `job_defaults` in the config of the
    /// installation that deploys it.
    fn job_needs(&self, plural: &str, json: &str, defaults: &BTreeMap<String, String>) -> Option<JobNeeds>;
}

/// One job, as its operator would deploy it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct JobNeeds {
    /// The ServiceAccounts that its pods run as, each with the features of the job profile that it uses.
    /// A tenant wrote the names, so they may be any text.
    pub accounts: BTreeMap<String, JobFeatures>,
    /// The operator refuses the job, because its spec names no ServiceAccount.
    pub names_no_account: bool,
    /// The features of the operator's own profile that the job uses.
    pub operator_features: JobFeatures,
    /// It is meant to have no pods, so what is missing matters only when it is resumed.
    pub is_suspended: bool,
}

/// The permissions of the job profile, which are the same in every namespace.
pub fn job_profile_needs(rules: &dyn JobRules) -> Result<Vec<RequiredPermission>> {
    let probe_spec = ProbeSpec { profile: rules.job_profile()?, ..ProbeSpec::default() };
    let plan = probe_spec.plan(&Settings::default(), &Identity::default(), &builtin::api_resources())?;
    Ok(plan.targets.values().flat_map(|check_set| &check_set.needs).map(|(_, need)| (**need).clone()).collect())
}
