//! kube's client on a connector of our own.
//!
//! The stock one leaves Nagle's algorithm on, which holds the first request of each connection for 40 ms, and lets
//! each connection keep a read buffer as large as the largest page that it has listed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use http::{Response, StatusCode, Uri};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
};
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{
                Connected, Connection, HttpConnector,
                proxy::{SocksV5, Tunnel},
            },
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, RustlsTlsError},
};
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

/// How long a connection may be idle. Load balancers drop flows that are idle for as little as 50 s.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// The size of a connection's read buffer: one TLS record. It also limits a response's headers.
const BUFFER_SIZE: usize = 16 << 10;

trait Stream: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// Opens connections. It is boxed, so that TLS and HTTP are compiled once and not for each kind of proxy.
type Connector = BoxCloneSyncService<Uri, Box<dyn Stream>, BoxError>;

/// Builds a client. It sets `rejected` once the server answers 401.
pub fn client(config: &Config, rejected: Arc<AtomicBool>) -> Result<Client> {
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIMIT)
        .http1_max_buf_size(BUFFER_SIZE)
        .build::<_, Body>(with_tls(config, tcp_connector(config)?)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .map_response(move |response: Response<Incoming>| {
            rejected.fetch_or(response.status() == StatusCode::UNAUTHORIZED, Ordering::Relaxed);
            response
        })
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

fn with_tls(config: &Config, connector: Connector) -> Result<Connector> {
    match config.rustls_https_connector_with_connector(connector) {
        Ok(connector) => Ok(boxed(connector)),
        // The parser's own message quotes the line, which may be the whole key.
        Err(kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_))) => {
            bail!("the client certificate or its key is not valid PEM")
        }
        Err(error) => Err(error.into()),
    }
}

/// Connects to the server directly, or through the configured proxy.
fn tcp_connector(config: &Config) -> Result<Connector> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(IDLE_LIMIT));
    let Some(url) = &config.proxy_url else { return Ok(boxed(tcp)) };

    let proxy = Matcher::builder()
        .all(url.to_string())
        .build_lossy()
        .intercept(&config.cluster_url)
        .context("unusable proxy URL")?;
    let to_proxy = match proxy.uri().scheme_str() {
        Some("http") => boxed(tcp),
        Some("https") => with_tls(config, boxed(tcp))?,
        Some("socks5" | "socks5h") => {
            let mut socks = SocksV5::new(proxy.uri().clone(), boxed(tcp));
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.into(), password.into());
            }
            return Ok(boxed(socks));
        }
        _ => bail!("a proxy must be http, https or socks5"),
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(boxed(tunnel))
}

fn boxed<S>(connector: S) -> Connector
where
    S: Service<Uri, Response: Stream + 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Connector::new(connector.map_response(|stream| Box::new(stream) as Box<dyn Stream>).map_err(Into::into))
}
