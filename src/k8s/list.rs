//! Lists a collection page by page, handing over each object as it arrives.

mod parser;

use std::cell::Cell;

use http::header::ACCEPT;
use serde::Deserialize;

pub(super) use self::parser::OBJECT_LIMIT;
use self::parser::PageParser;
use super::api::{Api, ApiRequest, unexpected_answer};
use crate::{
    k8s::error::ApiError,
    spec::{api_resources::collection_path, names::Target},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub path: String,
    pub selector: String,
    pub metadata_only: bool,
    /// Zero asks for everything in one page.
    pub page_size: usize,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

impl Collection {
    /// Whole objects, in pages that suit a one-shot command.
    pub fn of(api_version: &str, plural: &str, target: &Target) -> Self {
        Self {
            path: collection_path(api_version, plural, target),
            selector: String::new(),
            metadata_only: false,
            page_size: 500,
        }
    }

    /// `shape` is the kind that a metadata-only answer comes as.
    pub(super) fn call(&self, shape: &str) -> ApiRequest {
        let call = ApiRequest::get(&self.path).query("labelSelector", &self.selector);
        let metadata = format!("application/json;as={shape};g=meta.k8s.io;v=v1,application/json");
        if self.metadata_only { call.header(ACCEPT, &metadata) } else { call }
    }

    /// Hands each object of one page to `visit`, as JSON, at most once. An error may come after some of them.
    pub async fn page(&self, api: &Api, from: &str, visit: &mut dyn FnMut(&str)) -> Result<Position, ApiError> {
        let call = self.call("PartialObjectMetadataList").query("limit", &self.page_size.to_string());
        let call = call.query("continue", from);
        let visited = Cell::new(false);
        let mut visit = |object: &str| {
            visited.set(true);
            visit(object);
        };
        let attempt = async || read_page(api, &call, &mut visit).await;
        api.lists.run(async || api.retry(attempt, || !visited.get()).await).await
    }

    /// Hands over every object, and returns the version to watch from. An expired continue token is a 410.
    pub async fn list(&self, api: &Api, visit: &mut dyn FnMut(&str)) -> Result<String, ApiError> {
        let mut from = String::new();
        loop {
            let position = self.page(api, &from, visit).await?;
            if position.next.is_empty() {
                return Ok(position.resource_version);
            }
            // A proxy that drops the token would serve the same page for ever.
            if position.next == from {
                return Err(unexpected_answer());
            }
            from = position.next;
        }
    }
}

async fn read_page(api: &Api, call: &ApiRequest, visit: &mut dyn FnMut(&str)) -> Result<Position, ApiError> {
    let mut parser = PageParser::default();
    let mut permit = None;
    let receive = async |piece: &[u8]| {
        parser.push(piece, visit)?;
        if !parser.is_in_large_object() {
            permit = None;
        } else if permit.is_none() {
            permit = api.large_objects.acquire().await.ok();
        }
        Ok(())
    };
    api.fetch_in_pieces(call, receive).await?;
    parser.finish(visit)
}
