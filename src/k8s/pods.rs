//! Pods, their logs and Events, reduced to what shows why a workload does not run.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    api::{Api, ApiRequest, decode, without_server_text},
    error::ApiError,
    list::Collection,
};
use crate::spec::names::{Namespace, Target};

/// One request gets at most this many pods or Events.
const MOST_ITEMS: usize = 200;
const EVENTS_LIMIT: usize = 4 << 20;
const LOG_LINES: &str = "3000";
const LOG_LIMIT: usize = 2 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: PodMetadata,
    pub status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodMetadata {
    pub name: String,
    pub labels: PodLabels,
    pub creation_timestamp: String,
    pub deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodLabels {
    pub component: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub conditions: Vec<PodCondition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub waiting: Option<StateReason>,
    pub terminated: Option<StateReason>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateReason {
    pub reason: String,
    pub message: String,
    pub finished_at: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "the names are the API's")]
pub struct Event {
    pub involved_object: ObjectReference,
    pub reason: String,
    pub message: String,
    pub count: Option<u32>,
    pub first_timestamp: Option<String>,
    pub last_timestamp: Option<String>,
    pub event_time: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ObjectReference {
    pub name: String,
}

impl Pod {
    pub fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|condition| condition.status == "True")
    }

    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }
}

/// The first page of the pods that have these labels.
pub async fn list(api: &Api, namespace: &Namespace, selector: String) -> Result<Vec<Pod>, ApiError> {
    let all = Collection::of("v1", "pods", &Target::In(namespace.clone()));
    let mut pods = Vec::new();
    let mut visit = |json: &str| pods.extend(serde_json::from_str(json).ok());
    let listed = Collection { selector, page_size: MOST_ITEMS, ..all }.page(api, "", &mut visit).await;
    listed.map(|_| pods).map_err(without_server_text)
}

/// The first page of the Events about one object.
pub async fn events(api: &Api, namespace: &Namespace, kind: &str, name: &str) -> Result<Vec<Event>, ApiError> {
    #[derive(Deserialize)]
    struct Page {
        items: Vec<Event>,
    }
    let request = ApiRequest::get(format!("/api/v1/namespaces/{namespace}/events"))
        .query("fieldSelector", &format!("involvedObject.kind={kind},involvedObject.name={name}"))
        .query("limit", &MOST_ITEMS.to_string());
    let body = api.fetch_at_most(&request, EVENTS_LIMIT).await.map_err(without_server_text)?;
    Ok(decode::<Page>(&body)?.items)
}

/// What [`events`] gives for each of `names`, from one list of the namespace.
pub async fn events_of_each<'a>(
    api: &Api,
    namespace: &Namespace,
    kind: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<&'a str, Vec<Event>>, ApiError> {
    let mut by_name: BTreeMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    let mut visit = |json: &str| {
        if let Ok(event) = serde_json::from_str::<Event>(json)
            && let Some(events) = by_name.get_mut(event.involved_object.name.as_str())
            && events.len() < MOST_ITEMS
        {
            events.push(event);
        }
    };
    let all = Collection::of("v1", "events", &Target::In(namespace.clone()));
    Collection { field_selector: format!("involvedObject.kind={kind}"), ..all }.list(api, &mut visit).await?;
    Ok(by_name)
}

/// The end of a container's log, with a time before each line. `previous` asks for its last run.
pub async fn log(
    api: &Api,
    namespace: &Namespace,
    pod: &str,
    container: &str,
    previous: bool,
) -> Result<String, ApiError> {
    let request = ApiRequest::get(format!("/api/v1/namespaces/{namespace}/pods/{pod}/log"))
        .query("container", container)
        .query("previous", if previous { "true" } else { "" })
        .query("timestamps", "true")
        .query("tailLines", LOG_LINES)
        .query("limitBytes", &LOG_LIMIT.to_string());
    let body = api.fetch_at_most(&request, LOG_LIMIT).await.map_err(without_server_text)?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}
