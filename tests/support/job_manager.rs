//! A stand-in for a JobManager's REST API, which can also misbehave.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use crate::http::json_response;
use crate::job::{JOB_ID, SECRET, millis_ago};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    /// It has just completed a checkpoint.
    Healthy,
    /// Its last 40 checkpoints have failed, with [`SECRET`] in their error.
    FailsCheckpoints,
    /// It sends every request on to another path of its own.
    Redirects,
    /// Its answers are valid, but padded to a MiB.
    Oversized,
    /// It takes each request and never answers.
    Hangs,
    /// It answers with the alert that a TLS server sends to a plain request.
    Tls,
}

/// Serves until this process ends.
pub struct MockJobManager {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl MockJobManager {
    pub fn start(address: Ipv4Addr, behaviour: Behaviour) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&mock.requests);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let requests = Arc::clone(&requests);
                thread::spawn(move || answer(&stream, behaviour, &requests));
            }
        });
        mock
    }

    /// The path of each request so far, less `/jobs/ID`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(mut stream: &TcpStream, behaviour: Behaviour, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    const TLS_ALERT: [u8; 7] = [0x15, 3, 3, 0, 2, 2, 70];
    let head: Vec<_> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let path = path.trim_start_matches(&format!("/jobs/{JOB_ID}"));
    requests.lock().unwrap().push(path.into());

    let (status, body) = match (behaviour, document(path, behaviour)) {
        (Behaviour::Hangs, _) => return io::copy(&mut stream, &mut io::sink()).map(drop),
        (Behaviour::Tls, _) => return stream.write_all(&TLS_ALERT),
        (Behaviour::Redirects, _) => ("302 Found\r\nLocation: /redirected", String::new()),
        (Behaviour::Oversized, Some(found)) => ("200 OK", found.to_string() + &" ".repeat(1 << 20)),
        (_, Some(found)) => ("200 OK", found.to_string()),
        (_, None) => ("404 Not Found", json!({"errors": ["Not found"]}).to_string()),
    };
    stream.write_all(json_response(status, &body).as_bytes())
}

fn document(path: &str, behaviour: Behaviour) -> Option<Value> {
    match path {
        "/config" => Some(json!({})),
        "/checkpoints" => Some(checkpoints(behaviour == Behaviour::FailsCheckpoints)),
        "/checkpoints/config" => Some(json!({"interval": 10_000, "timeout": 600_000, "min_pause": 0})),
        "/metrics?get=numRestarts" => Some(json!([{"id": "numRestarts", "value": "0"}])),
        _ => None,
    }
}

fn checkpoints(are_failing: bool) -> Value {
    let completed = |age| json!({"id": 7, "status": "COMPLETED", "latest_ack_timestamp": millis_ago(age)});
    if !are_failing {
        let counts = json!({"restored": 0, "failed": 0, "completed": 7});
        return json!({"counts": counts, "latest": {"completed": completed(2)}, "history": [completed(2)]});
    }
    let message = format!("java.io.IOException: cannot write with {SECRET}");
    let failed =
        |id| json!({"id": id, "status": "FAILED", "failure_timestamp": millis_ago(2), "failure_message": message});
    json!({
        "counts": {"restored": 0, "failed": 40, "completed": 7},
        "latest": {"completed": completed(400), "failed": failed(47)},
        "history": (38..=47).rev().map(failed).collect::<Vec<_>>(),
    })
}
