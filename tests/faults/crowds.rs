//! Bad clients on the sidecar's own port.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::scene::{Scene, block_on};

const CLIENTS: usize = 1000;
const CROWD_TIME: Duration = Duration::from_secs(4);
const MOST_VISITS: usize = 20;
const KUBELET_TIMEOUT: Duration = Duration::from_secs(1);
const HEAD: &str = "GET /readyz HTTP/1.1\r\nhost: probe\r\n";

#[derive(Clone, Copy, Debug)]
enum Client {
    Idle,
    Slow,
    Oversized,
    UnknownMethod,
    /// Asks for the costliest page and stays connected.
    Scraper,
}

impl Client {
    /// Stays until the sidecar hangs up, and returns what it said.
    async fn visit(self, address: SocketAddr) -> io::Result<String> {
        let mut stream = TcpStream::connect(address).await?;
        let request = match self {
            Self::Idle => String::new(),
            Self::Slow => format!("{HEAD}padding: "),
            Self::Oversized => format!("{HEAD}padding: {}\r\n\r\n", "x".repeat(16 << 10)),
            Self::UnknownMethod => "BREW /readyz HTTP/1.1\r\nconnection: close\r\n\r\n".into(),
            Self::Scraper => "GET /metrics HTTP/1.1\r\n\r\n".into(),
        };
        stream.write_all(request.as_bytes()).await?;
        let (mut reader, mut writer) = stream.split();
        let dribble = async {
            for _ in 0..100 {
                sleep(Duration::from_millis(500)).await;
                drop(writer.write_all(b"x").await);
            }
        };
        let mut answer = Vec::new();
        // Closing with bytes unread resets the connection, after the answer.
        tokio::select! { _ = reader.read_to_end(&mut answer) => (), () = dribble, if matches!(self, Self::Slow) => () }
        Ok(String::from_utf8_lossy(&answer).into())
    }

    /// Returns how many visits have ended.
    async fn crowd(self, address: SocketAddr, visits_each: usize) -> usize {
        let ended = AtomicUsize::new(0);
        let client = async || {
            for _ in 0..visits_each {
                ended.fetch_add(self.visit(address).await.is_ok().into(), Ordering::Relaxed);
            }
        };
        drop(timeout(CROWD_TIME, join_all((0..CLIENTS).map(|_| client()))).await);
        ended.into_inner()
    }
}

/// A kubelet on a busy node, which takes a moment between connecting and asking.
fn probe(address: SocketAddr, path: &str) -> io::Result<String> {
    let mut stream = std::net::TcpStream::connect(address)?;
    stream.set_read_timeout(Some(CROWD_TIME))?;
    std::thread::sleep(Duration::from_millis(25));
    stream.write_all(format!("GET {path} HTTP/1.1\r\nconnection: close\r\n\r\n").as_bytes())?;
    io::read_to_string(stream)
}

pub fn no_crowd_delays_the_probe() {
    let mut scene = Scene::start();
    let address = scene.sidecar.address();
    #[cfg(target_os = "linux")]
    rlimit::prlimit(
        scene.sidecar.process.pid().try_into().unwrap(),
        rlimit::Resource::NOFILE,
        Some((1024, 1024)),
        None,
    )
    .unwrap();
    // The other tests start now, and would have the cores.
    scene.hold(Duration::from_mins(1));
    for (client, status) in [(Client::Oversized, "HTTP/1.1 431"), (Client::UnknownMethod, "HTTP/1.1 405")] {
        let answer = block_on(client.visit(address)).unwrap();
        assert!(answer.starts_with(status), "{client:?}: {answer}");
    }

    let once = [Client::Idle, Client::Slow, Client::Oversized, Client::UnknownMethod].map(|client| (client, 1));
    let again = [Client::Idle, Client::Slow, Client::Scraper].map(|client| (client, MOST_VISITS));
    for (client, visits) in once.into_iter().chain(again) {
        let crowd = std::thread::spawn(move || block_on(client.crowd(address, visits)));
        let mut slowest = Duration::ZERO;
        for path in ["/livez", "/readyz"].into_iter().cycle().take_while(|_| !crowd.is_finished()) {
            let start = Instant::now();
            let reply = probe(address, path);
            assert!(reply.as_ref().is_ok_and(|reply| reply.ends_with("\r\n\r\nok")), "{client:?} x{visits}: {reply:?}");
            slowest = slowest.max(start.elapsed());
        }
        assert!(slowest < KUBELET_TIMEOUT, "{client:?} x{visits}: a probe took {slowest:?}");
        let ended = crowd.join().unwrap();
        assert!(ended >= CLIENTS / 2, "{client:?} x{visits}: only {ended} visits ended");
    }
    scene.assert_quiet();
    scene.sees_a_revocation();
}
