//! `flink-conf.yaml`, which looks like YAML but is read line by line.

use std::collections::BTreeMap;

use super::{LEGACY_FILE, Parsed, Value, options, values::trim};
use crate::spec::settings::ConfigError;

pub fn parse(text: &str) -> Parsed {
    if text.contains('\0') {
        let summary =
            format!("{LEGACY_FILE} is not UTF-8, so the operator will ignore every line and use its defaults");
        return Parsed { faults: vec![ConfigError { summary, fix: "save it as UTF-8".into() }], ..Parsed::default() };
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
            values.insert(key.to_owned(), Value { text: value.into(), origin: origin.clone(), keeps_quotes: true });
        }

        // The rest finds what the author meant, as a YAML reader would.
        let (written, value) = line.split_once([':', '=']).unwrap_or((line, ""));
        let (key, depth) = (written.trim_matches(is_decoration), indentation(line));
        parents.retain(|(parent, _)| *parent < depth);
        let meant = parents.iter().map(|(_, key)| *key).chain([key]).collect::<Vec<_>>().join(".");
        let continued = lines
            .get(position + 1)
            .is_some_and(|(_, next)| trim(next).starts_with('-') || indentation(next) > depth && !next.contains(": "));
        let cause = match pair {
            Some((read, _)) if read == key && (meant == key || options::matters(key)) => None,
            Some(_) if meant != key => Some("keys do not nest in this file"),
            Some(_) => Some("quotes, a byte order mark or an odd space count as part of the key"),
            None if !trim(value).is_empty() => Some("the key is not followed by a colon and a space"),
            None => continued.then_some("a value cannot be a list or start on the next line"),
        };
        if let Some(cause) = cause.filter(|_| options::matters(&meant)) {
            let summary = format!("{origin}: the operator will ignore {meant}, because {cause}");
            ignored.insert(
                meant.clone(),
                ConfigError { summary, fix: format!("write it on one line, as `{meant}: VALUE`") },
            );
        }
        if trim(value).is_empty() {
            parents.push((depth, key));
        }
    }
    Parsed { values, ignored, ..Parsed::default() }
}

fn is_decoration(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}')
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}
