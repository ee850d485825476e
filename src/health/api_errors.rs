//! The finding for requests that fail, which say nothing about permissions.

use std::time::Duration;

use super::finding::{Finding, Reason, Severity};
use crate::{k8s::error::TransportCause, state::failure_streak::FailureStreak};

/// The fix for having no file descriptor left.
pub const RAISE_FILE_LIMIT: &str =
    "raise the container runtime's hard limit on open files (LimitNOFILE), or watch fewer namespaces";

/// It is a warning until the failures have lasted for `grace`.
pub(super) fn finding(failures: &FailureStreak, grace: Duration) -> Finding {
    let error = &failures.error;
    let (reason, summary, fix) = match error.status {
        None if error.cause == TransportCause::OutOfDescriptors => {
            (Reason::Unreachable, "this process has run out of file descriptors", RAISE_FILE_LIMIT)
        }
        None if error.cause == TransportCause::NoCredentials => (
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
        None if error.cause == TransportCause::Certificate => (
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
    let severity = Severity::error_if(failures.outlasts(grace));
    Finding { details: vec![error.to_string()], ..Finding::new(reason, severity, summary, fix) }
}
