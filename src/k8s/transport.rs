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

/// Load balancers drop flows that are idle for as little as 50 s.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// One TLS record, and so also the limit on a response's head.
const BUFFER_SIZE: usize = 16 << 10;

trait Stream: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// Boxed, so that TLS and HTTP are compiled once and not for each kind of proxy.
type Dialer = BoxCloneSyncService<Uri, Box<dyn Stream>, BoxError>;

/// `rejected` is set once the server answers 401.
pub fn client(config: &Config, rejected: Arc<AtomicBool>) -> Result<Client> {
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_LIMIT)
        .http1_max_buf_size(BUFFER_SIZE)
        .build::<_, Body>(with_tls(config, dialer(config)?)?);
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

fn with_tls(config: &Config, dialer: Dialer) -> Result<Dialer> {
    match config.rustls_https_connector_with_connector(dialer) {
        Ok(connector) => Ok(boxed(connector)),
        // The parser's own message quotes the line, which may be the whole key.
        Err(kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_))) => {
            bail!("the client certificate or its key is not valid PEM")
        }
        Err(error) => Err(error.into()),
    }
}

fn dialer(config: &Config) -> Result<Dialer> {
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
    let way_there = match proxy.uri().scheme_str() {
        Some("http") => boxed(tcp),
        Some("https") => with_tls(config, boxed(tcp))?,
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy.uri().clone(), boxed(tcp));
            return Ok(boxed(
                proxy
                    .raw_auth()
                    .into_iter()
                    .fold(socks, |socks, (user, password)| socks.with_auth(user.into(), password.into())),
            ));
        }
        _ => bail!("a proxy must be http, https or socks5"),
    };
    let tunnel = Tunnel::new(proxy.uri().clone(), way_there);
    Ok(boxed(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth)))
}

fn boxed<S>(dialer: S) -> Dialer
where
    S: Service<Uri, Response: Stream + 'static, Error: Into<BoxError>, Future: Send + 'static>
        + Clone
        + Send
        + Sync
        + 'static,
{
    Dialer::new(dialer.map_response(|stream| Box::new(stream) as Box<dyn Stream>).map_err(Into::into))
}
