//! What an operator's own configuration says, in terms that fit any operator.

use std::{collections::BTreeMap, time::Duration};

use super::names::Scope;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub scope: Option<Scope>,
    /// Limits the objects that the operator reconciles.
    pub selector: Option<String>,
    /// The name of the Lease, when leader election is on.
    pub lease: Option<String>,
    pub health_url: Option<String>,
    /// Overrides the profile's switches of the same name.
    pub switches: BTreeMap<String, bool>,
    /// How soon a running operator picks up a change of scope; `None` if it never does.
    pub follows_scope_within: Option<Duration>,
    /// The operator starts although it cannot list in some namespaces.
    pub starts_partially: bool,
}

impl Settings {
    pub fn has(&self, switches: &[String]) -> bool {
        switches.iter().all(|switch| self.switches.get(switch) == Some(&true))
    }
}
