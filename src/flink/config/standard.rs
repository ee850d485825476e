//! `config.yaml`: YAML 1.2, flattened to dotted keys.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

use super::{Parsed, STANDARD_FILE, Value, refusal, refused};
use crate::input::yaml_options;

/// Keeps a map's order, which decides between a key written flat and the same key nested.
enum Node {
    Null,
    Text(String),
    Map(Vec<(Spanned<String>, Node)>),
}

pub fn parse(text: &str) -> Parsed {
    let documents = serde_saphyr::from_multiple_with_options(text, yaml_options(DuplicateKeyPolicy::Error));
    let mut parsed = Parsed::default();
    match documents.as_deref() {
        Ok([]) => {}
        Ok([Node::Map(entries)]) => flatten("", entries, &mut parsed),
        Ok(_) => {
            return refused(format!("{STANDARD_FILE} is not one YAML map"), "write one document of `key: value` lines");
        }
        Err(error) => {
            let at = format!("{STANDARD_FILE} line {}", error.location().map_or(1, |location| location.line()));
            // The parser's own words are left out, since they can quote a password.
            return match error {
                serde_saphyr::Error::DuplicateMappingKey { key, .. } => refused(
                    format!("{at}: duplicate key {}", key.as_deref().unwrap_or_default()),
                    "remove one of the two; the chart itself appends the namespaces and the health probe keys",
                ),
                _ => refused(format!("{at} is not valid YAML"), "mend the syntax there"),
            };
        }
    }
    parsed
}

fn flatten(prefix: &str, entries: &[(Spanned<String>, Node)], parsed: &mut Parsed) {
    for (name, node) in entries {
        let (key, origin) =
            (format!("{prefix}{}", name.value), format!("{STANDARD_FILE} line {}", name.referenced.line()));
        match node {
            Node::Map(entries) => flatten(&format!("{key}."), entries, parsed),
            Node::Text(text) => drop(parsed.values.insert(key, Value { text: text.clone(), origin })),
            Node::Null => {
                parsed.faults.push(refusal(&format!("{origin}: {key} has no value"), "give it one, or remove it"));
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Text(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    visit_as_text!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any YAML")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    /// The operator sees a list as the text `[a, b]`.
    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element()? {
            items.push(if let Node::Text(text) = item { text } else { String::new() });
        }
        Ok(Node::Text(format!("[{}]", items.join(", "))))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
