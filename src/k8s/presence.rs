//! Whether a namespace exists, which no review says.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, ApiRequest, decode};
use crate::{
    k8s::error::ApiError,
    spec::{
        names::{Namespace, Target},
        rules::{Permission, Rules},
    },
    state::access::{AccessDecision, NamespaceAccess, NamespacePhase},
};

/// A missing namespace is refused before any webhook is asked, so a longer wait would tell us nothing more.
const ADMISSION_TIMEOUT: &str = "3s";

/// A request whose answer shows whether a namespace exists.
#[derive(Clone)]
pub enum ExistenceRequest {
    Get(ApiRequest),
    /// It passes the namespace's admission webhooks, which can hang, so nothing else may wait for it.
    DryRun(ApiRequest),
}

/// The way to find out that these rights leave open, if any.
pub fn existence_request(
    namespace: &Namespace,
    namespace_access: &NamespaceAccess,
    rules: &Rules,
) -> Option<ExistenceRequest> {
    if rules.grant(&Permission { name: namespace.to_string(), ..Permission::new("get", "", "namespaces") }) {
        return Some(ExistenceRequest::Get(ApiRequest::get(format!("/api/v1/namespaces/{namespace}"))));
    }
    // Admission refuses a missing or terminating namespace before validation refuses an object with no name.
    let dry_run = |path: String, api_version: &str, kind: &str| {
        let create = ApiRequest::send(Method::POST, path, &json!({"apiVersion": api_version, "kind": kind}));
        ExistenceRequest::DryRun(create.query("dryRun", "All").query("timeout", ADMISSION_TIMEOUT))
    };
    if rules.grant(&Permission::new("create", "", "configmaps")) {
        return Some(dry_run(format!("/api/v1/namespaces/{namespace}/configmaps"), "v1", "ConfigMap"));
    }
    let creatable = namespace_access.needs().filter(|(need, verdict)| {
        *verdict == AccessDecision::Allowed
            && need.permission.verb == "create"
            && need.permission.subresource.is_empty()
    });
    let kind = creatable.filter_map(|(need, _)| need.kind.as_ref()).find(|kind| !kind.cluster_scoped)?;
    Some(dry_run(kind.path(&Target::In(namespace.clone())), &kind.api_version(), &kind.name))
}

pub async fn ask(
    api: &Api,
    namespace: &Namespace,
    existence_request: &ExistenceRequest,
) -> Result<NamespacePhase, ApiError> {
    let response = match existence_request {
        ExistenceRequest::Get(call) => api.fetch(call).await,
        ExistenceRequest::DryRun(call) => api.fetch_once(call).await,
    };
    match response.and_then(|response| decode::<Value>(response.body())) {
        Ok(object) if object["status"]["phase"] == "Terminating" => Ok(NamespacePhase::Terminating),
        Ok(_) => Ok(NamespacePhase::Exists),
        Err(error) if !error.is_refusal() || error.status >= Some(500) => Err(error),
        Err(ApiError { status, message, .. }) => Ok(match status {
            Some(404) if message.contains(&format!("namespaces \"{namespace}\"")) => NamespacePhase::Missing,
            Some(403) if message.contains("being terminated") => NamespacePhase::Terminating,
            Some(400 | 422) => NamespacePhase::Exists,
            _ => NamespacePhase::Unknown,
        }),
    }
}
