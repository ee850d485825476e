//! A list of checks for a person to read, in the manner of `linkerd check`.

use serde::Serialize;

use crate::health::finding::{ExitStatus, Finding};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Passed,
    Warning,
    Failed,
    Skipped,
}

/// One line of the checklist, with its explanation.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub status: CheckStatus,
    /// What should be true.
    pub title: String,
    pub details: Vec<String>,
    pub fix: Option<String>,
    /// If this check is skipped, the exit status is "undetermined".
    #[serde(skip)]
    pub essential: bool,
}

impl Check {
    pub fn passed(title: impl Into<String>) -> Self {
        Self { status: CheckStatus::Passed, title: title.into(), details: Vec::new(), fix: None, essential: false }
    }

    pub fn failed(title: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: CheckStatus::Failed, details: vec![detail.into()], fix: Some(fix.into()), ..Self::passed(title) }
    }

    pub fn warning(title: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: CheckStatus::Warning, ..Self::failed(title, detail, fix) }
    }

    pub fn skipped(title: impl Into<String>, why: impl std::fmt::Display) -> Self {
        Self { status: CheckStatus::Skipped, details: vec![why.to_string()], ..Self::passed(title) }
    }

    #[must_use]
    pub fn essential(self) -> Self {
        Self { essential: true, ..self }
    }

    #[must_use]
    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// Whether this check makes the exit status other than success.
    pub fn prevents_success(&self) -> bool {
        self.status == CheckStatus::Failed || self.status == CheckStatus::Skipped && self.essential
    }

    /// One check for each finding, or one that passes.
    pub fn of_findings(title: &str, findings: &[&Finding]) -> Vec<Self> {
        let check = |finding: &Finding| {
            let mut check = Self::failed(title, finding.headline(), &finding.fix);
            check.details.extend(finding.details.clone());
            Self { status: if finding.is_error() { CheckStatus::Failed } else { CheckStatus::Warning }, ..check }
        };
        if findings.is_empty() { vec![Self::passed(title)] } else { findings.iter().copied().map(check).collect() }
    }
}

/// The checks under one heading.
#[derive(Debug, Serialize)]
pub struct Section {
    pub title: String,
    pub checks: Vec<Check>,
}

/// The checks of all sections.
pub fn checks(sections: &[Section]) -> impl Iterator<Item = &Check> {
    sections.iter().flat_map(|section| &section.checks)
}

/// Counts the checks by status, as in `7 passed, 1 failed, 2 skipped`.
pub fn tally(sections: &[Section]) -> String {
    let words = [
        (CheckStatus::Passed, "passed"),
        (CheckStatus::Warning, "warned"),
        (CheckStatus::Failed, "failed"),
        (CheckStatus::Skipped, "skipped"),
    ];
    let counts = words.map(|(status, word)| (checks(sections).filter(|check| check.status == status).count(), word));
    let seen = counts.iter().filter(|(count, _)| *count > 0);
    seen.map(|(count, word)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}

/// Failure if a check failed, else undetermined if an essential one was skipped.
pub fn exit_status(sections: &[Section]) -> ExitStatus {
    if checks(sections).any(|check| check.status == CheckStatus::Failed) {
        ExitStatus::Failure
    } else if checks(sections).any(Check::prevents_success) {
        ExitStatus::Undetermined
    } else {
        ExitStatus::Success
    }
}
