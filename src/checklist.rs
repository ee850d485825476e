//! A list of checks for a person to read, in the manner of `linkerd check`.

use serde::Serialize;

use crate::judge::finding::{Finding, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Passed,
    Warning,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub status: Mark,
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
        Self { status: Mark::Passed, title: title.into(), details: Vec::new(), fix: None, essential: false }
    }

    pub fn failed(title: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Mark::Failed, details: vec![detail.into()], fix: Some(fix.into()), ..Self::passed(title) }
    }

    pub fn warning(title: impl Into<String>, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Mark::Warning, ..Self::failed(title, detail, fix) }
    }

    pub fn skipped(title: impl Into<String>, why: impl std::fmt::Display) -> Self {
        Self { status: Mark::Skipped, details: vec![why.to_string()], ..Self::passed(title) }
    }

    #[must_use]
    pub fn essential(self) -> Self {
        Self { essential: true, ..self }
    }

    /// One check for each finding, or one that passes.
    pub fn of_findings<'a>(title: &str, findings: impl Iterator<Item = &'a Finding>) -> Vec<Self> {
        let check = |finding: &Finding| {
            let mut check = Self::failed(title, finding.headline(), &finding.fix);
            check.details.extend(finding.details.clone());
            Self { status: if finding.is_error() { Mark::Failed } else { Mark::Warning }, ..check }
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

pub fn outcome(sections: &[Section]) -> Outcome {
    let checks = || sections.iter().flat_map(|section| &section.checks);
    if checks().any(|check| check.status == Mark::Failed) {
        Outcome::Wrong
    } else if checks().any(|check| check.status == Mark::Skipped && check.essential) {
        Outcome::Undetermined
    } else {
        Outcome::Well
    }
}
