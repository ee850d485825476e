//! Relays HTTP/2 frames between a client and the gateway's server. It records the client's, and can add or drop some.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream, WriteHalf};
use tokio::sync::Mutex;

use super::Http2Fault;
use super::connection::Connection;
use crate::reply::noise;

// The numbers are those of RFC 9113.
const PREFACE_LENGTH: usize = 24;
const HEADER_LENGTH: usize = 9;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const ACK: u8 = 1;
const MAX_CONCURRENT_STREAMS: [u8; 2] = [0, 3];
const HIGHEST_STREAM: [u8; 4] = [0x7f, 0xff, 0xff, 0xff];
const NO_ERROR: [u8; 4] = [0; 4];

/// The kinds of frame that tests ask about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Headers,
    ResetStream,
    SettingsAck,
    Ping,
    PingAck,
}

impl Frame {
    fn of(bytes: &[u8]) -> Option<Self> {
        let (kind, flags) = (bytes[3], bytes[4]);
        match (kind, flags) {
            (HEADERS, _) => Some(Self::Headers),
            (RST_STREAM, _) => Some(Self::ResetStream),
            (SETTINGS, ACK) => Some(Self::SettingsAck),
            (PING, ACK) => Some(Self::PingAck),
            (PING, _) => Some(Self::Ping),
            _ => None,
        }
    }
}

/// Returns when either side has closed.
pub async fn relay(connection: &Connection, client: impl AsyncRead + AsyncWrite, server: DuplexStream) -> Result<()> {
    let (from_client, to_client) = tokio::io::split(client);
    let (from_server, to_server) = tokio::io::split(server);
    let relay = Relay {
        connection,
        to_client: Mutex::new(to_client),
        is_silent: AtomicBool::new(false),
        awaits_settings_ack: AtomicBool::new(false),
    };
    tokio::select! {
        result = relay.pass_to_server(BufReader::new(from_client), to_server) => result,
        result = relay.pass_to_client(from_server) => result,
        result = relay.inject_faults() => result,
    }
}

struct Relay<'a, W> {
    connection: &'a Connection,
    to_client: Mutex<W>,
    is_silent: AtomicBool,
    /// We have sent SETTINGS of our own. The server would take their acknowledgement for a protocol error.
    awaits_settings_ack: AtomicBool,
}

impl<W: AsyncWrite + Unpin> Relay<'_, W> {
    async fn pass_to_server(
        &self,
        mut client: impl AsyncRead + Unpin,
        mut server: WriteHalf<DuplexStream>,
    ) -> Result<()> {
        let mut preface = [0; PREFACE_LENGTH];
        client.read_exact(&mut preface).await?;
        server.write_all(&preface).await?;
        loop {
            let bytes = read_frame(&mut client).await?;
            let frame = Frame::of(&bytes);
            self.connection.note_traffic();
            self.connection.shared.with(|state| state.frames.extend(frame));
            let is_for_us = frame == Some(Frame::SettingsAck) && self.awaits_settings_ack.swap(false, Relaxed);
            if !is_for_us && !self.is_silent.load(Relaxed) {
                server.write_all(&bytes).await?;
            }
        }
    }

    async fn pass_to_client(&self, mut server: impl AsyncRead + Unpin) -> Result<()> {
        loop {
            let bytes = read_frame(&mut server).await?;
            if !self.is_silent.load(Relaxed) {
                self.send(&bytes).await?;
            }
        }
    }

    async fn inject_faults(&self) -> Result<()> {
        let mut faults = self.connection.shared.http2_faults.subscribe();
        loop {
            faults.changed().await?;
            let fault = *faults.borrow();
            match fault {
                // The server sends this one itself.
                Http2Fault::GoAway => {}
                Http2Fault::GoAwayAndClose => return self.send(&frame(GOAWAY, &[&HIGHEST_STREAM, &NO_ERROR])).await,
                Http2Fault::StreamLimit(limit) => {
                    self.awaits_settings_ack.store(true, Relaxed);
                    self.send(&frame(SETTINGS, &[&MAX_CONCURRENT_STREAMS, &limit.to_be_bytes()])).await?;
                }
                Http2Fault::Noise => self.send(&noise()).await?,
                Http2Fault::Silence => self.is_silent.store(true, Relaxed),
            }
        }
    }

    async fn send(&self, bytes: &[u8]) -> Result<()> {
        self.connection.note_traffic();
        let mut client = self.to_client.lock().await;
        client.write_all(bytes).await?;
        Ok(client.flush().await?)
    }
}

/// Returns the frame with its header.
async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let mut bytes = vec![0; HEADER_LENGTH];
    reader.read_exact(&mut bytes).await?;
    let length = u32::from_be_bytes([0, bytes[0], bytes[1], bytes[2]]);
    bytes.resize(HEADER_LENGTH + usize::try_from(length)?, 0);
    reader.read_exact(&mut bytes[HEADER_LENGTH..]).await?;
    Ok(bytes)
}

/// A short frame about the whole connection, with no flags.
fn frame(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let payload = fields.concat();
    let header = [0, 0, u8::try_from(payload.len()).unwrap(), kind, 0, 0, 0, 0, 0];
    [header.as_slice(), &payload].concat()
}
