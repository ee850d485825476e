//! What was found out about a resource beyond its own status, and when to look again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Cause,
    time::{Millis, format_time},
};

/// Where evidence comes from. Each has its own budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Pods, Events and logs, from the API server.
    Cluster,
    /// The job's own REST API.
    Runtime,
}

/// The result of one look at one source.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub read_at: Millis,
    pub facts: Vec<Fact>,
    pub fault: Option<Box<Fault>>,
    /// Something has happened that is no fault yet, and the other source may explain it.
    pub is_suspect: bool,
    pub counters: Counters,
}

/// What the next look at a job's REST API needs of this one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub restarts: Option<u32>,
    /// It is fixed for the life of a job, so it is read once.
    pub checkpointing: Option<Checkpointing>,
    pub was_unreachable: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Checkpointing {
    /// The time from one checkpoint to the next, or zero if none is taken.
    pub interval_seconds: u32,
    pub timeout_seconds: u32,
}

/// One thing that was seen, or that could not be looked at.
#[derive(Clone, Debug)]
pub struct Fact {
    /// Such as `pods`.
    pub source: &'static str,
    /// When it happened, if that is known.
    pub at: Option<Millis>,
    /// Our own words, with names and numbers.
    pub text: Box<str>,
    /// Text that somebody else wrote. It can hold credentials.
    pub detail: Option<Box<str>>,
    pub is_checked: bool,
}

impl Fact {
    pub fn new(source: &'static str, at: Option<Millis>, text: impl Into<Box<str>>) -> Self {
        Self { source, at, text: text.into(), detail: None, is_checked: true }
    }

    pub fn not_checked(source: &'static str, why: impl Into<Box<str>>) -> Self {
        Self { is_checked: false, ..Self::new(source, None, why) }
    }

    #[must_use]
    pub fn with_detail(self, detail: Option<String>) -> Self {
        Self { detail: detail.map(Into::into), ..self }
    }
}

/// A fault that evidence shows. It makes the resource Degraded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub rule: &'static str,
    /// Fixed text, which holds nothing from any object.
    pub summary: &'static str,
    pub cause: Cause,
    /// It can hold credentials.
    pub detail: Option<String>,
    /// It stands even while the status says that the job runs. Any other fault is over by then.
    pub outlasts_running: bool,
}

impl Evidence {
    /// Drops all text that is not our own.
    pub fn forget_foreign_text(&mut self) {
        for fact in &mut self.facts {
            fact.detail = None;
        }
        self.facts.shrink_to_fit();
        if let Some(fault) = &mut self.fault {
            fault.detail = None;
        }
    }

    /// Whether it is time for another look at this source.
    pub fn is_due(&self, source: Source, now: Millis) -> bool {
        let period = match source {
            Source::Cluster if self.fault.is_none() => Duration::from_secs(15),
            Source::Cluster => Duration::from_secs(30),
            Source::Runtime => Duration::from_mins(1),
        };
        u128::from(now.abs_diff(self.read_at)) >= period.as_millis()
    }
}

/// A fact as JSON and `--explain` show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownFact {
    pub source: String,
    /// False if the source could not be looked at. `message` then says why.
    pub checked: bool,
    pub message: String,
    /// When it happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// How long ago we read it.
    pub age_seconds: u64,
}

impl ShownFact {
    pub fn new(fact: &Fact, read_at: Millis, now: Millis) -> Self {
        let message = match &fact.detail {
            Some(detail) => format!("{}: {detail}", fact.text),
            None => fact.text.to_string(),
        };
        Self {
            source: fact.source.into(),
            checked: fact.is_checked,
            message,
            time: fact.at.and_then(format_time),
            age_seconds: now.abs_diff(read_at) / 1000,
        }
    }
}
