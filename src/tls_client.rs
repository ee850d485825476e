//! A TLS client for the operator's webhook on loopback. It trusts any certificate, and so sends nothing of value.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};
use kube::{Config, client::ConfigExt};
use rustls::pki_types::{CertificateDer, UnixTime};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use webpki::{EndEntityCert, KeyUsage};

use crate::state::webhook::Certificate;

/// Makes a handshake, and returns the dates of the server's certificate. The caller sets the deadline.
pub async fn certificate(address: SocketAddr) -> Result<Certificate> {
    let mut stream = connect(address).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let certificate = chain.first().and_then(read_dates);
    // An orderly end keeps an error out of the server's log.
    let _ = stream.shutdown().await;
    certificate.context("its certificate cannot be read")
}

/// Sends a request, and succeeds if the server begins any response. The caller sets the deadline.
pub async fn expect_response(address: SocketAddr) -> Result<()> {
    let mut stream = connect(address).await?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    stream.read_u8().await?;
    let _ = stream.shutdown().await;
    Ok(())
}

async fn connect(address: SocketAddr) -> Result<TlsStream<TcpStream>> {
    let tcp = TcpStream::connect(address).await?;
    let url = format!("https://{address}").parse()?;
    let mut trust_all = Config::new(url);
    trust_all.accept_invalid_certs = true;
    // Without this, it would look for the system's roots, which the image does not have.
    trust_all.root_cert = Some(Vec::new());
    let connector = TlsConnector::from(Arc::new(trust_all.rustls_client_config()?));
    Ok(connector.connect(address.ip().into(), tcp).await?)
}

/// webpki has no getter for the dates, but its errors hold them. So we verify at the earliest and the latest time,
/// which spares the binary a second X.509 parser.
fn read_dates(der: &CertificateDer) -> Option<Certificate> {
    let certificate = EndEntityCert::try_from(der).ok()?;
    let error_at = |seconds| {
        let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        certificate.verify_for_usage(&[], &[], &[], time, KeyUsage::server_auth(), None, None).err()
    };
    let system_time = |time: UnixTime| UNIX_EPOCH + Duration::from_secs(time.as_secs());
    let not_before = match error_at(0)? {
        webpki::Error::CertNotValidYet { not_before, .. } => system_time(not_before),
        _ => UNIX_EPOCH,
    };
    let webpki::Error::CertExpired { not_after, .. } = error_at(u64::MAX)? else { return None };
    Some(Certificate { not_before, not_after: system_time(not_after), read_at: SystemTime::now() })
}
