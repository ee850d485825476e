//! Asks the test's rule what to do with a request, and produces that response for either version of HTTP.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use http::Version;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Request;
use super::connection::Connection;
use crate::reply::{Head, Reply};

/// Where even an endless event stops.
pub const ENDLESS_MIB: usize = 64;
const PASSED_HEADERS: [&str; 3] = ["content-type", "etag", "retry-after"];

/// A response is a head, data and an end. One that stops before its end is broken off.
pub enum Part {
    Head(Head),
    Data(Bytes),
    End,
    /// In place of all the others.
    Raw(Vec<u8>),
}

/// Returns the parts of the response. Work on it stops when the receiver is dropped.
pub fn start(connection: &Connection, message: http::Request<Body>) -> mpsc::Receiver<Part> {
    let request = Request {
        at: Instant::now(),
        uri: message.uri().path_and_query().unwrap().to_string(),
        connection: connection.number,
        is_http2: message.version() == Version::HTTP_2,
    };
    let reply = connection.shared.with(|state| {
        state.requests.push(request.clone());
        (state.rule)(&request)
    });
    let mut ends = connection.shared.watch_ends.subscribe();
    let (parts, receiver) = mpsc::channel(1);
    let response = Response { connection: connection.clone(), request, parts };
    tokio::spawn(async move {
        let request = &response.request;
        let is_told_to_end = async {
            while ends.changed().await.is_ok() {
                if request.is_watch() && request.uri.contains(ends.borrow().as_str()) {
                    break;
                }
            }
        };
        let result = tokio::select! {
            result = response.produce(message, reply) => result,
            () = is_told_to_end => Ok(()),
            () = response.parts.closed() => return,
        };
        if result.is_ok() {
            let _ = response.send(Part::End).await;
        }
    });
    receiver
}

struct Response {
    connection: Connection,
    request: Request,
    parts: mpsc::Sender<Part>,
}

impl Response {
    /// Sends all parts but the end. An error breaks the response off.
    async fn produce(&self, message: http::Request<Body>, reply: Reply) -> Result<()> {
        match reply {
            Reply::Forward => self.forward(message, false).await,
            Reply::Half => self.forward(message, true).await,
            Reply::Delay(delay) => {
                sleep(delay).await;
                self.forward(message, false).await
            }
            Reply::EndAfter(life) => {
                let body = self.forward_head(message).await?;
                tokio::time::timeout(life, self.forward_body(body, false)).await.unwrap_or(Ok(()))
            }
            Reply::Script(head, pieces) => {
                self.send(Part::Head(head)).await?;
                for (pause, bytes) in pieces {
                    sleep(pause).await;
                    self.send(Part::Data(bytes.into())).await?;
                }
                Ok(())
            }
            Reply::Raw(bytes) => self.send(Part::Raw(bytes)).await,
            Reply::Endless => self.send_endless_event().await,
            Reply::Flood => self.send_bookmarks().await,
        }
    }

    async fn forward(&self, message: http::Request<Body>, only_half: bool) -> Result<()> {
        self.forward_body(self.forward_head(message).await?, only_half).await
    }

    async fn forward_head(&self, mut message: http::Request<Body>) -> Result<Body> {
        *message.version_mut() = Version::HTTP_11;
        *message.uri_mut() = self.request.uri.parse()?;
        let (head, body) = self.connection.upstream.send(message).await?.into_parts();
        let header = |name| Some((name, head.headers.get(name)?.to_str().ok()?.to_owned()));
        let headers = PASSED_HEADERS.into_iter().filter_map(header).collect();
        self.send(Part::Head(Head { status: head.status.as_u16(), headers })).await?;
        Ok(body)
    }

    async fn forward_body(&self, mut body: Body, only_half: bool) -> Result<()> {
        let _flowing = self.request.is_watch().then(|| self.connection.shared.with(|state| state.flowing.clone()));
        while let Some(frame) = body.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            if only_half {
                self.send(Part::Data(data.slice(..data.len() / 2))).await?;
                bail!("half a response");
            }
            self.send(Part::Data(data)).await?;
        }
        Ok(())
    }

    async fn send_endless_event(&self) -> Result<()> {
        self.send(Part::Head(Head::new(200))).await?;
        self.send(Part::Data(r#"{"type":"ADDED","object":{"kind":""#.into())).await?;
        let mebibyte = Bytes::from(vec![b'x'; 1 << 20]);
        for sent in 1..=ENDLESS_MIB {
            self.send(Part::Data(mebibyte.clone())).await?;
            self.connection.shared.with(|state| state.endless_mib = state.endless_mib.max(sent));
        }
        std::future::pending().await
    }

    /// Each names the version that the watch asked for, so that it can resume afterwards.
    async fn send_bookmarks(&self) -> Result<()> {
        let mut query = form_urlencoded::parse(self.request.uri.as_bytes());
        let (_, version) = query.find(|(key, _)| key == "resourceVersion").context("not a watch")?;
        let event = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}});
        let line = Bytes::from(format!("{event}\n"));
        self.send(Part::Head(Head::new(200))).await?;
        loop {
            self.send(Part::Data(line.clone())).await?;
            self.connection.shared.with(|state| state.flooded_events += 1);
        }
    }

    async fn send(&self, part: Part) -> Result<()> {
        self.parts.send(part).await.ok().context("the client has left")
    }
}
