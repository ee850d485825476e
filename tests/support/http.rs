//! Just enough plain HTTP to ask the sidecar and to stand in for a webhook.

use std::fmt;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::wait::WAIT_LIMIT;

#[derive(Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "HTTP {}\n{}", self.status, self.body)
    }
}

pub fn get(address: SocketAddr, path: &str) -> io::Result<Reply> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(WAIT_LIMIT))?;
    // HTTP/1.0 rules out chunks and keep-alive.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let text = io::read_to_string(stream)?;
    let parse = || {
        let (head, body) = text.split_once("\r\n\r\n")?;
        Some(Reply { status: head.split(' ').nth(1)?.parse().ok()?, body: body.to_owned() })
    };
    parse().ok_or_else(|| io::Error::other(format!("not an HTTP reply: {text:?}")))
}

/// What a probe of this path gets within two seconds: a status code, `closed` or `times out`.
pub fn probe_answer(address: SocketAddr, path: &str) -> String {
    let ask = || -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&address, Duration::from_secs(2))?;
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        Ok(line.split(' ').nth(1).unwrap_or("closed").to_owned())
    };
    ask().unwrap_or_else(|error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "times out".into(),
        _ => "closed".into(),
    })
}

/// Answers each request body with `handler`, on a free loopback port, until this process ends.
pub fn serve(handler: impl Fn(&str) -> Reply + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    let handler = Arc::new(handler);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handler = Arc::clone(&handler);
            thread::spawn(move || answer(&stream, &*handler));
        }
    });
    address
}

fn answer(mut stream: &TcpStream, handler: &impl Fn(&str) -> Reply) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let mut length = 0;
    for line in reader.by_ref().lines() {
        let line = line?.to_ascii_lowercase();
        if line.is_empty() {
            break;
        } else if let Some(value) = line.strip_prefix("content-length:") {
            length = value.trim().parse().map_err(io::Error::other)?;
        }
    }
    let Reply { status, body } = handler(&io::read_to_string(reader.take(length))?);
    stream.write_all(json_response(status, &body).as_bytes())
}

/// The text of a response after which the connection closes.
pub(crate) fn json_response(status: impl fmt::Display, body: &str) -> String {
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
    format!("HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}")
}
