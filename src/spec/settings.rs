//! What an operator's own configuration says, in terms that fit any operator.

use std::{collections::BTreeMap, time::Duration};

use super::names::WatchedNamespaces;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub scope: Option<WatchedNamespaces>,
    /// Limits the objects that the operator reconciles.
    pub selector: Option<String>,
    /// The name of the Lease, when leader election is on.
    pub lease: Option<String>,
    pub lease_duration: Option<Duration>,
    pub health_url: Option<String>,
    /// Overrides the profile's switches of the same name.
    pub switches: BTreeMap<String, bool>,
    /// How often a running operator reads its configuration again; `None` if it never does.
    pub reloads_every: Option<Duration>,
    /// A change of scope takes effect at the next reload.
    pub dynamic_scope: bool,
    /// The operator starts although it cannot list in some namespaces.
    pub starts_partially: bool,
    /// A flag has narrowed `scope`, so the operator also works where we do not look.
    pub partly_unchecked: bool,
}

impl Settings {
    pub fn has(&self, switches: &[String]) -> bool {
        switches.iter().all(|switch| self.switches.get(switch) == Some(&true))
    }
}

/// One look at the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ParsedConfig {
    /// As near as can be to what the operator makes of it, faults included.
    pub settings: Settings,
    pub faults: Vec<ConfigError>,
    /// The operator refuses the file whole, so `settings` hold nothing from it.
    pub is_refused: bool,
    /// Changes when the files do, also in keys that `settings` leave out.
    pub fingerprint: u64,
}

/// Something that the operator will refuse or misread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// Where it is, and what the operator will do.
    pub summary: String,
    pub fix: String,
}

/// Fails when the configuration cannot be read at all.
pub type ReadConfig = Box<dyn Fn() -> anyhow::Result<ParsedConfig> + Send>;
