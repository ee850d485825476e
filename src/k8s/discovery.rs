//! What the cluster serves, in two requests.

use futures_util::future::try_join;
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use serde::Deserialize;

use super::api::{Api, ApiRequest, decode};
use crate::{
    input::nullable,
    k8s::error::ApiError,
    spec::api_resources::{ApiResource, ApiResources},
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Default)]
pub struct Discovery {
    pub api_resources: ApiResources,
    /// Of the named groups; the core group does not change under a running program.
    pub etag: String,
}

impl Discovery {
    pub async fn read(api: &Api) -> Result<Self, ApiError> {
        let (core, named) = try_join(api.fetch(&call("/api")), api.fetch(&call("/apis"))).await?;
        let mut kinds = Vec::new();
        for response in [&core, &named] {
            kinds.extend(decode::<Groups>(response.body())?.items.into_iter().flat_map(Group::kinds));
        }
        let etag = named.headers().get(ETAG).and_then(|etag| etag.to_str().ok()).unwrap_or_default().to_owned();
        Ok(Self { api_resources: ApiResources { kinds }, etag })
    }

    pub async fn is_current(api: &Api, etag: &str) -> Result<bool, ApiError> {
        Ok(api.fetch(&call("/apis").header(IF_NONE_MATCH, etag)).await?.status() == 304)
    }
}

fn call(path: &str) -> ApiRequest {
    ApiRequest::get(path).header(ACCEPT, AGGREGATED)
}

#[derive(Deserialize)]
struct Groups {
    #[serde(deserialize_with = "nullable")]
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    resources: Vec<Served>,
    /// `Stale` when the aggregated API behind it does not answer.
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    resource: String,
    subresource: String,
    #[serde(deserialize_with = "nullable")]
    response_kind: Named,
    scope: String,
    singular_resource: String,
    short_names: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    verbs: Vec<String>,
    subresources: Vec<Served>,
}

impl Group {
    /// Versions come best first, so each kind is taken from the first that has it.
    fn kinds(self) -> Vec<ApiResource> {
        let mut kinds: Vec<ApiResource> = Vec::new();
        for GroupVersion { version, resources, freshness } in self.versions {
            if freshness == "Stale" {
                kinds.push(ApiResource {
                    group: self.metadata.name.clone(),
                    version,
                    api_is_down: true,
                    ..ApiResource::default()
                });
                continue;
            }
            for served in resources {
                if kinds.iter().any(|kind| kind.plural == served.resource) {
                    continue;
                }
                let subresources = served.subresources.into_iter().map(|sub| (sub.subresource, sub.verbs));
                kinds.push(ApiResource {
                    group: self.metadata.name.clone(),
                    version: version.clone(),
                    plural: served.resource,
                    name: served.response_kind.kind,
                    aliases: served.short_names.into_iter().chain([served.singular_resource]).collect(),
                    cluster_scoped: served.scope == "Cluster",
                    verbs: [(String::new(), served.verbs)].into_iter().chain(subresources).collect(),
                    api_is_down: false,
                });
            }
        }
        kinds
    }
}
