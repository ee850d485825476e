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

/// The objects to list or watch, and how to fetch them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub path: String,
    /// A label selector, or empty for all objects.
    pub selector: String,
    pub metadata_only: bool,
    /// Zero asks for everything in one page.
    pub page_size: usize,
    /// Lets the API server answer from its watch cache, which may be behind. It then sends everything in one page.
    pub from_cache: bool,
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
            metadata_only: false,
            page_size: 500,
            from_cache: false,
        }
    }

    /// A GET of the collection. `metadata_kind` is the kind to ask for if only metadata is wanted.
    pub(super) fn request(&self, metadata_kind: &str) -> ApiRequest {
        let request = ApiRequest::get(&self.path).query("labelSelector", &self.selector);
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
        let request = self.request("PartialObjectMetadataList").query("limit", &self.page_size.to_string());
        let request = if self.from_cache && continue_token.is_empty() {
            request.query("resourceVersion", "0")
        } else {
            request.query("continue", continue_token)
        };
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
            let metadata = self.page(api, &continue_token, visit).await?;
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
