//! Builds one request to the API server.

use bytes::Bytes;
use http::{HeaderName, Method, Request, header};
use kube::client::Body;
use serde::Serialize;

use crate::k8s::transport::IsWatch;

const JSON: &str = "application/json";

/// A request that can be sent more than once.
#[derive(Clone)]
pub struct ApiRequest {
    method: Method,
    path: String,
    headers: Vec<(HeaderName, String)>,
    body: Bytes,
    pub(super) keeps_error_text: bool,
    is_watch: bool,
}

impl ApiRequest {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: vec![(header::ACCEPT, JSON.into())],
            body: Bytes::new(),
            keeps_error_text: false,
            is_watch: false,
        }
    }

    /// A request with a JSON body. A PATCH is a merge patch.
    pub fn send(method: Method, path: impl Into<String>, body: &impl Serialize) -> Self {
        let format = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = serde_json::to_vec(body).unwrap_or_default().into();
        Self { method, body, ..Self::get(path) }.header(header::CONTENT_TYPE, format)
    }

    /// Sets a header, replacing any earlier value.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: &str) -> Self {
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, value.into()));
        self
    }

    /// Uses an error response's raw body as the message. A proxy may have written it, so the caller must not show it.
    #[must_use]
    pub(in crate::k8s) fn keep_error_text(self) -> Self {
        Self { keeps_error_text: true, ..self }
    }

    /// Turns the GET of a collection into a watch.
    #[must_use]
    pub(in crate::k8s) fn watch(self) -> Self {
        Self { is_watch: true, ..self }.query("watch", "true")
    }

    /// Adds a query parameter, unless its value is empty.
    #[must_use]
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.path.push(if self.path.contains('?') { '&' } else { '?' });
            self.path.push_str(&form_urlencoded::Serializer::new(String::new()).append_pair(key, value).finish());
        }
        self
    }

    pub(super) fn to_http(&self) -> http::Result<Request<Body>> {
        let mut builder = Request::builder().method(&self.method).uri(&self.path);
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        if self.is_watch {
            builder = builder.extension(IsWatch);
        }
        builder.body(Body::from(self.body.clone()))
    }
}
