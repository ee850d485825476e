//! Requests to the API server, each with a deadline, a size limit and a few quick retries.

mod request;
mod status;
pub(super) mod throttle;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::Result;
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Config, client::Body};
use serde::de::DeserializeOwned;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

pub use self::request::ApiRequest;
pub(super) use self::status::{from_error_event, status_error, without_server_text};
use self::{status::from_error_body, throttle::Throttle};
use super::{client::CachedClient, connection::Connection};
use crate::{
    backoff::Backoff,
    k8s::error::{ApiError, transport_error},
    text::format_duration,
};

/// The size limit of a buffered response. Lists and watches are streamed instead.
const RESPONSE_LIMIT: usize = 64 << 20;
/// The size limit of an error's body. It is small because many requests can fail at once.
const ERROR_LIMIT: usize = 256 << 10;
pub const TOO_LARGE: u16 = 413;
/// How many large objects all lists may buffer at once. Each takes up to twice its size, so about 3 MiB.
const LARGE_OBJECTS_AT_ONCE: usize = 4;
const MAX_RETRIES: u32 = 2;
const RETRY_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(100),
    factor: 4,
    longest: Duration::from_millis(400),
    // A long `Retry-After` is not shortened: it exceeds `RETRY_BUDGET`, and so ends the retries.
    longest_retry_after: Duration::MAX,
};
/// The most that a failed attempt and the delay after it may take. Slower retries are left to the caller's schedule.
const RETRY_BUDGET: Duration = Duration::from_secs(5);

/// Sends requests to the API server, and limits how many run at once.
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
    pub fn new(connection: &Connection, config: Config, max_in_flight: usize) -> Result<Self> {
        Ok(Self {
            // With fewer idle connections than requests in flight, a burst would close and open them all the time.
            client: CachedClient::new(connection, config, max_in_flight)?,
            request_timeout: connection.request_timeout,
            outcomes: RefCell::default(),
            in_flight: Semaphore::new(max_in_flight),
            lists: Throttle::new(max_in_flight),
            large_objects: Semaphore::new(LARGE_OBJECTS_AT_ONCE),
        })
    }

    pub fn request_timeout(&self) -> Duration {
        self.request_timeout
    }

    /// Fetches a response and decodes its JSON body.
    pub async fn json<T: DeserializeOwned>(&self, request: ApiRequest) -> Result<T, ApiError> {
        decode(self.fetch(&request).await?.body())
    }

    /// Gets what is at `path`, or `None` for a 404.
    pub async fn get_if_exists<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, ApiError> {
        match self.json(ApiRequest::get(path)).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fetches a whole response, retrying transient failures.
    pub async fn fetch(&self, request: &ApiRequest) -> Result<Response<Bytes>, ApiError> {
        let _permit = self.in_flight.acquire().await;
        self.retry(async || self.fetch_once(request).await, || true).await
    }

    /// Runs `attempt`, and retries it after a quick, transient failure if `may_retry` agrees.
    pub(super) async fn retry<T>(
        &self,
        mut attempt: impl AsyncFnMut() -> Result<T, ApiError>,
        may_retry: impl Fn() -> bool,
    ) -> Result<T, ApiError> {
        let budget = RETRY_BUDGET.min(self.request_timeout);
        let mut retries = 0;
        loop {
            let started = Instant::now();
            let error = match attempt().await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let is_transient = error.status.is_none_or(|status| status == 429 || status >= 500);
            let delay = RETRY_BACKOFF.delay(retries, error.retry_after);
            let is_within_budget = delay.saturating_add(started.elapsed()) <= budget;
            if retries == MAX_RETRIES || !is_transient || !is_within_budget || !may_retry() {
                return Err(error);
            }
            sleep(delay).await;
            retries += 1;
        }
    }

    /// Fetches a whole response with no retry, and without waiting for a permit.
    pub async fn fetch_once(&self, request: &ApiRequest) -> Result<Response<Bytes>, ApiError> {
        self.exchange(request, RESPONSE_LIMIT, None).await
    }

    /// Like [`Self::fetch_once`], for a body that a tenant controls. One of more than `limit` bytes is an error with
    /// the status [`TOO_LARGE`], so that it does not count against the API server or the connection.
    pub async fn fetch_at_most(&self, request: &ApiRequest, limit: usize) -> Result<Bytes, ApiError> {
        Ok(self.exchange(request, limit, Some(TOO_LARGE)).await?.into_body())
    }

    async fn exchange(
        &self,
        request: &ApiRequest,
        limit: usize,
        status_over_limit: Option<u16>,
    ) -> Result<Response<Bytes>, ApiError> {
        let exchange = self.with_timeout(async {
            let (head, body) = self.send(request).await?.into_parts();
            Ok(Response::from_parts(head, collect(body, limit, status_over_limit).await?))
        });
        self.record_outcome(exchange.await)
    }

    /// Returns the body of a long-running response, such as a watch. The timeout covers only its headers.
    pub async fn stream(&self, request: &ApiRequest) -> Result<Body, ApiError> {
        Ok(self.record_outcome(self.with_timeout(self.send(request)).await)?.into_body())
    }

    /// Passes the body to `receive` chunk by chunk. The timeout is for each chunk, so a body may take any time.
    pub(super) async fn fetch_chunks(
        &self,
        request: &ApiRequest,
        mut receive: impl AsyncFnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let exchange = async {
            let mut body = self.with_timeout(self.send(request)).await?.into_body();
            while let Some(frame) = self.with_timeout(body.frame().map(Ok)).await? {
                receive(&frame.map_err(|error| transport_error(&error))?.into_data().unwrap_or_default()).await?;
            }
            Ok(())
        };
        self.record_outcome(exchange.await)
    }

    fn with_timeout<T>(
        &self,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> impl Future<Output = Result<T, ApiError>> {
        let limit = self.request_timeout();
        // Boxed, so that an idle watch does not hold the memory of a request.
        timeout(limit, Box::pin(request)).map(move |result| {
            result.unwrap_or_else(|_| Err(ApiError::new(format!("no answer within {}", format_duration(limit)))))
        })
    }

    /// Counts how a request has ended. Asks for a reconnect if the connection or the credentials may be at fault.
    fn record_outcome<T>(&self, result: Result<T, ApiError>) -> Result<T, ApiError> {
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

    /// Sends the request and waits for the headers. Any status but 2xx and 304 becomes an error.
    async fn send(&self, request: &ApiRequest) -> Result<Response<Body>, ApiError> {
        let http_request = request.to_http().map_err(|error| transport_error(&error))?;
        let response = self.client.get().await?.send(http_request).await.map_err(|error| transport_error(&error))?;
        if response.status().is_success() || response.status() == 304 {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let code = head.status.as_u16();
        let body = collect(body, ERROR_LIMIT, None).await.unwrap_or_default();
        let error = if request.keeps_error_text {
            status_error(code, &String::from_utf8_lossy(&body))
        } else {
            from_error_body(code, &body)
        };
        Err(ApiError { retry_after: retry_after.map(Duration::from_secs), ..error })
    }
}

/// Parses a JSON body. The parser's own message is discarded, because it quotes what it read.
pub fn decode<'a, T: serde::Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|_| unexpected_response())
}

pub(super) fn unexpected_response() -> ApiError {
    ApiError::new("the answer is not what a Kubernetes API server sends")
}

/// Reads a whole body of at most `limit` bytes.
async fn collect(body: Body, limit: usize, status_over_limit: Option<u16>) -> Result<Bytes, ApiError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(ApiError { status: status_over_limit, ..transport_error(&*error) })
        }
        Err(error) => Err(transport_error(&*error)),
    }
}
