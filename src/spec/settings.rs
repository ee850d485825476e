//! What an operator's own configuration says, in terms that fit any operator.

use std::{collections::BTreeMap, time::Duration};

use super::names::{Namespace, WatchedNamespaces};

/// The operator's settings that affect what is checked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The namespaces that it watches, if they are known.
    pub scope: Option<WatchedNamespaces>,
    /// The label selector that limits which objects it reconciles.
    pub selector: Option<String>,
    /// The name of the Lease, when leader election is on.
    pub lease: Option<String>,
    /// The namespace of the Lease, if the operator does not simply use its own.
    pub lease_namespace: Option<Namespace>,
    /// The name under which this replica holds the Lease, if it does not simply use its host name.
    pub lease_identity: Option<String>,
    /// How long the Lease is valid after a renewal.
    pub lease_duration: Option<Duration>,
    /// The URL of its health endpoint, if it has one.
    pub health_url: Option<String>,
    /// Which of its features are on. These override the profile's switches of the same name.
    pub switches: BTreeMap<String, bool>,
    /// How often a running operator reads its configuration again; `None` if it never does.
    pub reloads_every: Option<Duration>,
    /// Whether a change of `scope` takes effect at the next reload, with no restart.
    pub dynamic_scope: bool,
    /// Whether it starts even if it cannot list in some namespaces.
    pub starts_partially: bool,
    /// Whether a flag has narrowed `scope`, so that the operator also watches namespaces that are not checked.
    pub partly_unchecked: bool,
}

impl Settings {
    /// Whether all of `switches` are on.
    pub fn has(&self, switches: &[String]) -> bool {
        switches.iter().all(|switch| self.switches.get(switch) == Some(&true))
    }
}

/// The result of reading the operator's configuration once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ParsedConfig {
    /// The settings as the operator would read them, even where that is not what the author meant.
    pub settings: Settings,
    /// The keys that every job inherits, as far as they decide which permissions the job needs.
    pub job_defaults: BTreeMap<String, String>,
    /// The mistakes in the configuration.
    pub errors: Vec<ConfigError>,
    /// Whether the operator rejects the whole file. `settings` then hold nothing from it.
    pub is_refused: bool,
    /// A hash of the files. It also changes with keys that `settings` leave out.
    pub fingerprint: u64,
}

/// Something that the operator will refuse or misread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// Where the mistake is, and what the operator will do.
    pub summary: String,
    /// How to correct it.
    pub fix: String,
}

impl ConfigError {
    /// A mistake that keeps the operator from starting.
    pub fn stops_start(cause: &str, fix: impl Into<String>) -> Self {
        Self { summary: format!("{cause}, so the operator will refuse to start"), fix: fix.into() }
    }
}

/// A function that reads the operator's current configuration. It fails only if that cannot be read at all.
pub type ReadConfig = Box<dyn Fn() -> anyhow::Result<ParsedConfig> + Send>;
