//! Reads objects directly, and tests whether the operator could have written its marker on one of them.

use http::Method;
use serde_json::{Value, json};

use super::{
    api::{Api, ApiRequest},
    list::Collection,
    watched_object::WatchedObject,
};
use crate::{
    k8s::error::{ApiError, StatusDetail},
    spec::{profile::ReconcileMarker, rules::joined},
    state::stalls::{Generations, ReconcileState, StallCheckResult},
};

/// How the operator would write its marker to an object.
pub struct MarkerWrite<'a> {
    pub marker: &'a ReconcileMarker,
    /// `status`, or empty for the object itself.
    pub subresource: &'a str,
    /// The verbs that it might write with.
    pub verbs: Vec<&'a str>,
}

/// Lists `collection`, and returns the observed generation of each object.
///
/// With a `uid`, it also checks that object: if it still has no marker, a dry run shows whether one can be written.
pub async fn run(
    api: &Api,
    collection: &Collection,
    write: &MarkerWrite<'_>,
    uid: Option<&str>,
) -> Result<(Generations, Option<StallCheckResult>), ApiError> {
    let mut generations = Generations::new();
    let mut unreconciled = None;
    let mut visit = |json: &str| {
        let Some(object) = WatchedObject::parse(json) else { return };
        if uid == Some(&object.metadata.uid) && object.state(write.marker) == ReconcileState::Untouched {
            unreconciled = serde_json::from_str::<Value>(json).ok();
        }
        let observed = object.observed_generation().unwrap_or_default();
        generations.insert(object.metadata.uid, observed);
    };
    collection.list(api, &mut visit).await?;
    let check_result = match unreconciled {
        None => uid.map(|_| StallCheckResult::Mistaken),
        Some(object) => Some(dry_run_marker(api, &collection.path, object, write).await?),
    };
    Ok((generations, check_result))
}

/// Writes the marker as a dry run, through every admission webhook and policy, trying each of the operator's verbs.
async fn dry_run_marker(
    api: &Api,
    path: &str,
    mut object: Value,
    write: &MarkerWrite<'_>,
) -> Result<StallCheckResult, ApiError> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let path = joined(&format!("{path}/{name}"), "/", write.subresource);
    let merge_patch = match write.marker {
        ReconcileMarker::Finalizer(finalizer) => {
            let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            finalizers.push(finalizer.as_str().into());
            object["metadata"]["finalizers"] = finalizers.clone().into();
            json!({"metadata": {"finalizers": finalizers}})
        }
        ReconcileMarker::Status => {
            object["status"] = json!({});
            json!({"status": {}})
        }
    };
    for verb in &write.verbs {
        let (method, body) = if *verb == "patch" { (Method::PATCH, &merge_patch) } else { (Method::PUT, &object) };
        match api.fetch_once(&ApiRequest::send(method, &path, body).query("dryRun", "All")).await {
            Ok(_) => return Ok(StallCheckResult::Accepted),
            // The operator may be using the next verb.
            Err(error) if is_denied_by_authorizer(&error, verb) => {}
            // The schema wants more than our empty status holds. That is no sign that the operator's would be refused.
            Err(error) if *write.marker == ReconcileMarker::Status && lacks_required_field(&error) => {
                return Ok(StallCheckResult::Accepted);
            }
            Err(error) if error.is_refusal() && !error.is(409) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(StallCheckResult::Refused)
}

/// Whether a 403 came from authorization, and not from admission. Both have the reason `Forbidden`, so only the text
/// tells them apart.
fn is_denied_by_authorizer(error: &ApiError, verb: &str) -> bool {
    error.is(403) && error.message.contains(&format!("cannot {verb} resource"))
}

fn lacks_required_field(error: &ApiError) -> bool {
    error.is(422) && error.detail == StatusDetail::StatusFieldRequired
}
