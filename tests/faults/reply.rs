//! What the gateway can do with one request.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Reply {
    Forward,
    Delay(Duration),
    /// Forwards, and ends the response cleanly this long after its head.
    EndAfter(Duration),
    /// Forwards the head and half of the first piece of the body, and hangs up.
    Half,
    /// Sends each piece after its pause, and hangs up.
    Script(Vec<(Duration, Vec<u8>)>),
    /// Starts an event, and adds to it until the client hangs up.
    Endless,
}

/// Stands for what a proxy's page or an object holds. The sidecar must never repeat it.
pub const PRIVATE: &str = "hunter2";

/// Starts a body that ends with the connection.
pub const STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n\r\n";

impl Reply {
    pub fn raw(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Script(vec![(Duration::ZERO, bytes.into())])
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::raw([STREAM_HEAD.as_bytes(), body.as_ref()].concat())
    }

    pub fn refusal(code: u16, message: &str) -> Self {
        Self::raw(format!("HTTP/1.1 {code} \r\nconnection: close\r\n\r\n{}", status(code, message)))
    }

    pub fn throttled(retry_after: Duration) -> Self {
        let head = format!("HTTP/1.1 429 \r\nretry-after: {}\r\nconnection: close", retry_after.as_secs());
        Self::raw(format!("{head}\r\n\r\nToo many requests, please try again later.\n"))
    }

    /// A watch that delivers nothing, and then an error.
    pub fn error_event(after: Duration, code: u16, message: &str) -> Self {
        let event = json!({"type": "ERROR", "object": status(code, message)});
        Self::Script(vec![(Duration::ZERO, STREAM_HEAD.into()), (after, format!("{event}\n").into())])
    }

    pub fn server_errors() -> Vec<Self> {
        let page = Self::raw(format!("HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\n<html>{PRIVATE}</html>"));
        [500, 503, 504].into_iter().map(|code| Self::refusal(code, "etcdserver: no leader")).chain([page]).collect()
    }

    /// From bytes that are not HTTP to JSON that is not the answer.
    pub fn garbage() -> Vec<Self> {
        let mut noise = vec![0; 4096];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let bodies = [
            "<html>Sign in</html>\n",
            "{}\n",
            "{\"status\":{}}\n",
            "null\n",
            "{\"status\": \"ok\"}\n",
            &"[".repeat(100_000),
        ];
        [Self::raw(noise.clone()), Self::ok(noise)].into_iter().chain(bodies.map(Self::ok)).collect()
    }
}

fn status(code: u16, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
}
