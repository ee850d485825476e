//! The three questions that any authenticated user may ask about itself.

use http::Method;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReviewStatus,
    authorization::v1::{NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReviewSpec},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::api::{Api, ApiRequest, without_server_text};
use crate::{
    input::nullable,
    k8s::error::ApiError,
    spec::{
        names::Target,
        rules::{Identity, Permission, PolicyRule, Rules},
    },
    state::access::AccessDecision,
    text::one_line,
};

/// No namespace can have a dot in its name, so this one lists what ClusterRoleBindings grant and nothing else.
const NOWHERE: &str = "cluster.wide";

async fn review<T: DeserializeOwned>(
    api: &Api,
    group: &str,
    kind: &str,
    spec: serde_json::Value,
) -> Result<T, ApiError> {
    #[derive(Deserialize)]
    struct Reply<T> {
        status: T,
    }
    let path = format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase());
    let mut body = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind});
    if !spec.is_null() {
        body["spec"] = spec;
    }
    Ok(api.json::<Reply<T>>(ApiRequest::send(Method::POST, path, &body)).await?.status)
}

pub async fn identity(api: &Api) -> Result<Identity, ApiError> {
    let status: SelfSubjectReviewStatus = review(api, "authentication", "SelfSubjectReview", json!(null)).await?;
    let info = status.user_info.unwrap_or_default();
    let user = info.username.ok_or_else(|| ApiError::new("the API server does not say who we are"))?;
    Ok(Identity { user, groups: info.groups.unwrap_or_default() })
}

pub async fn rules(api: &Api, target: &Target) -> Result<Rules, ApiError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        #[serde(default, deserialize_with = "nullable")]
        resource_rules: Vec<PolicyRule>,
        #[serde(default, deserialize_with = "nullable")]
        non_resource_rules: Vec<PolicyRule>,
        incomplete: bool,
    }
    let namespace = if *target == Target::Cluster { NOWHERE } else { target.as_str() };
    let listed: Listed =
        review(api, "authorization", "SelfSubjectRulesReview", json!({"namespace": namespace})).await?;
    let mut rules = listed.resource_rules;
    rules.extend(listed.non_resource_rules);
    rules.sort_unstable();
    Ok(Rules { rules, complete: !listed.incomplete })
}

/// Unlike the generated type, this does not take an answer with no `allowed` for a refusal.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Decision {
    allowed: bool,
    denied: Option<bool>,
    reason: Option<String>,
    evaluation_error: Option<String>,
}

/// The verdict, and what the authorizer said beside it.
pub async fn access(api: &Api, target: &Target, asked: &Permission) -> Result<(AccessDecision, String), ApiError> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let (verb, resource) = (given(&asked.verb), given(&asked.resource));
    let mut spec = SelfSubjectAccessReviewSpec::default();
    if asked.is_url() {
        spec.non_resource_attributes = Some(NonResourceAttributes { verb, path: resource });
    } else {
        spec.resource_attributes = Some(ResourceAttributes {
            verb,
            resource,
            namespace: given(target.as_str()),
            group: given(&asked.group),
            subresource: given(&asked.subresource),
            name: given(&asked.name),
            ..ResourceAttributes::default()
        });
    }
    let status: Decision = review(api, "authorization", "SelfSubjectAccessReview", json!(spec)).await?;
    let failure = status.evaluation_error.filter(|error| !error.is_empty() && status.denied != Some(true));
    Ok(match failure {
        _ if status.allowed => (AccessDecision::Allowed, String::new()),
        Some(error) => (AccessDecision::Unknown, one_line(&error, 300)),
        None => (AccessDecision::Denied, one_line(&status.reason.unwrap_or_default(), 300)),
    })
}

/// A starting API server answers before it has loaded RBAC and the CRDs, and its "no" then means nothing.
pub async fn ensure_started(api: &Api) -> Result<(), ApiError> {
    let call = ApiRequest::get("/readyz?exclude=etcd&exclude=etcd-readiness").keep_error_text();
    match api.fetch_once(&call).await {
        Err(error) if error.message.contains("[-]informer-sync") || error.message.contains("[-]poststarthook") => {
            Err(ApiError::new("the API server is still starting"))
        }
        Err(error) if !error.is_refusal() => Err(without_server_text(error)),
        // Some clusters keep /readyz to themselves.
        _ => Ok(()),
    }
}
