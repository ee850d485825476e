//! Finds out whether a namespace exists, which access reviews do not say.

use http::Method;
use k8s_openapi::api::core::v1 as core;
use kube::{Resource, core::TypeMeta};
use serde::de::IgnoredAny;

use super::api::{Api, ApiRequest, decode};
use crate::{
    k8s::error::{ApiError, StatusDetail},
    spec::{
        names::{Namespace, Target},
        rules::{Permission, Rules},
    },
    state::access::{AccessDecision, NamespaceAccess, NamespacePhase},
};

/// The server's time limit for a dry run. It rejects a missing namespace before it calls any webhook, so a longer
/// wait would tell us nothing more.
const ADMISSION_TIMEOUT: &str = "3s";

/// Gets the Namespace and returns its phase. A 404 is `Missing`, and any other failure, such as a 403, is an error.
pub async fn get_phase(api: &Api, namespace: &Namespace) -> Result<NamespacePhase, ApiError> {
    match fetch_phase(api, &get_request(namespace)).await {
        Err(error) if error.is(404) => Ok(NamespacePhase::Missing),
        result => result,
    }
}

/// A request whose response shows whether a namespace exists.
#[derive(Clone)]
pub enum ExistenceRequest {
    /// A GET of the Namespace.
    Get(ApiRequest),
    /// A dry-run create in the namespace. It goes through admission webhooks, which can hang, so nothing else may
    /// wait for it.
    DryRun(ApiRequest),
}

/// Chooses a request that the account's permissions allow, if there is one.
pub fn existence_request(
    namespace: &Namespace,
    namespace_access: &NamespaceAccess,
    rules: &Rules,
) -> Option<ExistenceRequest> {
    if rules.grant(&Permission { name: namespace.to_string(), ..Permission::new("get", "", "namespaces") }) {
        return Some(ExistenceRequest::Get(get_request(namespace)));
    }
    if rules.grant(&Permission::new("create", "", "configmaps")) {
        let path = core::ConfigMap::url_path(&(), Some(&namespace.to_string()));
        return Some(dry_run_create(path, &TypeMeta::resource::<core::ConfigMap>()));
    }
    let allowed_creates = namespace_access.needs().filter(|(required, decision)| {
        *decision == AccessDecision::Allowed
            && required.permission.verb == "create"
            && required.permission.subresource.is_empty()
    });
    let resource =
        allowed_creates.filter_map(|(required, _)| required.kind.as_ref()).find(|kind| !kind.cluster_scoped)?;
    let object = TypeMeta { api_version: resource.api_version(), kind: resource.name.clone() };
    Some(dry_run_create(resource.path(&Target::In(namespace.clone())), &object))
}

/// Sends the request and returns the phase that its response shows.
///
/// Unlike in [`get_phase`], a 404 counts only if its Status is about the namespace. The 404 of a proxy or of a
/// deleted CRD must not fail a probe.
pub async fn check_existence(api: &Api, request: &ExistenceRequest) -> Result<NamespacePhase, ApiError> {
    let result = match request {
        ExistenceRequest::Get(request) => fetch_phase(api, request).await,
        ExistenceRequest::DryRun(request) => {
            let created = api.fetch_once(request).await.and_then(|response| decode::<IgnoredAny>(response.body()));
            created.map(|_| NamespacePhase::Exists)
        }
    };
    result.or_else(phase_from_error)
}

fn get_request(namespace: &Namespace) -> ApiRequest {
    ApiRequest::get(format!("{}/{namespace}", core::Namespace::url_path(&(), None)))
}

/// A dry-run create of an object with no name. Admission rejects a missing or terminating namespace before
/// validation rejects the object.
fn dry_run_create(path: String, object: &TypeMeta) -> ExistenceRequest {
    let create = ApiRequest::send(Method::POST, path, object);
    ExistenceRequest::DryRun(create.query("dryRun", "All").query("timeout", ADMISSION_TIMEOUT))
}

async fn fetch_phase(api: &Api, request: &ApiRequest) -> Result<NamespacePhase, ApiError> {
    let namespace: core::Namespace = decode(api.fetch(request).await?.body())?;
    match namespace.status.and_then(|status| status.phase).as_deref() {
        Some("Terminating") => Ok(NamespacePhase::Terminating),
        _ => Ok(NamespacePhase::Exists),
    }
}

/// The phase that a rejected request shows. An outage shows none, and stays an error.
fn phase_from_error(error: ApiError) -> Result<NamespacePhase, ApiError> {
    if !error.is_refusal() || error.status >= Some(500) {
        return Err(error);
    }
    Ok(match (error.status, error.detail) {
        (Some(404), StatusDetail::NamespaceNotFound) => NamespacePhase::Missing,
        (Some(403), StatusDetail::NamespaceTerminating) => NamespacePhase::Terminating,
        // The object was found invalid, so it had passed the check of its namespace.
        (Some(400 | 422), _) => NamespacePhase::Exists,
        _ => NamespacePhase::Unknown,
    })
}
