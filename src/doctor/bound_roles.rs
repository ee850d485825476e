//! The check that the ClusterRoles exist which an operator binds for the pods that it runs.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::{Doctor, checklist::Check};

const TITLE: &str = "the ClusterRoles that it binds exist";

impl Doctor<'_> {
    /// `roles` has what breaks without each. `None` if it binds none.
    pub(super) async fn check_bound_roles(&self, roles: &BTreeMap<String, String>) -> Option<Check> {
        let mut details = Vec::new();
        for (name, without) in roles {
            let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{name}");
            match self.api.get_if_exists::<IgnoredAny>(path).await {
                Ok(Some(_)) => {}
                Ok(None) => details.push(format!("there is no ClusterRole {name}, so {without}")),
                Err(error) => return Some(Check::skipped(TITLE, error)),
            }
        }
        if details.is_empty() {
            return (!roles.is_empty()).then(|| Check::passed(TITLE));
        }
        Some(Check { details, ..Check::warning(TITLE, "", "apply it from the operator's own install") })
    }
}
