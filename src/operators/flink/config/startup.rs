//! Finds the values that stop the operator from starting, by the table in `keys.rs`.

use std::collections::BTreeSet;

use super::{
    FIRST_WITH_STANDARD_FILE, RawConfig,
    keys::{KEYS, Key},
};
use crate::spec::{names::Version, settings::ConfigError};

/// The values that stop this version, at most one for each key.
/// No message quotes its value: a lost line break can join a password to any of them.
pub fn errors(parsed: &RawConfig, version: Option<Version>) -> Vec<ConfigError> {
    let mut errors = Vec::new();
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
        errors.push(match key.versions.describe().filter(|_| version.is_none()) {
            Some(versions) => ConfigError {
                summary: format!("{cause}, so operator {versions} will refuse to start"),
                fix: format!("{fix}; on another version, set --operator-version"),
            },
            None => ConfigError::stops_start(&cause, fix),
        });
    }
    errors
}

/// Whether the table says that `name` means nothing to this version.
pub fn is_unknown_to(version: Version, name: &str) -> bool {
    let mut rows = KEYS.iter().filter(|key| key.full_names().any(|full_name| full_name == name)).peekable();
    rows.peek().is_some() && !rows.any(|key| key.versions.contains(version))
}

impl Key {
    /// With no version given, any version that can read the file may be running.
    fn may_apply(&self, version: Option<Version>, is_yaml: bool) -> bool {
        match version {
            Some(version) => self.versions.contains(version),
            None => !is_yaml || self.versions.until.is_none_or(|until| FIRST_WITH_STANDARD_FILE <= until),
        }
    }
}
