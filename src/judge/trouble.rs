//! Requests that fail, which say nothing about permissions.

use std::{
    fmt, io,
    time::{Duration, Instant},
};

use super::finding::{Finding, Reason, Severity};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Trouble {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    pub message: String,
    pub retry_after: Option<Duration>,
    pub cause: Cause,
}

/// Why a request got no answer, where that calls for a fix of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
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

impl Trouble {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn no_credentials(message: impl Into<String>) -> Self {
        Self { cause: Cause::NoCredentials, ..Self::new(message) }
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
            None if self.cause == Cause::OutOfDescriptors => (
                Reason::Unreachable,
                "we have run out of file descriptors, of which each watch takes one",
                "raise the container runtime's hard limit on open files (LimitNOFILE), or watch fewer namespaces",
            ),
            None if self.cause == Cause::NoCredentials => (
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

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "HTTP {status}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// An unbroken run of failures.
#[derive(Clone, Debug)]
pub struct Failing {
    pub trouble: Trouble,
    pub since: Instant,
    last: Instant,
}

impl Failing {
    pub fn extend(run: &mut Option<Self>, trouble: Trouble, now: Instant) {
        *run = Some(Self { trouble, since: run.as_ref().map_or(now, |run| run.since), last: now });
    }

    /// Counts up to the last failure, not to now: time spent backing off proves nothing.
    pub fn outlasts(&self, grace: Duration) -> bool {
        self.last - self.since >= grace
    }
}
