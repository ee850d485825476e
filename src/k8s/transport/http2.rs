//! Spreads watches over HTTP/2 connections, with as many on each as the server allows.
//!
//! hyper's pool keeps one HTTP/2 connection for a server, and queues the requests that exceed its stream limit. A watch
//! holds its stream for up to an hour, so those would not get their turn.

use std::{
    future::poll_fn,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, Uri, request::Parts};
use http_body_util::Empty;
use hyper::{body::Incoming, client::conn::http2};
use hyper_util::{
    client::legacy::connect::Connection as _,
    rt::{TokioExecutor, TokioTimer},
};
use tokio::time::sleep;
use tower::{BoxError, ServiceExt};

use super::connector::{Connector, Stream};

/// A connection that has been silent for this long is pinged. That also keeps load balancers from dropping it.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// A connection that does not answer a ping in this time is closed, which ends its watches.
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// How much the server may send ahead on a connection.
const CONNECTION_WINDOW: u32 = 256 << 10;
/// The same for one stream, which must not hold up the others. hyper also closes a connection on which too many small
/// frames wait, by a limit that follows from its window. A stream full of the shortest events stays within that.
const STREAM_WINDOW: u32 = CONNECTION_WINDOW / 8;
/// How often a new connection is checked for the server's settings. hyper gives no notice when they arrive.
const SETTINGS_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// The open connections to one server. The lock is held while one is opened, so that a burst of watches shares it.
#[derive(Clone, Default)]
pub struct Http2Pool(Arc<tokio::sync::Mutex<Vec<Connection>>>);

/// Counts as one stream of its connection until it is dropped.
pub type StreamPermit = Arc<()>;

pub struct Http2Client {
    connector: Connector,
    pool: Http2Pool,
    server_chose_http1: AtomicBool,
}

impl Http2Client {
    pub fn new(connector: Connector, pool: Http2Pool) -> Self {
        Self { connector, pool, server_chose_http1: AtomicBool::new(false) }
    }

    /// Sends a request that has no body, and is safe to repeat. `None` means that the server does not speak HTTP/2.
    pub async fn send(&self, head: &Parts) -> Result<Option<(Response<Incoming>, StreamPermit)>, BoxError> {
        let mut is_first_attempt = true;
        while let Some(mut stream) = self.free_stream(&head.uri).await? {
            let if_abandoned = RetireOnDrop(Some(stream.is_retired));
            let result = stream.sender.send_request(Request::from_parts(head.clone(), Empty::new())).await;
            if_abandoned.disarm();
            match result {
                Ok(response) => return Ok(Some((response, stream.permit))),
                // A GOAWAY shows only when the connection is next used. It fails a request that was on its way, and
                // cancels any later one. The connection then counts as closed, so this loop ends.
                Err(error) if !stream.is_on_new_connection && (is_first_attempt || error.is_canceled()) => {}
                Err(error) => return Err(error.into()),
            }
            is_first_attempt = false;
        }
        Ok(None)
    }

    /// Takes a stream on the first connection that has room, or else on a new one.
    async fn free_stream(&self, server: &Uri) -> Result<Option<FreeStream>, BoxError> {
        let mut connections = self.pool.0.lock().await;
        connections.retain(Connection::takes_requests);
        if let Some(connection) = connections.iter().find(|connection| connection.has_room()) {
            return Ok(Some(connection.take_stream(false)));
        }
        if self.server_chose_http1.load(Ordering::Relaxed) {
            return Ok(None);
        }
        let socket = self.connector.clone().oneshot(server.clone()).await?;
        if !socket.connected().is_negotiated_h2() {
            self.server_chose_http1.store(true, Ordering::Relaxed);
            return Ok(None);
        }
        // Boxed, so that a request on an open connection does not hold the memory of a handshake.
        let connection = Box::pin(Connection::handshake(socket)).await?;
        let stream = connection.take_stream(true);
        connections.push(connection);
        Ok(Some(stream))
    }
}

struct FreeStream {
    sender: http2::SendRequest<Empty<Bytes>>,
    permit: StreamPermit,
    is_retired: Arc<AtomicBool>,
    is_on_new_connection: bool,
}

/// Retires the connection of a request that its caller gives up on. A server that hangs can still answer pings, and
/// another connection may reach another server.
struct RetireOnDrop(Option<Arc<AtomicBool>>);

impl RetireOnDrop {
    fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for RetireOnDrop {
    fn drop(&mut self) {
        if let Some(is_retired) = &self.0 {
            is_retired.store(true, Ordering::Relaxed);
        }
    }
}

type Driver = http2::Connection<Box<dyn Stream>, Empty<Bytes>, TokioExecutor>;

struct Connection {
    sender: http2::SendRequest<Empty<Bytes>>,
    /// Shared with the task that polls it, because it alone knows the server's stream limit.
    driver: Arc<Mutex<Driver>>,
    /// Each open stream holds a clone.
    permits: StreamPermit,
    /// It gets no more requests. Its open streams go on, and it closes with the last of them.
    is_retired: Arc<AtomicBool>,
}

impl Connection {
    /// Starts HTTP/2 on a socket, and waits until the server has said how many streams it allows.
    async fn handshake(socket: Box<dyn Stream>) -> Result<Self, BoxError> {
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_max_send_streams(0)
            .handshake(socket)
            .await?;
        let driver = Arc::new(Mutex::new(driver));
        let polled = driver.clone();
        tokio::spawn(poll_fn(move |context| polled.lock().unwrap_or_else(PoisonError::into_inner).poll_unpin(context)));

        let connection = Self { sender, driver, permits: StreamPermit::default(), is_retired: Arc::default() };
        while !connection.has_room() && !connection.sender.is_closed() {
            sleep(SETTINGS_POLL_INTERVAL).await;
        }
        Ok(connection)
    }

    fn takes_requests(&self) -> bool {
        !self.sender.is_closed() && !self.is_retired.load(Ordering::Relaxed)
    }

    fn has_room(&self) -> bool {
        let open_streams = Arc::strong_count(&self.permits) - 1;
        open_streams < self.driver.lock().unwrap_or_else(PoisonError::into_inner).current_max_send_streams()
    }

    fn take_stream(&self, is_on_new_connection: bool) -> FreeStream {
        FreeStream {
            sender: self.sender.clone(),
            permit: self.permits.clone(),
            is_retired: self.is_retired.clone(),
            is_on_new_connection,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_connection_is_noticed_within_45_s() {
        assert!(PING_INTERVAL + PING_TIMEOUT < Duration::from_secs(45));
    }
}
