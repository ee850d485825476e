//! The syntax of the operator's variables. Each error completes a sentence that begins with the variable's name.

use std::collections::{BTreeMap, BTreeSet};

use crate::{spec::selector, text::one_line};

/// The feature gates of 1.2.
const FEATURE_GATES: [&str; 2] = ["UseConnectBuildWithBuildah", "UseBackgroundPodDeletion"];

/// What is wrong with a value, and how to correct it.
pub struct Invalid {
    pub problem: String,
    pub fix: &'static str,
}

fn invalid<T>(problem: impl Into<String>, fix: &'static str) -> Result<T, Invalid> {
    Err(Invalid { problem: problem.into(), fix })
}

pub fn boolean(text: &str) -> Result<bool, Invalid> {
    text.to_ascii_lowercase().parse().or_else(|_| invalid("is neither true nor false", "write true or false"))
}

/// A whole number from `least` to `most`.
pub fn number(text: &str, least: i64, most: i64) -> Result<i64, Invalid> {
    match text.parse() {
        Ok(number) if number < least => invalid(format!("is less than {least}"), "write a larger number"),
        Ok(number) if number > most => invalid(format!("is more than {most}"), "write a smaller number"),
        Ok(number) => Ok(number),
        Err(_) => invalid("is not a whole number", "write digits alone, with no unit, exponent or space"),
    }
}

/// Checks a list of object names, with commas between them.
pub fn name_list(text: &str) -> Result<(), Invalid> {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'));
    if text.split(',').map(str::trim_ascii).all(is_name) {
        return Ok(());
    }
    invalid("is not a list of names", "write lower-case names as a,b: no quotes, no empty item, no * beside a name")
}

/// Reads `key=value,key=value`. As in Java, separators at the end are dropped, and so is what follows a second `=`.
pub fn labels(text: &str) -> Result<BTreeMap<&str, &str>, Invalid> {
    let mut labels = BTreeMap::new();
    let text = text.trim_end_matches(',');
    for pair in text.split(',').filter(|_| !text.is_empty()) {
        let mut fields = pair.trim_end_matches('=').split('=').map(str::trim_ascii);
        let (Some(key), Some(value)) = (fields.next(), fields.next()) else {
            return invalid("is not a list of labels", "write key=value,key=value");
        };
        labels.insert(key, value);
    }
    Ok(labels)
}

/// The selector that these labels make, or `None` if one of them is no label, as when `!=` or `==` was written.
pub fn selector_of(labels: &BTreeMap<&str, &str>) -> Option<String> {
    let terms: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let selector = terms.join(",");
    let is_plain = labels.iter().all(|(key, value)| !key.ends_with('!') && !value.is_empty());
    (is_plain && selector::is_valid(&selector)).then_some(selector)
}

pub fn pull_policy(text: &str) -> Result<(), Invalid> {
    if ["always", "ifnotpresent", "never"].contains(&text.trim_ascii().to_ascii_lowercase().as_str()) {
        return Ok(());
    }
    invalid("is not a pull policy", "write Always, IfNotPresent or Never")
}

/// Checks `+Gate,-Gate`. Each release has gates of its own, so the names count only if `is_known_release`.
pub fn feature_gates(text: &str, is_known_release: bool) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    for gate in text.split(',').map(str::trim_ascii).filter(|_| !text.trim_ascii().is_empty()) {
        let name = gate.strip_prefix(['+', '-']).unwrap_or_default();
        if name.is_empty() || !name.bytes().all(|c| c.is_ascii_alphanumeric()) {
            return invalid("is not a list of feature gates", "write +Gate,-Gate");
        }
        if !seen.insert(name) {
            return invalid(format!("has {} twice", one_line(name, 100)), "remove one");
        }
        if is_known_release && !FEATURE_GATES.contains(&name) {
            return invalid(format!("has {}, a gate that this version lacks", one_line(name, 100)), "remove it");
        }
    }
    Ok(())
}
