//! What the gateway can do with one request.

use std::time::Duration;

use serde_json::{Value, json};
use test_support::job::SECRET;

/// To break off is to hang up in HTTP/1.1, and to reset the stream in HTTP/2.
#[derive(Clone)]
pub enum Reply {
    Forward,
    Delay(Duration),
    /// Forwards, and ends the response cleanly this long after its head.
    EndAfter(Duration),
    /// Forwards the head and half of the first piece of the body, and breaks off.
    Half,
    /// Sends the head, then each piece of the body after its pause, and ends cleanly.
    Script(Head, Vec<(Duration, Vec<u8>)>),
    /// Sends these bytes in place of a response, and breaks off. HTTP/2 cannot carry them, so it only breaks off.
    Raw(Vec<u8>),
    /// Starts an event, and adds to it until the client leaves.
    Endless,
    /// Sends bookmarks as fast as the client takes them.
    Flood,
}

#[derive(Clone)]
pub struct Head {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
}

impl Head {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new() }
    }
}

impl Reply {
    pub const NEVER: Self = Self::Delay(Duration::from_hours(2));
    pub const BREAK_OFF: Self = Self::Raw(Vec::new());

    pub fn with_status(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Script(Head::new(status), vec![(Duration::ZERO, body.into())])
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::with_status(200, body)
    }

    /// A 200 whose body comes in pieces of this size, one a second.
    pub fn trickle(body: &str, piece_size: usize) -> Self {
        let pieces = body.as_bytes().chunks(piece_size).map(|piece| (Duration::from_secs(1), piece.to_vec()));
        Self::Script(Head::new(200), pieces.collect())
    }

    pub fn refusal(code: u16, message: &str) -> Self {
        Self::with_status(code, status(code, message).to_string())
    }

    pub fn throttled(retry_after: Duration) -> Self {
        let head = Head { status: 429, headers: vec![("retry-after", retry_after.as_secs().to_string())] };
        Self::Script(head, vec![(Duration::ZERO, "Too many requests, please try again later.\n".into())])
    }

    /// A watch that delivers nothing, and then an error.
    pub fn error_event(after: Duration, code: u16, message: &str) -> Self {
        let event = json!({"type": "ERROR", "object": status(code, message)});
        Self::Script(Head::new(200), vec![(after, format!("{event}\n").into())])
    }

    pub fn server_errors() -> Vec<Self> {
        let page = Self::with_status(502, format!("<html>{SECRET}</html>"));
        [500, 503, 504].into_iter().map(|code| Self::refusal(code, "etcdserver: no leader")).chain([page]).collect()
    }

    /// From bytes that are not HTTP to JSON that is not the answer.
    pub fn garbage() -> Vec<Self> {
        let bodies = [
            "<html>Sign in</html>\n",
            "{}\n",
            "{\"status\":{}}\n",
            "null\n",
            "{\"status\": \"ok\"}\n",
            &"[".repeat(100_000),
        ];
        [Self::Raw(noise()), Self::ok(noise())].into_iter().chain(bodies.map(Self::ok)).collect()
    }
}

/// The same random bytes each time.
pub fn noise() -> Vec<u8> {
    let mut bytes = vec![0; 4096];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

fn status(code: u16, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message})
}
