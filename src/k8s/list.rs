//! Lists a collection page by page, passing on each object as it arrives.

mod parser;

use std::cell::Cell;

use http::header::ACCEPT;
use serde::Deserialize;

pub(super) use self::parser::OBJECT_LIMIT;
use self::parser::PageParser;
use super::api::{Api, ApiRequest, unexpected_response};
use crate::{
    k8s::error::ApiError,
    spec::{api_resources::collection_path, names::Target},
};

/// The most objects on a list's first page. An API server may have to decode that page from etcd, which costs three
/// times as much as the later ones, for which it has a snapshot in its cache.
const FIRST_PAGE_SIZE: usize = 100;

/// The objects to list or watch, and how to fetch them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub path: String,
    /// A label selector, or empty for all objects.
    pub selector: String,
    /// Only the object of this name.
    pub name: Option<String>,
    pub metadata_only: bool,
    /// Zero asks for everything in one page.
    pub page_size: usize,
}

/// The `metadata` of a page.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    /// Empty on the last page.
    #[serde(rename = "continue")]
    pub continue_token: String,
}

impl Collection {
    /// A collection of whole objects, with a page size that suits a one-shot command.
    pub fn of(api_version: &str, plural: &str, target: &Target) -> Self {
        Self {
            path: collection_path(api_version, plural, target),
            selector: String::new(),
            name: None,
            metadata_only: false,
            page_size: 500,
        }
    }

    /// A GET of the collection. `metadata_kind` is the kind to ask for if only metadata is wanted.
    pub(super) fn request(&self, metadata_kind: &str) -> ApiRequest {
        let by_name = self.name.as_ref().map(|name| format!("metadata.name={name}")).unwrap_or_default();
        let request =
            ApiRequest::get(&self.path).query("labelSelector", &self.selector).query("fieldSelector", &by_name);
        let accept = format!("application/json;as={metadata_kind};g=meta.k8s.io;v=v1,application/json");
        if self.metadata_only { request.header(ACCEPT, &accept) } else { request }
    }

    /// Passes the JSON of each object on one page to `visit`. An error may come after some of them.
    /// The request is retried only while none has been visited, so that none is visited twice.
    pub async fn page(
        &self,
        api: &Api,
        continue_token: &str,
        visit: &mut dyn FnMut(&str),
    ) -> Result<ListMetadata, ApiError> {
        self.page_of(self.page_size, api, continue_token, visit).await
    }

    async fn page_of(
        &self,
        limit: usize,
        api: &Api,
        continue_token: &str,
        visit: &mut dyn FnMut(&str),
    ) -> Result<ListMetadata, ApiError> {
        let request = self.request("PartialObjectMetadataList").query("limit", &limit.to_string());
        let request = request.query("continue", continue_token);
        let visited = Cell::new(false);
        let mut visit = |object: &str| {
            visited.set(true);
            visit(object);
        };
        let attempt = async || read_page(api, &request, &mut visit).await;
        api.lists.run(async || api.retry(attempt, || !visited.get()).await).await
    }

    /// Passes every object to `visit`, and returns the version to watch from. An expired continue token is a 410.
    pub async fn list(&self, api: &Api, visit: &mut dyn FnMut(&str)) -> Result<String, ApiError> {
        let mut continue_token = String::new();
        loop {
            let limit = if continue_token.is_empty() { self.page_size.min(FIRST_PAGE_SIZE) } else { self.page_size };
            let metadata = self.page_of(limit, api, &continue_token, visit).await?;
            if metadata.continue_token.is_empty() {
                return Ok(metadata.resource_version);
            }
            // A proxy that drops the token would serve the same page for ever.
            if metadata.continue_token == continue_token {
                return Err(unexpected_response());
            }
            continue_token = metadata.continue_token;
        }
    }
}

/// Streams one page through the parser, holding a permit while a large object is buffered.
async fn read_page(api: &Api, request: &ApiRequest, visit: &mut dyn FnMut(&str)) -> Result<ListMetadata, ApiError> {
    let mut parser = PageParser::default();
    let mut permit = None;
    let receive = async |chunk: &[u8]| {
        parser.push(chunk, visit)?;
        if !parser.is_in_large_object() {
            permit = None;
        } else if permit.is_none() {
            permit = api.large_objects.acquire().await.ok();
        }
        Ok(())
    };
    api.fetch_chunks(request, receive).await?;
    parser.finish(visit)
}
