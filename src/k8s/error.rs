//! The error of a failed request to the API server.

use std::{error::Error, fmt, io, time::Duration};

use crate::text::one_line;

/// A request that got no response, or an error response.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub cause: TransportCause,
    pub detail: StatusDetail,
}

/// What the `details` of the server's Status say, for the cases that we act on.
///
/// The details themselves are not kept, because their causes may quote an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StatusDetail {
    #[default]
    Other,
    NamespaceNotFound,
    NamespaceTerminating,
    /// The schema requires a field under `status` that the request left out.
    StatusFieldRequired,
}

/// Why a request got no answer, where that calls for a fix of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransportCause {
    #[default]
    Other,
    /// The request was not sent, because we have no credentials to send with it.
    NoCredentials,
    OutOfDescriptors,
    /// The server's certificate is untrusted, has expired, or is for another name.
    Certificate,
}

/// "Too many open files", on Linux and macOS. It has no `io::ErrorKind`.
const EMFILE: i32 = 24;

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error() == Some(EMFILE)
}

/// Converts an error from the connection or the HTTP client. The message is that of its root cause.
pub(super) fn transport_error(error: &(dyn Error + 'static)) -> ApiError {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    let cause = if root.downcast_ref().is_some_and(is_out_of_descriptors) {
        TransportCause::OutOfDescriptors
    } else if is_certificate_error(root) {
        TransportCause::Certificate
    } else {
        TransportCause::Other
    };
    ApiError { cause, ..ApiError::new(one_line(&root.to_string(), 300)) }
}

/// Whether TLS rejected the server's certificate.
fn is_certificate_error(error: &(dyn Error + 'static)) -> bool {
    // An `io::Error` does not give the error that it wraps as its `source`.
    if let Some(wrapped) = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        return is_certificate_error(wrapped);
    }
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_) | rustls::Error::NoCertificatesPresented))
}

impl ApiError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn no_credentials(message: impl Into<String>) -> Self {
        Self { cause: TransportCause::NoCredentials, ..Self::new(message) }
    }

    /// Whether the server answered with this HTTP status.
    pub fn is(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    /// Whether the server handled the request and returned an error. A 401 or a 429 comes before it is handled.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some() && !self.is(401) && !self.is(429)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "HTTP {status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use rustls::CertificateError;

    use super::*;

    /// Wraps the error twice, as the TLS stream and then the HTTPS connector do.
    fn cause_of(error: rustls::Error) -> TransportCause {
        transport_error(&io::Error::other(io::Error::new(io::ErrorKind::InvalidData, error))).cause
    }

    #[test]
    fn a_rejected_certificate_is_told_from_other_tls_errors() {
        assert_eq!(cause_of(CertificateError::UnknownIssuer.into()), TransportCause::Certificate);
        assert_eq!(cause_of(CertificateError::NotValidForName.into()), TransportCause::Certificate);
        assert_eq!(cause_of(rustls::Error::DecryptError), TransportCause::Other);
        assert_eq!(cause_of(rustls::Error::General("certificate".into())), TransportCause::Other);
    }
}
