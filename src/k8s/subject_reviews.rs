//! Asks what a ServiceAccount may do, for a caller who may create SubjectAccessReviews or their local form.

use http::Method;
use serde_json::{Value, json};

use super::{
    api::{Api, ApiRequest},
    error::ApiError,
};
use crate::spec::{
    names::Namespace,
    rules::{Identity, Permission},
};

const API_VERSION: &str = "authorization.k8s.io/v1";

/// Whether the account may do this in its namespace.
pub async fn is_allowed(
    api: &Api,
    namespace: &Namespace,
    account: &str,
    permission: &Permission,
) -> Result<bool, ApiError> {
    let Permission { verb, group, resource, subresource, .. } = permission;
    let attributes =
        json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource});
    let Identity { user, groups } = Identity::of_account(namespace, account);
    let spec = json!({"user": user, "groups": groups, "resourceAttributes": attributes});
    let create = async |kind: &str, path: String| {
        let review = json!({"apiVersion": API_VERSION, "kind": kind, "spec": spec});
        api.json::<Value>(ApiRequest::send(Method::POST, format!("/apis/{API_VERSION}/{path}"), &review)).await
    };
    // The built-in role `admin` has the local form, and roles for auditing usually the other.
    let review =
        match create("LocalSubjectAccessReview", format!("namespaces/{namespace}/localsubjectaccessreviews")).await {
            Err(error) if error.is(403) => create("SubjectAccessReview", "subjectaccessreviews".into()).await?,
            result => result?,
        };
    let status = &review["status"];
    match status["allowed"].as_bool() {
        Some(true) => Ok(true),
        Some(false) if status["evaluationError"].is_null() => Ok(false),
        _ => Err(ApiError::new("an authorizer failed")),
    }
}
