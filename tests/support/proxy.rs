//! A TCP proxy on loopback whose connections can be cut.

use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// An offer of HTTP/2 and HTTP/1.1, as it stands in the first message of a TLS handshake.
const HTTP2_OFFER: &[u8] = b"\x02h2\x08http/1.1";

pub struct Proxy {
    pub address: SocketAddr,
    /// `None` while cut.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
    http2_offers: Arc<AtomicUsize>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            clients: Arc::new(Mutex::new(Some(Vec::new()))),
            http2_offers: Arc::default(),
        };
        let (clients, http2_offers) = (Arc::clone(&proxy.clients), Arc::clone(&proxy.http2_offers));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(clients) = &mut *clients.lock().unwrap()
                    && let Ok(server) = TcpStream::connect(server)
                {
                    let http2_offers = Arc::clone(&http2_offers);
                    pipe(&client, &server, move |first_bytes| {
                        if first_bytes.windows(HTTP2_OFFER.len()).any(|bytes| bytes == HTTP2_OFFER) {
                            http2_offers.fetch_add(1, Ordering::Relaxed);
                        }
                    });
                    pipe(&server, &client, |_| ());
                    clients.push(client);
                }
            }
        });
        proxy
    }

    /// How many connections so far have offered HTTP/2. The sidecar offers it only for watches.
    pub fn http2_connections(&self) -> usize {
        self.http2_offers.load(Ordering::Relaxed)
    }

    /// Closes every connection, and each new one until [`Self::restore`].
    pub fn cut(&self) {
        for client in self.clients.lock().unwrap().take().into_iter().flatten() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn restore(&self) {
        self.clients.lock().unwrap().get_or_insert_default();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

/// Copies on a thread of its own. `inspect` sees the first bytes before they are passed on.
fn pipe(from: &TcpStream, to: &TcpStream, inspect: impl FnOnce(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut first_bytes = [0; 4096];
        let length = from.peek(&mut first_bytes).unwrap_or_default();
        inspect(&first_bytes[..length]);
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
