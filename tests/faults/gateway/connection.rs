//! Accepts connections, ends their TLS, and cuts them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{Alpn, Cut, Shared, http1, http2};

/// One client's connection.
#[derive(Clone)]
pub struct Connection {
    pub number: usize,
    pub shared: Arc<Shared>,
    pub upstream: kube::Client,
    traffic: watch::Sender<()>,
}

pub async fn accept(listener: std::net::TcpListener, upstream: kube::Config, shared: Arc<Shared>) {
    let listener = TcpListener::from_std(listener).unwrap();
    let upstream = kube::Client::try_from(upstream).unwrap();
    for number in 1.. {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        shared.with(|state| state.connections = number);
        if !shared.with(|state| state.down) {
            let traffic = watch::Sender::new(());
            let connection = Connection { number, shared: shared.clone(), upstream: upstream.clone(), traffic };
            tokio::spawn(connection.run(socket, shared.cuts.subscribe()));
        }
    }
}

impl Connection {
    /// Starts the time to the idle limit again.
    pub fn note_traffic(&self) {
        self.traffic.send_replace(());
    }

    async fn run(self, mut socket: TcpStream, mut cuts: watch::Receiver<Cut>) {
        let cut = tokio::select! {
            _ = self.serve(&mut socket) => return,
            _ = cuts.changed() => *cuts.borrow(),
            cut = self.until_idle() => cut,
        };
        match cut {
            Cut::Reset => {
                let _ = socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO));
            }
            Cut::Silent => {
                let _ = tokio::io::copy(&mut socket, &mut tokio::io::sink()).await;
            }
        }
    }

    async fn serve(&self, socket: &mut TcpStream) -> Result<()> {
        let (mut tls, alpn) = self.shared.with(|state| (state.tls.clone(), state.alpn));
        tls.alpn_protocols = match alpn {
            Alpn::Http2AndHttp1 => vec!["h2".into(), "http/1.1".into()],
            Alpn::Http1 => vec!["http/1.1".into()],
            Alpn::Absent => Vec::new(),
        };
        let stream = TlsAcceptor::from(Arc::new(tls)).accept(socket).await?;
        if stream.get_ref().1.alpn_protocol() == Some(b"h2") {
            http2::serve(self, stream).await
        } else {
            http1::serve(self, stream).await
        }
    }

    async fn until_idle(&self) -> Cut {
        let Some((limit, cut)) = self.shared.with(|state| state.idle_limit) else {
            return std::future::pending().await;
        };
        let mut traffic = self.traffic.subscribe();
        while timeout(limit, traffic.changed()).await.is_ok() {}
        self.shared.with(|state| state.idle_cuts += 1);
        cut
    }
}
