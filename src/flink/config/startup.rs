//! Finds the values that stop the operator from starting, by the table in `keys.rs`.

use std::collections::BTreeSet;

use super::{
    Parsed,
    keys::{KEYS, Key},
    refusal, refusal_by,
};
use crate::requirements::{names::Version, settings::Fault};

/// At most one fault for each key. No fault quotes its value: a lost line break can join a password to any of them.
pub fn faults(parsed: &Parsed, version: Option<Version>) -> Vec<Fault> {
    let mut faults = Vec::new();
    let mut refused = BTreeSet::new();
    for key in KEYS.iter().filter(|key| version.is_none_or(|version| key.is_read_by(version))) {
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
        faults.push(match key.since.filter(|_| version.is_none()) {
            Some(minor) => {
                let fix = format!("{fix}; on an older operator, set --operator-version");
                refusal_by(&format!("operator 1.{minor} and later"), &cause, fix)
            }
            None => refusal(&cause, fix),
        });
    }
    faults
}

/// Whether the table says that `name` means nothing to this version.
pub fn is_unknown_to(version: Version, name: &str) -> bool {
    KEYS.iter().any(|key| !key.is_read_by(version) && key.full_names().any(|full_name| full_name == name))
}

impl Key {
    fn is_read_by(&self, version: Version) -> bool {
        self.since.is_none_or(|minor| Version(1, minor) <= version)
    }
}
