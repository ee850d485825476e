//! kube's client on connections of our own: HTTP/2 for watches, and a pool of HTTP/1.1 for all other requests.
//!
//! The two are kept apart so that no review waits behind watches.

mod connector;
mod http2;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, ServiceBuilder};

use self::{
    connector::{Connector, Connectors, IDLE_LIMIT},
    http2::{Http2Client, Http2Pool, StreamPermit},
};

/// The size of an HTTP/1.1 connection's read buffer: one TLS record. Without a limit, it would stay as large as the
/// largest page that the connection has listed. It also limits a response's headers.
const BUFFER_SIZE: usize = 16 << 10;

/// An extension that marks a request as a watch.
#[derive(Clone)]
pub struct IsWatch;

/// The connections that a client keeps. Clients that are built from clones share those for watches.
#[derive(Clone)]
pub struct Pool {
    watches: Http2Pool,
    /// How many HTTP/1.1 connections are kept for later requests. A slow server can have many more open for a moment.
    pub max_idle: usize,
}

impl Pool {
    pub fn new(max_idle: usize) -> Self {
        Self { watches: Http2Pool::default(), max_idle }
    }
}

/// Builds a client. It sets `rejected` once the server answers 401.
pub fn client(config: &Config, pool: Pool, rejected: Arc<AtomicBool>) -> Result<Client> {
    let connectors = Connectors::new(config)?;
    let http1 = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIMIT)
        .pool_max_idle_per_host(pool.max_idle)
        .http1_max_buf_size(BUFFER_SIZE)
        .build(connectors.http1);
    let transport = Arc::new(Transport { http1, http2: Http2Client::new(connectors.http2, pool.watches) });
    let send = move |request| {
        let (transport, rejected) = (transport.clone(), rejected.clone());
        Box::pin(async move {
            let (response, permit) = transport.send(request).await?;
            rejected.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
            // The closure owns the permit, so the stream counts as open until the body is dropped.
            let keep_permit = move |frame| {
                let _ = &permit;
                frame
            };
            Ok::<_, BoxError>(response.map(|body| body.map_frame(keep_permit)))
        })
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(send);
    Ok(Client::new(service, &config.default_namespace))
}

struct Transport {
    http1: legacy::Client<Connector, Body>,
    http2: Http2Client,
}

impl Transport {
    /// Where the server or a proxy speaks only HTTP/1.1, each watch takes a connection of its own.
    async fn send(&self, request: Request<Body>) -> Result<(Response<Incoming>, Option<StreamPermit>), BoxError> {
        let (head, body) = request.into_parts();
        if head.extensions.get::<IsWatch>().is_some()
            && let Some((response, permit)) = self.http2.send(&head).await?
        {
            return Ok((response, Some(permit)));
        }
        Ok((self.http1.request(Request::from_parts(head, body)).await?, None))
    }
}
