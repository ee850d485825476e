//! The three self-reviews, which any authenticated user may create: identity, rules and access.

use http::{HeaderName, Method};
use k8s_openapi::api::{
    authentication::v1::{SelfSubjectReview, SelfSubjectReviewStatus},
    authorization::v1::{
        NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
        SelfSubjectRulesReview, SelfSubjectRulesReviewSpec,
    },
};
use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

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

/// A namespace that cannot exist, because of its dot. Its rules are those that ClusterRoleBindings grant.
const NONEXISTENT_NAMESPACE: &str = "cluster.wide";

/// Creates a review, and returns the `status` of the response. `as_user` is impersonated for this one request.
async fn create_review<R, S>(api: &Api, as_user: Option<&str>, review: &R) -> Result<S, ApiError>
where
    R: Resource<DynamicType = ()> + Serialize,
    S: DeserializeOwned,
{
    #[derive(Deserialize)]
    struct ReviewResponse<S> {
        status: S,
    }
    let mut request = ApiRequest::send(Method::POST, R::url_path(&(), None), review);
    if let Some(user) = as_user {
        request = request.header(HeaderName::from_static("impersonate-user"), user);
    }
    Ok(api.json::<ReviewResponse<S>>(request).await?.status)
}

/// The user and groups that the API server authenticates us as.
pub async fn identity(api: &Api) -> Result<Identity, ApiError> {
    identity_as(api, None).await
}

/// Like [`identity`], impersonating `as_user`.
pub async fn identity_as(api: &Api, as_user: Option<&str>) -> Result<Identity, ApiError> {
    let status: SelfSubjectReviewStatus = create_review(api, as_user, &SelfSubjectReview::default()).await?;
    let info = status.user_info.unwrap_or_default();
    let user = info.username.ok_or_else(|| ApiError::new("the API server does not say who we are"))?;
    Ok(Identity { user, groups: info.groups.unwrap_or_default() })
}

/// The status of a rules review. Unlike k8s-openapi's type, it requires `incomplete`, so that a malformed response is
/// not taken for a complete list of no rules.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RulesReviewStatus {
    #[serde(default, deserialize_with = "nullable")]
    resource_rules: Vec<PolicyRule>,
    #[serde(default, deserialize_with = "nullable")]
    non_resource_rules: Vec<PolicyRule>,
    incomplete: bool,
}

/// Our rules in a namespace or cluster-wide, sorted.
pub async fn rules(api: &Api, target: &Target) -> Result<Rules, ApiError> {
    rules_as(api, None, target).await
}

/// Like [`rules`], impersonating `as_user`.
pub async fn rules_as(api: &Api, as_user: Option<&str>, target: &Target) -> Result<Rules, ApiError> {
    let namespace = if *target == Target::Cluster { NONEXISTENT_NAMESPACE } else { target.as_str() };
    let spec = SelfSubjectRulesReviewSpec { namespace: Some(namespace.to_owned()) };
    let review = SelfSubjectRulesReview { spec, ..SelfSubjectRulesReview::default() };
    let status: RulesReviewStatus = create_review(api, as_user, &review).await?;
    let mut rules = status.resource_rules;
    rules.extend(status.non_resource_rules);
    rules.sort_unstable();
    Ok(Rules { rules, complete: !status.incomplete })
}

/// The status of an access review. Unlike k8s-openapi's type, it requires `allowed`, so that a malformed response is
/// not taken for a denial.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AccessReviewStatus {
    allowed: bool,
    denied: Option<bool>,
    reason: Option<String>,
    evaluation_error: Option<String>,
}

/// Asks whether we have one permission. Returns the decision, with the authorizer's reason or error.
pub async fn access(api: &Api, target: &Target, permission: &Permission) -> Result<(AccessDecision, String), ApiError> {
    access_as(api, None, target, permission).await
}

/// Like [`access`], impersonating `as_user`.
pub async fn access_as(
    api: &Api,
    as_user: Option<&str>,
    target: &Target,
    permission: &Permission,
) -> Result<(AccessDecision, String), ApiError> {
    let non_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let verb = non_empty(&permission.verb);
    let resource = non_empty(&permission.resource);
    let mut spec = SelfSubjectAccessReviewSpec::default();
    if permission.is_url() {
        spec.non_resource_attributes = Some(NonResourceAttributes { verb, path: resource });
    } else {
        spec.resource_attributes = Some(ResourceAttributes {
            verb,
            resource,
            namespace: non_empty(target.as_str()),
            group: non_empty(&permission.group),
            subresource: non_empty(&permission.subresource),
            name: non_empty(&permission.name),
            ..ResourceAttributes::default()
        });
    }
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let status: AccessReviewStatus = create_review(api, as_user, &review).await?;
    if status.allowed {
        return Ok((AccessDecision::Allowed, String::new()));
    }
    let evaluation_error = status.evaluation_error.unwrap_or_default();
    if !evaluation_error.is_empty() && status.denied != Some(true) {
        return Ok((AccessDecision::Unknown, one_line(&evaluation_error, 300)));
    }
    Ok((AccessDecision::Denied, one_line(&status.reason.unwrap_or_default(), 300)))
}

/// Fails while the API server is starting. It answers before it has loaded RBAC and the CRDs, so its denials are wrong
/// until then. `/readyz` names its failed checks in plain text only.
pub async fn ensure_started(api: &Api) -> Result<(), ApiError> {
    let request = ApiRequest::get("/readyz?exclude=etcd&exclude=etcd-readiness").keep_error_text();
    match api.fetch_once(&request).await {
        Err(error) if error.message.contains("[-]informer-sync") || error.message.contains("[-]poststarthook") => {
            Err(ApiError::new("the API server is still starting"))
        }
        Err(error) if !error.is_refusal() => Err(without_server_text(error)),
        // Some clusters do not let us read /readyz.
        _ => Ok(()),
    }
}
