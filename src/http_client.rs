//! A plain HTTP client, for the operator's health port, a job's REST API or a running sidecar.

use std::io;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, Response, Uri, header::HOST};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

/// Enough for the status of a large sidecar.
pub const RESPONSE_LIMIT: usize = 64 << 20;

/// Parses a plain HTTP URL, in which `http://` may be left out.
pub fn url(text: &str) -> Result<Uri> {
    let url: Uri = if text.contains("://") { text.parse()? } else { format!("http://{text}").parse()? };
    ensure!(url.scheme_str() == Some("http"), "only plain http is supported, as in http://127.0.0.1:8085/");
    let host = url.host().filter(|host| !host.bytes().all(|c| c.is_ascii_digit()));
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let is_host_and_port =
        host.zip(url.authority()).is_some_and(|(host, authority)| *authority == format!("{host}{port}"));
    ensure!(is_host_and_port, "write HOST:PORT, as in http://127.0.0.1:8085/");
    Ok(url)
}

/// Sends one GET on a new connection, and reads a response of at most `limit` bytes. The caller sets the deadline.
pub async fn get(url: &Uri, limit: usize) -> io::Result<Response<Bytes>> {
    get_on(connect(url).await?, url, limit).await
}

pub async fn connect(url: &Uri) -> io::Result<TcpStream> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    TcpStream::connect((host, url.port_u16().unwrap_or(80))).await
}

/// Like [`get`], on a connection that [`connect`] has made.
pub async fn get_on(stream: TcpStream, url: &Uri, limit: usize) -> io::Result<Response<Bytes>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    let exchange = async move {
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        let request = Request::get(path).header(HOST, url.authority().map_or("", |authority| authority.as_str()));
        let (head, body) = sender.send_request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
        let body = Limited::new(body, limit).collect().await?.to_bytes();
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Response::from_parts(head, body))
    };
    // The connection ends by itself once the exchange has dropped its sender.
    let (response, _) = tokio::join!(exchange, connection);
    response.map_err(io::Error::other)
}
