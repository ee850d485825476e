//! `flink-conf.yaml`, which looks like YAML but is read line by line.

use std::collections::BTreeMap;

use super::{ConfigValue, LEGACY_FILE, RawConfig, options, values::trim};
use crate::spec::settings::ConfigError;

/// Reads the file as the operator does: each `key: value` line by itself, with no nesting.
///
/// Each line is also read as YAML would read it. Where the two differ for a key that we rely on, the line is recorded
/// as ignored, with the cause.
pub fn parse(text: &str) -> RawConfig {
    if text.contains('\0') {
        let summary =
            format!("{LEGACY_FILE} is not UTF-8, so the operator will ignore every line and use its defaults");
        return RawConfig {
            errors: vec![ConfigError { summary, fix: "save it as UTF-8".into() }],
            ..RawConfig::default()
        };
    }
    let text = text.replace("\r\n", "\n");
    let uncommented = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
    let lines: Vec<_> = (1..).zip(uncommented).filter(|(_, line)| !trim(line).is_empty()).collect();

    let mut values = BTreeMap::new();
    let mut ignored = BTreeMap::new();
    let mut parents: Vec<(usize, &str)> = Vec::new();
    for (position, (number, line)) in lines.iter().enumerate() {
        let origin = format!("{LEGACY_FILE} line {number}");
        let pair = trim(line).split_once(": ").map(|(key, value)| (trim(key), trim(value)));
        if let Some((key, value)) = pair.filter(|(key, value)| !key.is_empty() && !value.is_empty()) {
            ignored.remove(key);
            values
                .insert(key.to_owned(), ConfigValue { text: value.into(), origin: origin.clone(), keeps_quotes: true });
        }

        // The rest finds what the author meant, as a YAML reader would.
        let (written, value) = line.split_once([':', '=']).unwrap_or((line, ""));
        let key = written.trim_matches(is_quote_or_space);
        let depth = indentation(line);
        parents.retain(|(parent, _)| *parent < depth);
        let intended_key = parents.iter().map(|(_, key)| *key).chain([key]).collect::<Vec<_>>().join(".");
        let continued = lines
            .get(position + 1)
            .is_some_and(|(_, next)| trim(next).starts_with('-') || indentation(next) > depth && !next.contains(": "));
        let cause = match pair {
            Some((read, _)) if read == key && (intended_key == key || options::is_relevant(key)) => None,
            Some(_) if intended_key != key => Some("keys do not nest in this file"),
            Some(_) => Some("quotes, a byte order mark or an odd space count as part of the key"),
            None if !trim(value).is_empty() => Some("the key is not followed by a colon and a space"),
            None => continued.then_some("a value cannot be a list or start on the next line"),
        };
        if let Some(cause) = cause
            && options::is_relevant(&intended_key)
        {
            let summary = format!("{origin}: the operator will ignore {intended_key}, because {cause}");
            ignored.insert(
                intended_key.clone(),
                ConfigError { summary, fix: format!("write it on one line, as `{intended_key}: VALUE`") },
            );
        }
        if trim(value).is_empty() {
            parents.push((depth, key));
        }
    }
    RawConfig { values, ignored, ..RawConfig::default() }
}

fn is_quote_or_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}')
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
