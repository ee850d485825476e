//! Requests that fail, which say nothing about permissions.

use std::{fmt, io, time::Duration};

use crate::health::finding::{Finding, Reason, Severity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub cause: TransportCause,
}

/// Why a request got no answer, where that calls for a fix of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransportCause {
    #[default]
    Other,
    /// The request was not sent, because we have no credentials to send with it.
    NoCredentials,
    OutOfDescriptors,
}

/// "Too many open files", on Linux and macOS. It has no `io::ErrorKind`.
const EMFILE: i32 = 24;

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error() == Some(EMFILE)
}

impl ApiError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn no_credentials(message: impl Into<String>) -> Self {
        Self { cause: TransportCause::NoCredentials, ..Self::new(message) }
    }

    pub fn is(&self, status: u16) -> bool {
        self.status == Some(status)
    }

    /// The server considered the request and said no, as opposed to not getting that far.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some() && !self.is(401) && !self.is(429)
    }

    pub fn finding(&self, severity: Severity) -> Finding {
        let (reason, summary, fix) = match self.status {
            None if self.cause == TransportCause::OutOfDescriptors => (
                Reason::Unreachable,
                "we have run out of file descriptors, of which each watch takes one",
                "raise the container runtime's hard limit on open files (LimitNOFILE), or watch fewer namespaces",
            ),
            None if self.cause == TransportCause::NoCredentials => (
                Reason::Unauthenticated,
                "the kubeconfig gives no usable credentials",
                "run any kubectl command with this kubeconfig: it logs in again, or shows why it cannot",
            ),
            // Every authenticated user may ask for a review, so a 403 means that we are not taken for one.
            Some(401 | 403) => (
                Reason::Unauthenticated,
                "the API server does not accept our credentials",
                "check the token and that its ServiceAccount exists; --as also takes the right to impersonate",
            ),
            Some(429) => (
                Reason::Throttled,
                "the API server is throttling this account",
                "check the API server's load and the FlowSchema that matches this account",
            ),
            None if self.message.contains("certificate") => (
                Reason::Unreachable,
                "the API server's certificate is not accepted",
                "check the CA certificate, and that the server's certificate names this address",
            ),
            _ => (
                Reason::Unreachable,
                "the API server does not answer",
                "check the API server, and the network on the way to it",
            ),
        };
        let summary = format!("cannot tell whether permissions hold: {summary}");
        Finding { details: vec![self.to_string()], ..Finding::new(reason, severity, summary, fix) }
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
