//! `config.yaml`: YAML 1.2, flattened to dotted keys.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

use super::{ConfigValue, RawConfig, STANDARD_FILE, excerpt, rejected_file};
use crate::{input::yaml_options, spec::settings::ConfigError};

/// A YAML value. It keeps a map's order, which decides between a key written flat and the same key nested.
enum Node {
    Null,
    Text(String),
    /// What our YAML library takes for a number, in decimal digits.
    Number(String),
    /// The operator sees a list as the text `[a, b]`.
    List(String),
    Map(Vec<(Spanned<String>, Spanned<Node>)>),
}

/// Reads the file as the operator does. A syntax error or a duplicate key makes it reject the whole file.
pub fn parse(text: &str) -> RawConfig {
    let mut parsed = RawConfig::default();
    match documents(text).as_deref() {
        Ok([]) => {}
        Ok([Node::Map(entries)]) => flatten(text, "", entries, &mut parsed),
        Ok(_) => {
            return rejected_file(
                format!("{STANDARD_FILE} is not one YAML map"),
                "write one document of `key: value` lines",
            );
        }
        Err(error) => {
            let at = format!("{STANDARD_FILE} line {}", error.location().map_or(1, |location| location.line()));
            // The parser's own words are left out, since they can quote a password.
            return match error {
                serde_saphyr::Error::DuplicateMappingKey { key, .. } => rejected_file(
                    format!("{at}: duplicate key {}", excerpt(key.as_deref().unwrap_or_default())),
                    "remove one of the two; the chart itself appends the namespaces and the health probe keys",
                ),
                _ => rejected_file(format!("{at} is not valid YAML"), "fix the syntax there"),
            };
        }
    }
    parsed
}

pub fn is_list(text: &str) -> bool {
    matches!(documents(text).as_deref(), Ok([Node::List(_)]))
}

pub fn is_map(text: &str) -> bool {
    matches!(documents(text).as_deref(), Ok([Node::Map(_)]))
}

fn documents(text: &str) -> Result<Vec<Node>, serde_saphyr::Error> {
    serde_saphyr::from_multiple_with_options(text, yaml_options(DuplicateKeyPolicy::Error))
}

/// Adds each entry to `parsed` under its dotted key.
fn flatten(source: &str, prefix: &str, entries: &[(Spanned<String>, Spanned<Node>)], parsed: &mut RawConfig) {
    for (name, node) in entries {
        let key = format!("{prefix}{}", name.value);
        let origin = format!("{STANDARD_FILE} line {}", name.referenced.line());
        let value = |text| ConfigValue { text, origin: origin.clone(), keeps_quotes: false };
        match &node.value {
            Node::Map(entries) => flatten(source, &format!("{key}."), entries, parsed),
            Node::Text(text) | Node::List(text) => {
                parsed.values.insert(key, value(text.clone()));
            }
            Node::Number(digits) => {
                let written = as_written(source, node).unwrap_or(digits);
                parsed.values.insert(key, value(number_as_java_text(written, digits)));
            }
            Node::Null => {
                let cause = format!("{origin}: {} has no value", excerpt(&key));
                parsed.errors.push(ConfigError::stops_start(&cause, "give it one, or remove it"));
            }
        }
    }
}

/// The text of `node` in the file.
fn as_written<'a>(source: &'a str, node: &Spanned<Node>) -> Option<&'a str> {
    let span = node.defined.span();
    let start = span.byte_offset()?.try_into().ok()?;
    let length = span.byte_len()?.try_into().ok()?;
    source.get(start..)?.get(..length)
}

/// The text that the operator gets for a number.
///
/// The operator's YAML library knows fewer forms of number than ours: `1_000` and `0b11` stay text. And `50.0` keeps
/// its decimal point, so it is no integer and no duration.
fn number_as_java_text(written: &str, digits: &str) -> String {
    if let Ok(integer) = written.parse::<i64>() {
        integer.to_string()
    } else if (written.starts_with("0x") || written.starts_with("0o")) && !written.contains('_') {
        digits.into()
    } else if written.contains(['e', 'E']) && written.parse::<f64>().is_ok() && !digits.contains('.') {
        format!("{digits}.0")
    } else {
        written.into()
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_as {
    ($variant:ident; $($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::$variant(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    visit_as!(Text; visit_bool: bool, visit_str: &str);
    visit_as!(Number; visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(if let Node::Text(text) | Node::Number(text) = item { text } else { String::new() });
        }
        Ok(Node::List(format!("[{}]", items.join(", "))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
