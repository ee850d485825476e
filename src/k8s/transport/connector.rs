//! Opens connections to the API server: TCP, a proxy if there is one, and TLS.
//!
//! kube's own connector leaves Nagle's algorithm on, which holds the first request of each connection for 40 ms, and
//! it never offers HTTP/2.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::{DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, ResolveServerName};
use hyper_util::client::{
    legacy::connect::{
        Connected, Connection, HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    proxy::matcher::Matcher,
};
use kube::{
    Config,
    client::{ConfigExt, RustlsTlsError},
};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

/// How long a connection may be idle. Load balancers drop flows that are idle for as little as 50 s.
pub const IDLE_LIMIT: Duration = Duration::from_secs(30);

pub trait Stream: Connection + Read + Write + Send + Unpin {}

impl<T: Connection + Read + Write + Send + Unpin> Stream for T {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        (**self).connected()
    }
}

/// Opens connections. It is boxed, so that TLS and HTTP are compiled once and not for each kind of proxy.
pub type Connector = BoxCloneSyncService<Uri, Box<dyn Stream>, BoxError>;

/// Two ways to the same server.
pub struct Connectors {
    pub http1: Connector,
    /// Offers HTTP/2 in the TLS handshake. The server may still choose HTTP/1.1.
    pub http2: Connector,
}

impl Connectors {
    pub fn new(config: &Config) -> Result<Self> {
        let mut tls = tls_config(config)?;
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match &config.tls_server_name {
            Some(name) => {
                Arc::new(FixedServerNameResolver::new(name.clone().try_into().context("unusable tls-server-name")?))
            }
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let with_tls = |tcp, tls: &rustls::ClientConfig| {
            boxed(HttpsConnector::<Connector>::new(tcp, tls.clone(), false, server_name.clone()))
        };
        let tcp = tcp_connector(config, |tcp| with_tls(tcp, &tls))?;
        let http1 = with_tls(tcp.clone(), &tls);
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self { http1, http2: with_tls(tcp, &tls) })
    }
}

fn tls_config(config: &Config) -> Result<rustls::ClientConfig> {
    match config.rustls_client_config() {
        // The parser's own message quotes the line, which may be the whole key.
        Err(kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_))) => {
            bail!("the client certificate or its key is not valid PEM")
        }
        other => Ok(other?),
    }
}

/// Connects to the server directly, or through the configured proxy. `with_tls` is for an HTTPS proxy.
fn tcp_connector(config: &Config, with_tls: impl FnOnce(Connector) -> Connector) -> Result<Connector> {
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
        Some("https") => with_tls(boxed(tcp)),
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
