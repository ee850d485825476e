//! One problem, with what, where and how to fix it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    spec::names::Namespace,
    text::{escaped, truncated_list},
};

/// Why a finding is made. They are in the order of reports: causes before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    ConfigInvalid,
    Denied,
    RuleSplit,
    ResourceNotServed,
    NamespaceMissing,
    ConfigDrift,
    Unauthenticated,
    Throttled,
    Unreachable,
    OperatorDown,
    OperatorStalled,
    NoLeader,
    WebhookFailing,
    WatchFailing,
    NamespaceTerminating,
    ConfigUnreadable,
    LeaderUnknown,
    WebhookCertificateExpiring,
    ReadinessSuspended,
}

/// The reason's name, as in JSON, the log and the metrics' labels.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl Reason {
    /// The named check that a finding fails.
    pub fn check(self) -> &'static str {
        match self {
            Self::Denied | Self::RuleSplit | Self::Unauthenticated | Self::Throttled | Self::Unreachable => "rbac",
            Self::NamespaceMissing | Self::NamespaceTerminating => "namespaces",
            Self::ResourceNotServed | Self::WatchFailing => "watches",
            Self::ConfigInvalid
            | Self::ConfigDrift
            | Self::ConfigUnreadable
            | Self::OperatorDown
            | Self::OperatorStalled
            | Self::NoLeader
            | Self::LeaderUnknown
            | Self::WebhookFailing
            | Self::WebhookCertificateExpiring
            | Self::ReadinessSuspended => "operator",
        }
    }

    /// Whether it fails `/startupz`, which never waits for the operator itself.
    pub fn fails_startup(self) -> bool {
        !matches!(
            self,
            Self::OperatorDown | Self::OperatorStalled | Self::NoLeader | Self::WebhookFailing | Self::ConfigDrift
        )
    }

    /// Whether it means that we cannot tell, as opposed to knowing that something is wrong.
    pub fn is_inconclusive(self) -> bool {
        matches!(self, Self::Unauthenticated | Self::Throttled | Self::Unreachable | Self::WatchFailing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn error_if(condition: bool) -> Self {
        if condition { Self::Error } else { Self::Warning }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub reason: Reason,
    pub severity: Severity,
    pub check: String,
    pub identity: String,
    /// Sorted. Empty when it concerns the whole cluster or the operator itself.
    pub namespaces: Vec<Namespace>,
    /// One line that stays the same while the cause does.
    pub summary: String,
    pub details: Vec<String>,
    pub fix: String,
    pub since: String,
}

impl Finding {
    /// `assess` fills in the identity and the time. The texts hold names that others chose, so they are escaped.
    pub fn new(reason: Reason, severity: Severity, summary: String, fix: impl Into<String>) -> Self {
        Self {
            reason,
            severity,
            check: reason.check().into(),
            identity: String::new(),
            namespaces: Vec::new(),
            summary: escaped(summary),
            details: Vec::new(),
            fix: escaped(fix.into()),
            since: String::new(),
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// Whether `later` is this same problem, perhaps grown or shrunk.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        let is_named_later = |namespace| later.namespaces.binary_search(namespace).is_ok();
        let overlaps = || self.namespaces == later.namespaces || self.namespaces.iter().any(is_named_later);
        self.reason.is_inconclusive() && later.reason.is_inconclusive()
            || (self.reason, self.severity) == (later.reason, later.severity) && overlaps()
    }

    pub fn headline(&self) -> String {
        format!("{}: {}", self.reason, self.summary)
    }
}

/// Where something holds: `in team-a, team-b`, or `cluster-wide`
pub fn location(namespaces: &[Namespace]) -> String {
    if namespaces.is_empty() { "cluster-wide".into() } else { format!("in {}", truncated_list(namespaces, 3)) }
}

/// The exit codes of one-shot commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    Failure = 1,
    BadInput = 2,
    Undetermined = 3,
}

impl ExitStatus {
    pub fn of(findings: &[Finding]) -> Self {
        let errors = findings.iter().filter(|finding| finding.is_error());
        match errors.map(|finding| finding.reason.is_inconclusive()).min() {
            None => Self::Success,
            Some(true) => Self::Undetermined,
            Some(false) => Self::Failure,
        }
    }
}
