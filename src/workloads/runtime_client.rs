//! Calls a job's own REST API through its Service. A tenant runs that server, so every call has tight limits.

use std::{cell::Cell, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::{
    http_client,
    k8s::api::{Api, ApiRequest, TOO_LARGE},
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

#[derive(Debug, PartialEq, Eq)]
pub enum CallError {
    /// No connection from this pod.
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
        self.wait_for_turn().await;
        match self.route {
            Route::Direct => {
                // `.svc` keeps the name of a Service that is missing from being looked up as a public domain.
                let Service { namespace, name, port } = service;
                direct(&format!("{name}.{namespace}.svc:{port}"), path, Instant::now() + DEADLINE).await
            }
            Route::Proxy => {
                let no_answer = || Err(CallError::Unreadable("no answer through the API server's proxy".into()));
                timeout(DEADLINE, proxied(api, service, path)).await.unwrap_or_else(|_| no_answer())
            }
        }
    }

    async fn wait_for_turn(&self) {
        let turn = self.next_call.get().max(Instant::now());
        self.next_call.set(turn + self.pause);
        sleep_until(turn).await;
    }
}

async fn direct(address: &str, path: &str, deadline: Instant) -> Result<Bytes, CallError> {
    let url = format!("http://{address}{path}").parse().map_err(|_| CallError::Unreachable)?;
    let Ok(Ok(stream)) = timeout_at(deadline, http_client::connect(&url)).await else {
        return Err(CallError::Unreachable);
    };
    // The network lets us through, so nothing from here on is `Unreachable`.
    match timeout_at(deadline, http_client::get_on(stream, &url, RESPONSE_LIMIT)).await {
        Ok(Ok(response)) if response.status().is_success() => Ok(response.into_body()),
        Ok(Ok(response)) => Err(of_status(response.status().as_u16())),
        Ok(Err(_)) => {
            Err(CallError::Unreadable("its answer is not plain HTTP, as with TLS, or is over 256 KiB".into()))
        }
        Err(_) => Err(CallError::Unreadable("it takes the connection, but does not answer in time".into())),
    }
}

async fn proxied(api: &Api, Service { namespace, name, port }: &Service, path: &str) -> Result<Bytes, CallError> {
    let request = ApiRequest::get(format!("/api/v1/namespaces/{namespace}/services/{name}:{port}/proxy{path}"));
    api.fetch_at_most(&request, RESPONSE_LIMIT).await.map_err(|error| match error.status {
        Some(403) => CallError::Unreadable("that takes `get` on services/proxy".into()),
        // The API server's own 404 names what is missing, and Flink's does not.
        Some(404) if error.message.contains(name) => CallError::Unreadable(format!("there is no Service {name}")),
        Some(TOO_LARGE) => CallError::Unreadable("its answer is over 256 KiB".into()),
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

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures_util::future::join_all;
    use test_support::{
        Port,
        job_manager::{Behaviour, MockJobManager},
    };

    use super::*;

    fn on_loopback(port: u16) -> String {
        format!("127.0.0.1:{port}")
    }

    #[tokio::test]
    async fn only_a_failure_to_connect_is_unreachable() {
        let unreadable = |why: &str| Err(CallError::Unreadable(why.into()));
        let not_http = "its answer is not plain HTTP, as with TLS, or is over 256 KiB";
        for (behaviour, path, expected) in [
            (Behaviour::Healthy, "/config", Ok(Bytes::from("{}"))),
            (Behaviour::Healthy, "/other", Err(CallError::NotFound)),
            (Behaviour::Redirects, "/config", unreadable("it redirects, as with TLS")),
            (Behaviour::Oversized, "/config", unreadable(not_http)),
            (Behaviour::Tls, "/config", unreadable(not_http)),
            (Behaviour::Hangs, "/config", unreadable("it takes the connection, but does not answer in time")),
        ] {
            let mock = MockJobManager::start(Ipv4Addr::LOCALHOST, behaviour);
            let patience = Duration::from_secs(if behaviour == Behaviour::Hangs { 1 } else { 60 });
            assert_eq!(direct(&on_loopback(mock.port), path, Instant::now() + patience).await, expected);
            assert!(mock.requests().iter().all(|asked| asked == path), "{behaviour:?}: {:?}", mock.requests());
        }
        let closed = Port::reserve();
        let refused = direct(&on_loopback(closed.address.port()), "/", Instant::now() + DEADLINE).await;
        assert_eq!(refused, Err(CallError::Unreachable));
    }

    #[tokio::test(start_paused = true)]
    async fn calls_are_a_pause_apart_and_idle_time_is_not_saved_up() {
        let client = RuntimeClient::new(Route::Direct, Duration::from_millis(500));
        tokio::time::sleep(Duration::from_mins(1)).await;
        let start = Instant::now();
        let call = async |_| {
            client.wait_for_turn().await;
            start.elapsed().as_millis()
        };
        assert_eq!(join_all((0..4).map(call)).await, [0, 500, 1000, 1500]);
    }
}
