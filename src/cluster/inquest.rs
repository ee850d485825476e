//! Reads an object for the operator's mark, and tests whether the operator could have left it.

use http::Method;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    api::{Api, Call},
    list::Collection,
};
use crate::{
    judge::{
        stall::{Generations, Sighting, Testimony, Touch},
        trouble::Trouble,
    },
    requirements::{names::Namespace, profile::Mark},
};

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    status: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: Namespace,
    name: String,
    uid: String,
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

impl Object {
    fn state(&self, mark: &Mark) -> Touch {
        let Metadata { finalizers, managed_fields, deletion_timestamp, .. } = &self.metadata;
        let touched = match mark {
            Mark::Finalizer(name) => finalizers.contains(name),
            // A metadata-only watch has no status, but it does name whoever wrote one.
            Mark::Status => {
                self.status.as_ref().is_some_and(|status| *status != json!({}))
                    || managed_fields.iter().any(|manager| manager.subresource.as_deref() == Some("status"))
            }
        };
        match (deletion_timestamp, touched) {
            (Some(_), _) => Touch::Gone,
            (None, true) => Touch::Touched,
            (None, false) => Touch::Untouched,
        }
    }
}

pub fn sighting(json: &str, mark: &Mark) -> Option<Sighting> {
    let object: Object = serde_json::from_str(json).ok()?;
    let state = object.state(mark);
    let Metadata { namespace, name, uid, .. } = object.metadata;
    Some(Sighting { namespace, name, uid, state })
}

/// Notes how far each object in `collection` has been observed, and examines the one with this UID.
/// `verbs` are those that the operator might write with.
pub async fn hold(
    api: &Api,
    collection: &Collection,
    mark: &Mark,
    uid: Option<&str>,
    verbs: &[&str],
) -> Result<(Generations, Option<Testimony>), Trouble> {
    let (mut generations, mut untouched) = (Generations::new(), None);
    let mut note = |json: &str| {
        let Ok(object) = serde_json::from_str::<Object>(json) else { return };
        if uid == Some(&object.metadata.uid) && object.state(mark) == Touch::Untouched {
            untouched = serde_json::from_str::<Value>(json).ok();
        }
        let observed = object.status.and_then(|status| status["observedGeneration"].as_i64());
        generations.insert(object.metadata.uid, observed.unwrap_or_default());
    };
    collection.list(api, &mut note).await?;
    let testimony = match (untouched, mark) {
        (None, _) => uid.map(|_| Testimony::Mistaken),
        (Some(_), Mark::Status) => Some(Testimony::Accepted),
        (Some(object), Mark::Finalizer(name)) => Some(rehearse(api, &collection.path, object, name, verbs).await?),
    };
    Ok((generations, testimony))
}

/// Adds the finalizer as a dry run, through every admission webhook and policy.
async fn rehearse(
    api: &Api,
    path: &str,
    mut object: Value,
    finalizer: &str,
    verbs: &[&str],
) -> Result<Testimony, Trouble> {
    let path = format!("{path}/{}", object["metadata"]["name"].as_str().unwrap_or_default());
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    finalizers.push(finalizer.into());
    let change = json!({"metadata": {"finalizers": finalizers}});
    object["metadata"]["finalizers"] = finalizers.into();
    for verb in verbs {
        let (method, body) = if *verb == "patch" { (Method::PATCH, &change) } else { (Method::PUT, &object) };
        match api.fetch_once(&Call::send(method, &path, body).query("dryRun", "All")).await {
            Ok(_) => return Ok(Testimony::Accepted),
            Err(trouble) if trouble.is(403) && trouble.message.contains(&format!("cannot {verb} resource")) => {}
            Err(trouble) if trouble.is_refusal() && !trouble.is(409) => break,
            Err(trouble) => return Err(trouble),
        }
    }
    Ok(Testimony::Refused)
}
