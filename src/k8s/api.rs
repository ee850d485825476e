//! Requests to the API server, each with a deadline, a size limit and a few quick retries.

mod status;
pub(super) mod throttle;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    error::Error,
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderName, Method, Request, Response, header};
use http_body_util::{BodyExt, Limited};
use kube::{Config, client::Body};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

pub use self::status::{Status, from_error_body, status_error, without_server_text};
use self::throttle::Throttle;
use super::{client::CachedClient, connection::Connection};
use crate::{
    k8s::error::{ApiError, TransportCause, is_out_of_descriptors},
    text::{format_duration, one_line},
};

const JSON: &str = "application/json";
/// For a response that is held whole, which lists and watches are not.
const RESPONSE_LIMIT: usize = 64 << 20;
/// No more is read of an error's body, as many requests can fail at once.
const ERROR_LIMIT: usize = 256 << 10;
/// Each takes up to twice its size, so about 3 MiB.
const LARGE_OBJECTS_AT_ONCE: usize = 4;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
/// A longer `Retry-After` is left to the caller's own schedule.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct ApiRequest {
    method: Method,
    path: String,
    headers: Vec<(HeaderName, String)>,
    body: Bytes,
    keeps_error_text: bool,
}

impl ApiRequest {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: vec![(header::ACCEPT, JSON.into())],
            body: Bytes::new(),
            keeps_error_text: false,
        }
    }

    pub fn send(method: Method, path: impl Into<String>, body: &impl Serialize) -> Self {
        let format = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = serde_json::to_vec(body).unwrap_or_default().into();
        Self { method, body, ..Self::get(path) }.header(header::CONTENT_TYPE, format)
    }

    #[must_use]
    pub fn header(mut self, name: HeaderName, value: &str) -> Self {
        self.headers.retain(|(known, _)| *known != name);
        self.headers.push((name, value.into()));
        self
    }

    /// Makes an error's body the trouble's message, whoever wrote it. The caller must not pass that on.
    #[must_use]
    pub(super) fn keep_error_text(self) -> Self {
        Self { keeps_error_text: true, ..self }
    }

    /// An empty value is left out.
    #[must_use]
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.path.push(if self.path.contains('?') { '&' } else { '?' });
            self.path.push_str(&form_urlencoded::Serializer::new(String::new()).append_pair(key, value).finish());
        }
        self
    }
}

pub struct Api {
    client: CachedClient,
    request_timeout: Duration,
    in_flight: Semaphore,
    /// Lists have permits of their own, so that no review waits for one.
    pub(super) lists: Throttle,
    /// Held by a list while it receives a large object. This bounds memory, however many lists run.
    pub(super) large_objects: Semaphore,
    /// How many requests have ended in each way.
    pub outcomes: RefCell<BTreeMap<&'static str, u64>>,
}

impl Api {
    pub fn new(connection: &Connection, config: Config, most_in_flight: usize) -> Result<Self> {
        Ok(Self {
            client: CachedClient::new(connection, config)?,
            request_timeout: connection.request_timeout,
            outcomes: RefCell::default(),
            in_flight: Semaphore::new(most_in_flight),
            lists: Throttle::new(most_in_flight),
            large_objects: Semaphore::new(LARGE_OBJECTS_AT_ONCE),
        })
    }

    pub fn request_timeout(&self) -> Duration {
        self.request_timeout
    }

    pub async fn json<T: DeserializeOwned>(&self, call: ApiRequest) -> Result<T, ApiError> {
        decode(self.fetch(&call).await?.body())
    }

    /// The whole response, retried while the failure is quick and likely to pass.
    pub async fn fetch(&self, call: &ApiRequest) -> Result<Response<Bytes>, ApiError> {
        let _permit = self.in_flight.acquire().await;
        self.retry(async || self.fetch_once(call).await, || true).await
    }

    /// Repeats `attempt` while its failure is quick and likely to pass, and `may_repeat` agrees.
    pub(super) async fn retry<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, ApiError>,
        may_repeat: impl Fn() -> bool,
    ) -> Result<T, ApiError> {
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let started = Instant::now();
            let error = match attempt().await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let passing = may_repeat() && error.status.is_none_or(|status| status == 429 || status >= 500);
            let delay = delays.next().map(|delay| error.retry_after.unwrap_or_default().max(delay));
            match delay.filter(|delay| {
                passing && *delay + started.elapsed() <= LONGEST_RETRY_DELAY.min(self.request_timeout())
            }) {
                Some(delay) => sleep(delay).await,
                None => return Err(error),
            }
        }
    }

    /// One attempt, which waits for no permit.
    pub async fn fetch_once(&self, call: &ApiRequest) -> Result<Response<Bytes>, ApiError> {
        let whole = self.in_time(async {
            let (head, body) = self.start(call).await?.into_parts();
            Ok(Response::from_parts(head, collect(body, RESPONSE_LIMIT).await?))
        });
        self.record(whole.await)
    }

    /// The body of a response that does not end, such as a watch.
    pub async fn stream(&self, call: &ApiRequest) -> Result<Body, ApiError> {
        Ok(self.record(self.in_time(self.start(call)).await)?.into_body())
    }

    /// Hands the body to `receive` piece by piece. The deadline is for each piece, so a body may take any time.
    pub(super) async fn fetch_in_pieces(
        &self,
        call: &ApiRequest,
        mut receive: impl AsyncFnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let whole = async {
            let mut body = self.in_time(self.start(call)).await?.into_body();
            while let Some(frame) = self.in_time(body.frame().map(Ok)).await? {
                receive(&frame.map_err(|error| transport_error(&error))?.into_data().unwrap_or_default()).await?;
            }
            Ok(())
        };
        self.record(whole.await)
    }

    fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> impl Future<Output = Result<T, ApiError>> {
        let limit = self.request_timeout();
        // Boxed, so that an idle watch does not keep the room for a request.
        timeout(limit, Box::pin(request)).map(move |result| {
            result.unwrap_or_else(|_| Err(ApiError::new(format!("no answer within {}", format_duration(limit)))))
        })
    }

    /// Counts how a request has ended, and has the client renewed if that may be the cause.
    fn record<T>(&self, result: Result<T, ApiError>) -> Result<T, ApiError> {
        if result.as_ref().is_err_and(|error| matches!(error.status, None | Some(401))) {
            self.client.reconnect_soon();
        }
        let outcome = match result.as_ref().map_err(|error| error.status) {
            Err(None) => "unanswered",
            Err(Some(401)) => "unauthenticated",
            Err(Some(429)) => "throttled",
            Err(Some(500..)) => "server_error",
            _ => "answered",
        };
        *self.outcomes.borrow_mut().entry(outcome).or_default() += 1;
        result
    }

    async fn start(&self, call: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let request = Request::builder().method(&call.method).uri(&call.path);
        let request = call.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(Body::from(call.body.clone())).map_err(|error| transport_error(&error))?;
        let response = self.client.get().await?.send(request).await.map_err(|error| transport_error(&error))?;
        if response.status().is_success() || response.status() == 304 {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let (code, body) = (head.status.as_u16(), collect(body, ERROR_LIMIT).await.unwrap_or_default());
        let error = if call.keeps_error_text {
            status_error(code, &String::from_utf8_lossy(&body))
        } else {
            from_error_body(code, &body)
        };
        Err(ApiError { retry_after: retry_after.map(Duration::from_secs), ..error })
    }
}

/// The parser's own message is dropped, because it quotes what it read.
pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|_| unexpected_answer())
}

pub(super) fn unexpected_answer() -> ApiError {
    ApiError::new("the answer is not what a Kubernetes API server sends")
}

pub fn transport_error(error: &(dyn Error + 'static)) -> ApiError {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    let cause = if root.downcast_ref().is_some_and(is_out_of_descriptors) {
        TransportCause::OutOfDescriptors
    } else {
        TransportCause::Other
    };
    ApiError { cause, ..ApiError::new(one_line(&root.to_string(), 300)) }
}

async fn collect(body: Body, limit: usize) -> Result<Bytes, ApiError> {
    Ok(Limited::new(body, limit).collect().await.map_err(|error| transport_error(&*error))?.to_bytes())
}
