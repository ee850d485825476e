//! Clients that misuse the sidecar's port, and a kubelet's probe to send while they do.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

const CLIENTS: usize = 1000;
/// More would use up the machine's ephemeral ports.
const MAX_CONNECTIONS_PER_CLIENT: usize = 20;
const MIN_PROBES: usize = 10;
/// Only bounds how long a failing run takes.
const WAIT_LIMIT: Duration = Duration::from_mins(3);
const HEAD: &str = "GET /readyz HTTP/1.1\r\nhost: probe\r\n";

#[derive(Clone, Copy, Debug)]
pub enum Client {
    Idle,
    Slow,
    Oversized,
    UnknownMethod,
    /// Asks for the costliest page and stays connected.
    Scraper,
}

impl Client {
    pub const ALL: [Self; 5] = [Self::Idle, Self::Slow, Self::Oversized, Self::UnknownMethod, Self::Scraper];

    /// Sends its request, and returns all that the sidecar answered before it closed the connection.
    pub async fn connect(self, address: SocketAddr) -> String {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let request = match self {
            Self::Idle => String::new(),
            Self::Slow => format!("{HEAD}padding: "),
            Self::Oversized => format!("{HEAD}padding: {}\r\n\r\n", "x".repeat(16 << 10)),
            Self::UnknownMethod => "BREW /readyz HTTP/1.1\r\nconnection: close\r\n\r\n".into(),
            Self::Scraper => "GET /metrics HTTP/1.1\r\n\r\n".into(),
        };
        // The sidecar may have hung up already.
        let _ = stream.write_all(request.as_bytes()).await;
        let (mut reader, mut writer) = stream.split();
        let send_slowly = async {
            while writer.write_all(b"x").await.is_ok() {
                sleep(Duration::from_millis(500)).await;
            }
        };
        let mut answer = Vec::new();
        // Closing with bytes unread resets the connection, after the answer.
        tokio::select! { _ = reader.read_to_end(&mut answer) => (), () = send_slowly, if matches!(self, Self::Slow) => () }
        String::from_utf8_lossy(&answer).into()
    }

    /// Calls `probe` again and again while 1,000 of these clients keep reconnecting. Returns once the sidecar has
    /// hung up on every one of them.
    pub fn flood(self, address: SocketAddr, mut probe: impl FnMut(&str)) {
        let connections = AtomicUsize::new(0);
        let enough_probes = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let clients = scope.spawn(|| self.keep_connecting(address, &connections, &enough_probes));
            let paths = ["/livez", "/readyz"].into_iter().cycle().take_while(|_| !clients.is_finished());
            for (count, path) in (1..).zip(paths) {
                probe(path);
                let enough = count >= MIN_PROBES && connections.load(Ordering::Relaxed) >= CLIENTS;
                enough_probes.store(enough, Ordering::Relaxed);
            }
        });
    }

    #[tokio::main(flavor = "current_thread")]
    async fn keep_connecting(self, address: SocketAddr, connections: &AtomicUsize, stop: &AtomicBool) {
        let client = async || {
            for _ in (0..MAX_CONNECTIONS_PER_CLIENT).take_while(|_| !stop.load(Ordering::Relaxed)) {
                self.connect(address).await;
                connections.fetch_add(1, Ordering::Relaxed);
            }
        };
        let ended = timeout(WAIT_LIMIT, join_all((0..CLIENTS).map(|_| client()))).await;
        assert!(ended.is_ok(), "the sidecar does not hang up on {self:?} clients");
    }
}

/// A kubelet on a busy node, which takes a moment between connecting and asking. It asserts that an answer is `ok`,
/// and returns false if the sidecar hung up without one.
pub fn probe_is_answered(address: SocketAddr, path: &str) -> bool {
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(WAIT_LIMIT)).unwrap();
    std::thread::sleep(Duration::from_millis(25));
    let asked = stream.write_all(format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n").as_bytes());
    let answer = asked.and_then(|()| io::read_to_string(stream)).unwrap_or_default();
    assert!(answer.is_empty() || answer.ends_with("\r\n\r\nok"), "{path}: {answer}");
    !answer.is_empty()
}
