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

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub status: CheckStatus,
    /// What should be true.
    pub title: String,
    pub details: Vec<String>,
    pub fix: Option<String>,
    /// With this one skipped, the whole is undetermined.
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

    /// Whether this one keeps the whole from being well.
    pub fn is_in_the_way(&self) -> bool {
        self.status == CheckStatus::Failed || self.status == CheckStatus::Skipped && self.essential
    }

    /// One check for each finding, or one that passes.
    pub fn of_findings<'a>(title: &str, findings: impl Iterator<Item = &'a Finding>) -> Vec<Self> {
        let check = |finding: &Finding| {
            let mut check = Self::failed(title, finding.headline(), &finding.fix);
            check.details.extend(finding.details.clone());
            Self { status: if finding.is_error() { CheckStatus::Failed } else { CheckStatus::Warning }, ..check }
        };
        let checks: Vec<_> = findings.map(check).collect();
        if checks.is_empty() { vec![Self::passed(title)] } else { checks }
    }
}

#[derive(Debug, Serialize)]
pub struct Section {
    pub title: String,
    pub checks: Vec<Check>,
}

pub fn checks(sections: &[Section]) -> impl Iterator<Item = &Check> {
    sections.iter().flat_map(|section| &section.checks)
}

/// `7 passed, 1 failed, 2 skipped`
pub fn tally(sections: &[Section]) -> String {
    let words = [
        (CheckStatus::Passed, "passed"),
        (CheckStatus::Warning, "warned"),
        (CheckStatus::Failed, "failed"),
        (CheckStatus::Skipped, "skipped"),
    ];
    let counts = words.map(|(mark, word)| (checks(sections).filter(|check| check.status == mark).count(), word));
    let seen = counts.iter().filter(|(count, _)| *count > 0);
    seen.map(|(count, word)| format!("{count} {word}")).collect::<Vec<_>>().join(", ")
}

pub fn outcome(sections: &[Section]) -> ExitStatus {
    if checks(sections).any(|check| check.status == CheckStatus::Failed) {
        ExitStatus::Failure
    } else if checks(sections).any(Check::is_in_the_way) {
        ExitStatus::Undetermined
    } else {
        ExitStatus::Success
    }
}
