//! Lists a collection page by page, holding one page at a time.

use http::header::ACCEPT;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::{Api, Call, decode};
use crate::{
    input::nullable,
    judge::trouble::Trouble,
    requirements::{catalog::collection_path, names::Place},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collection {
    pub path: String,
    pub selector: String,
    pub metadata_only: bool,
    pub page_size: usize,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow, deserialize_with = "nullable")]
    items: Vec<&'a RawValue>,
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
    pub fn of(api_version: &str, plural: &str, place: &Place) -> Self {
        Self {
            path: collection_path(api_version, plural, place),
            selector: String::new(),
            metadata_only: false,
            page_size: 500,
        }
    }

    /// `shape` is the kind that a metadata-only answer comes as.
    pub(super) fn call(&self, shape: &str) -> Call {
        let call = Call::get(&self.path).query("labelSelector", &self.selector);
        let metadata = format!("application/json;as={shape};g=meta.k8s.io;v=v1,application/json");
        if self.metadata_only { call.header(ACCEPT, &metadata) } else { call }
    }

    /// Hands each object of one page to `visit`, as JSON.
    pub async fn page(&self, api: &Api, from: &str, visit: &mut dyn FnMut(&str)) -> Result<Position, Trouble> {
        let call = self.call("PartialObjectMetadataList").query("limit", &self.page_size.to_string());
        let response = api.fetch(&call.query("continue", from)).await?;
        let page: Page = decode(response.body())?;
        page.items.iter().for_each(|item| visit(item.get()));
        Ok(page.metadata)
    }

    /// Hands over every object, and returns the version to watch from.
    pub async fn list(&self, api: &Api, visit: &mut dyn FnMut(&str)) -> Result<String, Trouble> {
        let mut position = self.page(api, "", visit).await?;
        while !position.next.is_empty() {
            position = self.page(api, &position.next, visit).await?;
        }
        Ok(position.resource_version)
    }
}
