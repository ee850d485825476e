//! What a job's spec says about the permissions that it depends on, in terms that fit any operator.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Operator;
use crate::{
    k8s::builtin,
    spec::{plan::RequiredPermission, probe_spec::ProbeSpec, rules::Identity, settings::Settings},
};

/// Names from the `jobFeatures` of a profile.
pub type JobFeatures = BTreeSet<&'static str>;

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
pub fn job_profile_needs(operator: &dyn Operator) -> Result<Vec<RequiredPermission>> {
    let probe_spec = ProbeSpec { profile: operator.job_profile()?, ..ProbeSpec::default() };
    let plan = probe_spec.plan(&Settings::default(), &Identity::default(), &builtin::api_resources())?;
    Ok(plan.targets.values().flat_map(|check_set| &check_set.needs).map(|(_, need)| (**need).clone()).collect())
}
