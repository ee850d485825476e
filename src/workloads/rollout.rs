//! The state of the Deployment that runs a resource, such as a JobManager's. It has the name of its resource.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    fetch::Filter,
    time::{Millis, parse_time},
};
use crate::{
    k8s::{api::Api, error::ApiError, list::Collection},
    spec::names::Target,
};

/// Its kind, as a watch names it.
pub const RESOURCE: &str = "deployments.apps";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollout {
    /// Deployments were not listed, or this one has no status yet.
    #[default]
    Unknown,
    Absent,
    /// It has a ready pod, and has been available since then.
    Ready(Option<Millis>),
    /// It has had no ready pod since then.
    NotReady(Option<Millis>),
    /// It is scaled to zero, or being deleted.
    Stopped,
}

#[derive(Deserialize)]
struct Deployment<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Spec,
    #[serde(default, borrow)]
    status: Status<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    namespace: &'a str,
    name: &'a str,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Spec {
    replicas: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    observed_generation: Option<IgnoredAny>,
    replicas: u32,
    ready_replicas: u32,
    #[serde(borrow)]
    conditions: Vec<Condition<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition<'a> {
    r#type: &'a str,
    last_transition_time: Option<&'a str>,
}

/// The key of a resource and of its Deployment.
pub fn key(namespace: &str, name: &str) -> Box<str> {
    [namespace, name].join("/").into()
}

impl Rollout {
    /// Reads a Deployment, and returns its [`key`] too.
    pub fn read(json: &str) -> Option<(Box<str>, Self)> {
        let Deployment { metadata, spec, status } = serde_json::from_str(json).ok()?;
        let available = status.conditions.iter().find(|condition| condition.r#type == "Available");
        let since = available.and_then(|condition| parse_time(condition.last_transition_time?).ok());
        let rollout = if metadata.deletion_timestamp.is_some() || spec.replicas == Some(0) {
            Self::Stopped
        } else if status.ready_replicas > 0 {
            Self::Ready(since)
        } else if status.observed_generation.is_some() || status.replicas > 0 || available.is_some() {
            Self::NotReady(since)
        } else {
            Self::Unknown
        };
        Some((key(metadata.namespace, metadata.name), rollout))
    }

    /// Lists the Deployments that `filter` matches.
    pub async fn list(api: &Api, target: &Target, filter: Filter<'_>) -> Result<Vec<(Box<str>, Self)>, ApiError> {
        let collection = filter.apply_to(Collection::of("apps/v1", "deployments", target));
        let mut rollouts = Vec::new();
        collection.list(api, &mut |json| rollouts.extend(Self::read(json))).await?;
        Ok(rollouts)
    }
}
