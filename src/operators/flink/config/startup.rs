//! Finds the values that stop the operator from starting, by the table in `keys.rs`.

use std::collections::BTreeSet;

use super::{
    FIRST_WITH_STANDARD_FILE, RawConfig,
    keys::{KEYS, Key},
    startup_error, startup_error_for,
};
use crate::spec::{names::Version, settings::ConfigError};

/// The values that stop this version, at most one for each key. No fault quotes its value: a lost line break can join a password to any of them.
pub fn faults(parsed: &RawConfig, version: Option<Version>) -> Vec<ConfigError> {
    let mut faults = Vec::new();
    let mut refused = BTreeSet::new();
    for key in KEYS.iter().filter(|key| key.may_apply(version, parsed.is_yaml)) {
        let Some((name, value)) = key.full_names().find_map(|name| parsed.values.get_key_value(&name)) else {
            continue;
        };
        let is_read = key.only_if.iter().all(|switch| parsed.is_on(*switch));
        if !is_read || key.accepts.allows(&value.text, parsed.is_yaml) || !refused.insert(name) {
            continue;
        }
        let expected = key.accepts.description();
        let cause = format!("{}: {name} is not {expected}", value.origin);
        let fix = value.fix(&format!("write {expected}"));
        faults.push(match key.versions().filter(|_| version.is_none()) {
            Some(versions) => {
                startup_error_for(&versions, &cause, format!("{fix}; on another version, set --operator-version"))
            }
            None => startup_error(&cause, fix),
        });
    }
    faults
}

/// Whether the table says that `name` means nothing to this version.
pub fn is_unknown_to(version: Version, name: &str) -> bool {
    let mut rows = KEYS.iter().filter(|key| key.full_names().any(|full_name| full_name == name)).peekable();
    rows.peek().is_some() && !rows.any(|key| key.applies_to(version))
}

impl Key {
    fn applies_to(&self, version: Version) -> bool {
        self.since.is_none_or(|minor| Version(1, minor) <= version)
            && self.until.is_none_or(|minor| version <= Version(1, minor))
    }

    /// With no version given, any version that can read the file may be running.
    fn may_apply(&self, version: Option<Version>, is_yaml: bool) -> bool {
        match version {
            Some(version) => self.applies_to(version),
            None => !is_yaml || self.until.is_none_or(|minor| FIRST_WITH_STANDARD_FILE <= Version(1, minor)),
        }
    }

    /// Names the versions that have this rule, unless all do.
    fn versions(&self) -> Option<String> {
        match (self.since, self.until) {
            (None, None) => None,
            (Some(since), None) => Some(format!("operator 1.{since} and later")),
            (None, Some(until)) => Some(format!("operator 1.{until} and earlier")),
            (Some(since), Some(until)) => Some(format!("operator 1.{since} to 1.{until}")),
        }
    }
}
