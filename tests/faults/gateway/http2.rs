//! Speaks HTTP/2 with hyper's server. Its frames pass through `frames`, for the faults that hyper cannot make.

use std::pin::pin;

use anyhow::{Result, anyhow, bail};
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody, combinators::BoxBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};

use super::connection::Connection;
use super::response::{self, Part};
use super::{Http2Fault, frames};

const PIPE_SIZE: usize = 64 << 10;

pub async fn serve(connection: &Connection, stream: impl AsyncRead + AsyncWrite) -> Result<()> {
    let _open = connection.shared.with(|state| state.open_http2.clone());
    let (server_end, relay_end) = tokio::io::duplex(PIPE_SIZE);
    // The relay outlasts the server, so that the server's last frames reach the client.
    let server = async {
        let _ = run_server(connection, server_end).await;
        std::future::pending().await
    };
    tokio::select! {
        result = frames::relay(connection, stream, relay_end) => result,
        result = server => result,
    }
}

async fn run_server(connection: &Connection, pipe: DuplexStream) -> Result<()> {
    let mut faults = connection.shared.http2_faults.subscribe();
    let mut builder = Builder::new(TokioExecutor::new());
    builder.max_concurrent_streams(connection.shared.with(|state| state.stream_limit));
    let service = service_fn(|request| respond(connection.clone(), request));
    let mut server = pin!(builder.serve_connection(TokioIo::new(pipe), service));
    loop {
        tokio::select! {
            result = &mut server => return Ok(result?),
            _ = faults.changed() => {
                if matches!(*faults.borrow(), Http2Fault::GoAway) {
                    server.as_mut().graceful_shutdown();
                }
            }
        }
    }
}

/// An error, here or in the body, resets the stream.
async fn respond(
    connection: Connection,
    request: http::Request<Incoming>,
) -> Result<http::Response<BoxBody<Bytes, anyhow::Error>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let mut parts = response::start(&connection, http::Request::from_parts(head, body.into()));
    let Some(Part::Head(head)) = parts.recv().await else { bail!("the response has no head") };
    let mut response = http::Response::builder().status(head.status);
    for (name, value) in head.headers {
        response = response.header(name, value);
    }
    let frames = stream::poll_fn(move |context| {
        parts.poll_recv(context).map(|part| match part {
            Some(Part::Data(data)) => Some(Ok(Frame::data(data))),
            Some(Part::End) => None,
            _ => Some(Err(anyhow!("the response is broken off"))),
        })
    });
    Ok(response.body(StreamBody::new(frames).boxed())?)
}
