//! Speaks HTTP/1.1 by hand, because a library would refuse to write it wrongly.

use anyhow::{Context, Result, bail};
use kube::client::Body;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::connection::Connection;
use super::response::{self, Part};

pub async fn serve(connection: &Connection, stream: impl AsyncRead + AsyncWrite) -> Result<()> {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut reader = BufReader::new(reader);
    loop {
        let parts = response::start(connection, read_request(&mut reader).await?);
        // The client sends nothing while it waits, so anything from it means that it has left.
        tokio::select! {
            biased;
            result = write_response(connection, &mut writer, parts) => result?,
            _ = reader.fill_buf() => return Ok(()),
        }
    }
}

async fn read_request(reader: &mut (impl AsyncBufRead + Unpin)) -> Result<http::Request<Body>> {
    let mut lines = (&mut *reader).lines();
    let start = lines.next_line().await?.context("closed")?;
    let [method, uri, _] = start.split(' ').collect::<Vec<_>>()[..] else { bail!("not HTTP: {start}") };
    let mut request = http::Request::builder().method(method).uri(uri);
    let mut body = Vec::new();
    while let Some((name, value)) = lines.next_line().await?.context("closed")?.split_once(": ") {
        match name {
            "host" => {}
            "content-length" => body.resize(value.parse()?, 0),
            _ => request = request.header(name, value),
        }
    }
    reader.read_exact(&mut body).await?;
    Ok(request.body(body.into())?)
}

/// An error ends the connection.
async fn write_response(
    connection: &Connection,
    writer: &mut (impl AsyncWrite + Unpin),
    mut parts: mpsc::Receiver<Part>,
) -> Result<()> {
    loop {
        match parts.recv().await.context("the response is broken off")? {
            Part::Head(head) => {
                let mut lines = vec![format!("HTTP/1.1 {} ", head.status)];
                lines.extend(head.headers.iter().map(|(name, value)| format!("{name}: {value}")));
                let has_body = head.status != 304;
                if has_body {
                    lines.push("transfer-encoding: chunked".into());
                }
                write(connection, writer, (lines.join("\r\n") + "\r\n\r\n").as_bytes()).await?;
                if !has_body {
                    return Ok(());
                }
            }
            // An empty chunk would end the body.
            Part::Data(data) if data.is_empty() => {}
            Part::Data(data) => {
                let chunk = [format!("{:x}\r\n", data.len()).as_bytes(), &data, b"\r\n"].concat();
                write(connection, writer, &chunk).await?;
            }
            Part::End => return write(connection, writer, b"0\r\n\r\n").await,
            Part::Raw(bytes) => {
                write(connection, writer, &bytes).await?;
                writer.shutdown().await?;
                bail!("nothing can follow raw bytes");
            }
        }
    }
}

async fn write(connection: &Connection, writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> Result<()> {
    connection.note_traffic();
    writer.write_all(bytes).await?;
    Ok(writer.flush().await?)
}
