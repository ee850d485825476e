//! Calls a job's own REST API through its Service. A tenant runs that server, so every call has tight limits.

use std::{cell::Cell, io::ErrorKind, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout};

use crate::{
    http_client,
    k8s::api::{Api, ApiRequest},
    spec::names::Namespace,
};

const DEADLINE: Duration = Duration::from_secs(5);
const RESPONSE_LIMIT: usize = 256 << 10;

/// How the Service is reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// By its name in the cluster's DNS, as the operator does.
    Direct,
    /// Through the API server's proxy.
    Proxy,
}

pub struct RuntimeClient {
    route: Route,
    /// The least time between two calls.
    pause: Duration,
    next_call: Cell<Instant>,
}

/// A Service in a tenant's namespace. The name is a valid DNS label.
pub struct Service {
    pub namespace: Namespace,
    pub name: String,
    pub port: u16,
}

pub enum CallError {
    /// No connection from this pod, or no answer.
    Unreachable,
    NotFound,
    /// Anything else, in our own words.
    Unreadable(String),
}

impl RuntimeClient {
    pub fn new(route: Route, pause: Duration) -> Self {
        Self { route, pause, next_call: Cell::new(Instant::now()) }
    }

    /// Gets `path`, which begins with a slash. It follows no redirect.
    pub async fn get(&self, api: &Api, service: &Service, path: &str) -> Result<Bytes, CallError> {
        let turn = self.next_call.get().max(Instant::now());
        self.next_call.set(turn + self.pause);
        sleep_until(turn).await;
        match self.route {
            Route::Direct => timeout(DEADLINE, direct(service, path)).await.unwrap_or(Err(CallError::Unreachable)),
            Route::Proxy => {
                let no_answer = || Err(CallError::Unreadable("no answer through the API server's proxy".into()));
                timeout(DEADLINE, proxied(api, service, path)).await.unwrap_or_else(|_| no_answer())
            }
        }
    }
}

async fn direct(Service { namespace, name, port }: &Service, path: &str) -> Result<Bytes, CallError> {
    let url = format!("http://{name}.{namespace}:{port}{path}").parse().map_err(|_| CallError::Unreachable)?;
    match http_client::get(&url, RESPONSE_LIMIT).await {
        Ok(response) if response.status().is_success() => Ok(response.into_body()),
        Ok(response) => Err(of_status(response.status().as_u16())),
        Err(error) if error.kind() == ErrorKind::Other => {
            Err(CallError::Unreadable("its answer is not plain HTTP, as with TLS, or is over 256 KiB".into()))
        }
        Err(_) => Err(CallError::Unreachable),
    }
}

async fn proxied(api: &Api, Service { namespace, name, port }: &Service, path: &str) -> Result<Bytes, CallError> {
    let request = ApiRequest::get(format!("/api/v1/namespaces/{namespace}/services/{name}:{port}/proxy{path}"));
    api.fetch_at_most(&request, RESPONSE_LIMIT).await.map_err(|error| match error.status {
        Some(403) => CallError::Unreadable("that takes `get` on services/proxy".into()),
        Some(500..) | None => CallError::Unreadable("the API server's proxy gets no usable answer".into()),
        Some(status) => of_status(status),
    })
}

fn of_status(status: u16) -> CallError {
    match status {
        404 => CallError::NotFound,
        300..400 => CallError::Unreadable("it redirects, as with TLS".into()),
        _ => CallError::Unreadable(format!("it answers HTTP {status}")),
    }
}
