//! What a job's spec says about the permissions that it depends on, in terms that fit any operator.

use std::collections::{BTreeMap, BTreeSet};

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
