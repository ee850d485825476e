//! The port: bare HTTP/1.1 with bounds on everything that a client controls.

mod descriptors;

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{Domain, Socket, Type};
use tokio::{
    net::TcpStream,
    task::JoinHandle,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::endpoints::HttpState;
use crate::k8s::error::is_out_of_descriptors;

/// Past this, the oldest connection makes room, so that idle clients cannot keep the kubelet out.
const MOST_CONNECTIONS: usize = 256;
/// A connection is kept at least this long, or clients that keep reconnecting would push the kubelet out before its
/// request has arrived.
const SHORTEST_CONNECTION: Duration = Duration::from_millis(50);
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
/// hyper's minimum, and so the limit on a request's head.
const BUFFER_SIZE: usize = 8192;
/// The kernel would keep up to 4 MiB for each client that does not read, and count it towards the container's memory.
const SEND_BUFFER_SIZE: usize = 32 << 10;
const BACKLOG: i32 = 4096;

/// With no address, every address: IPv6 and IPv4 where the kernel has both.
///
/// Also raises the limit on open files, and sets some aside for the port.
pub fn listen(address: Option<SocketAddr>, port: u16) -> Result<TcpListener> {
    descriptors::raise_limit().context("cannot raise the limit on open files")?;
    let open = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        io::Result::Ok((socket, address))
    };
    let bind = || {
        let every =
            || open((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|_| open((Ipv4Addr::UNSPECIFIED, port).into()));
        let (socket, address) = address.map_or_else(every, open)?;
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.set_send_buffer_size(SEND_BUFFER_SIZE)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        io::Result::Ok(socket.into())
    };
    bind().with_context(|| format!("cannot listen on {}", address.map_or(format!("port {port}"), |at| at.to_string())))
}

pub async fn serve(listener: tokio::net::TcpListener, http: Arc<HttpState>) {
    let mut connections = VecDeque::<(Instant, JoinHandle<()>)>::new();
    loop {
        let accepted = accept(&listener).await;
        connections.retain(|(_, connection)| !connection.is_finished());
        // Accepting fails when the reserved descriptors run out as well, and then too the oldest must go.
        if (accepted.is_err() || connections.len() >= MOST_CONNECTIONS)
            && let Some((since, oldest)) = connections.pop_front()
        {
            sleep_until(since + SHORTEST_CONNECTION).await;
            oldest.abort();
        }
        match accepted {
            Ok((stream, _)) => {
                connections.push_back((Instant::now(), tokio::spawn(serve_connection(stream, http.clone()))));
            }
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

async fn accept(listener: &tokio::net::TcpListener) -> io::Result<(TcpStream, SocketAddr)> {
    poll_fn(|context| match listener.poll_accept(context) {
        Poll::Ready(Err(error)) if is_out_of_descriptors(&error) => {
            descriptors::with_reserve(|| listener.poll_accept(context))?
        }
        accepted => accepted,
    })
    .await
}

async fn serve_connection(stream: TcpStream, http: Arc<HttpState>) {
    // A client that sends nothing is given no buffers.
    if timeout(HEADER_DEADLINE, stream.readable()).await.is_err() {
        return;
    }
    // A failure here only makes the answer slower.
    let _ = stream.set_nodelay(true);
    let http = &http;
    let service = service_fn(|request: http::Request<_>| async move {
        Ok::<_, Infallible>(http.answer(request.method(), request.uri()).await)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(BUFFER_SIZE).half_close(true);
    // An error means that the client went away or sent nonsense, and neither is worth a log line.
    let _ = Box::pin(builder.serve_connection(TokioIo::new(stream), service)).await;
}
