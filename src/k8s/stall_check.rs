//! Reads an object for the operator's mark, and tests whether the operator could have left it.

use std::collections::BTreeMap;

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{
    api::{Api, ApiRequest},
    list::Collection,
};
use crate::{
    k8s::error::ApiError,
    spec::{names::Namespace, profile::ReconcileMarker, rules::joined},
    state::stalls::{Generations, ObjectEvent, ReconcileState, StallCheckResult},
};

/// The parts of an object that show what the operator has done with it.
#[derive(Deserialize)]
pub struct WatchedObject {
    pub metadata: Metadata,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub namespace: Namespace,
    pub name: String,
    uid: String,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    finalizers: Vec<String>,
    #[serde(default)]
    managed_fields: Vec<Manager>,
}

#[derive(Deserialize)]
struct Manager {
    subresource: Option<String>,
}

/// Left unparsed, since a status can be large and few are looked into.
type Status = BTreeMap<String, Box<RawValue>>;

impl WatchedObject {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    pub fn object_event(self, mark: &ReconcileMarker) -> ObjectEvent {
        let state = self.state(mark);
        let Metadata { namespace, name, uid, .. } = self.metadata;
        ObjectEvent { namespace, name, uid, state }
    }

    fn state(&self, mark: &ReconcileMarker) -> ReconcileState {
        let Metadata { finalizers, managed_fields, deletion_timestamp, .. } = &self.metadata;
        let touched = match mark {
            ReconcileMarker::Finalizer(name) => finalizers.contains(name),
            // A metadata-only watch has no status, but it does name whoever wrote one.
            ReconcileMarker::Status => {
                self.status.as_ref().is_some_and(|status| !status.is_empty())
                    || managed_fields.iter().any(|manager| manager.subresource.as_deref() == Some("status"))
            }
        };
        match (deletion_timestamp, touched) {
            (Some(_), _) => ReconcileState::Gone,
            (None, true) => ReconcileState::Touched,
            (None, false) => ReconcileState::Untouched,
        }
    }

    fn observed_generation(&self) -> Option<i64> {
        self.status.as_ref()?.get("observedGeneration")?.get().parse().ok()
    }
}

/// How the operator would leave its mark on an object.
pub struct MarkWrite<'a> {
    pub mark: &'a ReconcileMarker,
    /// `status`, or empty for the object itself.
    pub subresource: &'a str,
    /// The verbs that it might write with.
    pub verbs: Vec<&'a str>,
}

/// Notes how far each object in `collection` has been observed, and examines the one with this UID.
pub async fn hold(
    api: &Api,
    collection: &Collection,
    write: &MarkWrite<'_>,
    uid: Option<&str>,
) -> Result<(Generations, Option<StallCheckResult>), ApiError> {
    let (mut generations, mut untouched) = (Generations::new(), None);
    let mut note = |json: &str| {
        let Some(object) = WatchedObject::parse(json) else { return };
        if uid == Some(&object.metadata.uid) && object.state(write.mark) == ReconcileState::Untouched {
            untouched = serde_json::from_str::<Value>(json).ok();
        }
        let observed = object.observed_generation().unwrap_or_default();
        generations.insert(object.metadata.uid, observed);
    };
    collection.list(api, &mut note).await?;
    let check_result = match untouched {
        None => uid.map(|_| StallCheckResult::Mistaken),
        Some(object) => Some(dry_run_finalizer(api, &collection.path, object, write).await?),
    };
    Ok((generations, check_result))
}

/// Writes the mark as a dry run, through every admission webhook and policy.
async fn dry_run_finalizer(
    api: &Api,
    path: &str,
    mut object: Value,
    write: &MarkWrite<'_>,
) -> Result<StallCheckResult, ApiError> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let path = joined(&format!("{path}/{name}"), "/", write.subresource);
    let change = match write.mark {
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
        let (method, body) = if *verb == "patch" { (Method::PATCH, &change) } else { (Method::PUT, &object) };
        match api.fetch_once(&ApiRequest::send(method, &path, body).query("dryRun", "All")).await {
            Ok(_) => return Ok(StallCheckResult::Accepted),
            Err(error) if error.is(403) && error.message.contains(&format!("cannot {verb} resource")) => {}
            // The schema wants more than our empty status holds. That is no sign that the operator's would be refused.
            Err(error) if *write.mark == ReconcileMarker::Status && lacks_required_field(&error) => {
                return Ok(StallCheckResult::Accepted);
            }
            Err(error) if error.is_refusal() && !error.is(409) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(StallCheckResult::Refused)
}

fn lacks_required_field(error: &ApiError) -> bool {
    error.is(422) && error.message.contains("status.") && error.message.contains(": Required value")
}
