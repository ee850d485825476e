//! Asks whether a job's own ServiceAccount may do what the job needs.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde_json::value::RawValue;

use super::{cluster::PartialEvidence, faults};
use crate::{
    k8s::{api::ApiRequest, error::ApiError, subject_reviews},
    operators::{
        flink::{API_VERSION, Flink, FlinkKind, job_needs, workloads::resource::FlinkResource},
        job::job_profile_needs,
    },
    spec::{
        api_resources::collection_path,
        names::{Namespace, Target, object_name},
        plan::RequiredPermission,
        rules::{Identity, phrases},
    },
    workloads::{Cause, Investigation, evidence::Fact},
};

const SOURCE: &str = "ServiceAccount";

pub async fn read(
    resource: &FlinkResource,
    namespace: &Namespace,
    investigation: &Investigation<'_>,
) -> PartialEvidence {
    let Some(cluster) = resource.cluster_name() else { return PartialEvidence::default() };
    match review(namespace, cluster, investigation).await {
        Ok(part) => part,
        Err(error) if error.is(404) => PartialEvidence::default(),
        Err(error) => PartialEvidence::not_checked(
            SOURCE,
            "`get` on the resource, and the right to ask about another account",
            &error,
        ),
    }
}

/// The resource is read again, because its accounts and its HA setting are not kept.
async fn review(
    namespace: &Namespace,
    cluster: &str,
    investigation: &Investigation<'_>,
) -> Result<PartialEvidence, ApiError> {
    let path = collection_path(API_VERSION, FlinkKind::Deployment.plural(), &Target::In(namespace.clone()));
    let object: Box<RawValue> = investigation.api.json(ApiRequest::get(format!("{path}/{cluster}"))).await?;
    // The operator's defaults for jobs are not at hand here. `doctor` reads those too.
    let job = job_needs::read(FlinkKind::Deployment, object.get(), &BTreeMap::new()).unwrap_or_default();
    let needs = job_profile_needs(&Flink).map_err(|error| ApiError::new(error.to_string()))?;

    let mut part = PartialEvidence::default();
    for (account, features) in job.accounts.iter().filter(|(account, _)| object_name(account).is_ok()) {
        let wanted: Vec<_> = needs.iter().filter(|need| need.source.is_used_by(features)).collect();
        let denied = denied(namespace, account, &wanted, investigation).await?;
        let text = if denied.is_empty() {
            format!("{account} may do what the job needs, going by its spec alone")
        } else {
            let text = format!("{account} may not {}", phrases(denied.iter().map(|need| &need.permission)).join("; "));
            part.fault = Some(faults::ACCOUNT_REFUSED.with(Cause::User, Some(text.clone())));
            text
        };
        part.facts.push(Fact::new(SOURCE, None, text));
    }
    Ok(part)
}

/// Asks by SubjectAccessReview, or else by impersonation.
async fn denied<'n>(
    namespace: &Namespace,
    account: &str,
    wanted: &[&'n RequiredPermission],
    investigation: &Investigation<'_>,
) -> Result<Vec<&'n RequiredPermission>, ApiError> {
    let if_denied = async |need: &&'n RequiredPermission| {
        let is_allowed = subject_reviews::is_allowed(investigation.api, namespace, account, &need.permission).await?;
        Ok::<_, ApiError>((!is_allowed).then_some(*need))
    };
    match (try_join_all(wanted.iter().map(if_denied)).await, investigation.impersonator) {
        (Err(error), Some(reviewer)) if error.is(403) => {
            let user = Identity::of_account(namespace, account).user;
            reviewer.denied(&user, &Target::In(namespace.clone()), wanted).await
        }
        (answers, _) => Ok(answers?.into_iter().flatten().collect()),
    }
}
