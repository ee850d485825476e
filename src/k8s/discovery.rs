//! Reads which resources the cluster serves, through aggregated discovery.
//!
//! The response types are our own. Those in `kube::core::discovery::v2` reject `"verbs": null`, so one aggregated API
//! could fail all discovery, and they take a response with no `items` for a cluster that serves nothing.

use futures_util::future::try_join;
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use kube::core::discovery::v2::GroupVersionKind;
use serde::Deserialize;

use super::api::{Api, ApiRequest, decode};
use crate::{
    input::nullable,
    k8s::error::ApiError,
    spec::api_resources::{ApiResource, ApiResources},
};

const ACCEPT_AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                                 application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Default)]
pub struct Discovery {
    pub api_resources: ApiResources,
    /// The ETag of `/apis`. That of `/api` is not kept, since the core group does not change while we run.
    pub etag: String,
}

impl Discovery {
    pub async fn read(api: &Api) -> Result<Self, ApiError> {
        let (core, named) =
            try_join(api.fetch(&discovery_request("/api")), api.fetch(&discovery_request("/apis"))).await?;
        let mut kinds = Vec::new();
        for response in [&core, &named] {
            kinds.extend(decode::<ApiGroupList>(response.body())?.items.into_iter().flat_map(ApiGroup::into_resources));
        }
        let etag = named.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).unwrap_or_default().to_owned();
        Ok(Self { api_resources: ApiResources { kinds }, etag })
    }

    /// Whether `/apis` still has this ETag.
    pub async fn is_current(api: &Api, etag: &str) -> Result<bool, ApiError> {
        Ok(api.fetch(&discovery_request("/apis").header(IF_NONE_MATCH, etag)).await?.status() == 304)
    }
}

fn discovery_request(path: &str) -> ApiRequest {
    ApiRequest::get(path).header(ACCEPT, ACCEPT_AGGREGATED)
}

#[derive(Deserialize)]
struct ApiGroupList {
    #[serde(deserialize_with = "nullable")]
    items: Vec<ApiGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiGroup {
    metadata: GroupMetadata,
    versions: Vec<ApiVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupMetadata {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiVersion {
    version: String,
    resources: Vec<DiscoveredResource>,
    /// `Stale` when the aggregated API behind it does not answer.
    freshness: String,
}

/// A resource, or one of its subresources.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DiscoveredResource {
    resource: String,
    subresource: String,
    response_kind: Option<GroupVersionKind>,
    scope: String,
    singular_resource: String,
    short_names: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
    subresources: Vec<DiscoveredResource>,
}

impl ApiGroup {
    /// The group's resources. Versions are listed in order of preference, so each comes from the first that has it.
    fn into_resources(self) -> Vec<ApiResource> {
        let group = self.metadata.name;
        let mut found: Vec<ApiResource> = Vec::new();
        for ApiVersion { version, resources, freshness } in self.versions {
            if freshness == "Stale" {
                found.push(ApiResource { group: group.clone(), version, api_is_down: true, ..ApiResource::default() });
                continue;
            }
            for resource in resources {
                if found.iter().any(|known| known.plural == resource.resource) {
                    continue;
                }
                let subresources = resource.subresources.into_iter().map(|sub| (sub.subresource, sub.verbs));
                found.push(ApiResource {
                    group: group.clone(),
                    version: version.clone(),
                    plural: resource.resource,
                    name: resource.response_kind.and_then(|response| response.kind).unwrap_or_default(),
                    aliases: resource.short_names.into_iter().chain([resource.singular_resource]).collect(),
                    cluster_scoped: resource.scope == "Cluster",
                    verbs: [(String::new(), resource.verbs)].into_iter().chain(subresources).collect(),
                    api_is_down: false,
                });
            }
        }
        found
    }
}
