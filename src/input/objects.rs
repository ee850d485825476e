//! Kubernetes objects in a file: YAML or JSON; single, in a stream or in a list.

use anyhow::{Context, Result, bail, ensure};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use serde_json::{Value, value::RawValue};
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

use super::Source;

/// One object, not yet parsed, so that the caller builds only what it needs.
pub struct Object<'a> {
    body: Body<'a>,
    /// `Role` inside a `RoleList`, whose items need not repeat their kind.
    pub listed_as: &'a str,
}

enum Body<'a> {
    Json(&'a str),
    Yaml(&'a Value),
}

impl<'a> Object<'a> {
    pub fn json(text: &'a str, listed_as: &'a str) -> Self {
        Self { body: Body::Json(text), listed_as }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match self.body {
            Body::Json(text) => serde_json::from_str(text),
            Body::Yaml(value) => T::deserialize(value),
        }
    }
}

/// A JSON object with its `kind` and `items`, or a bare array of items.
#[derive(Default)]
struct Envelope<'a> {
    kind: Value,
    items: Vec<&'a RawValue>,
}

impl<'de> Deserialize<'de> for Envelope<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Envelope<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Ok(Self { kind: "List".into(), items: Vec::deserialize(SeqAccessDeserializer::new(items))? })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "kind" => self.kind = fields.next_value()?,
                "items" => self.items = fields.next_value::<Option<_>>()?.unwrap_or_default(),
                _ => fields.next_value::<IgnoredAny>().map(drop)?,
            }
        }
        Ok(self)
    }
}

/// The kind of the items, if `kind` names a list.
fn item_kind(kind: &Value, has_items: bool) -> Option<&str> {
    kind.as_str().map_or(has_items.then_some(""), |kind| kind.strip_suffix("List"))
}

impl Source {
    /// Calls `visit` for each object, and adds the file and line to its error. Returns the number of documents.
    pub fn each_object(&self, mut visit: impl FnMut(Object) -> Result<()>) -> Result<usize> {
        if self.is_json() {
            self.each_json_object(&mut visit).with_context(|| self.name.clone())
        } else {
            self.each_yaml_object(&mut visit)
        }
    }

    /// JSON has its own reader for speed, and because a stream of JSON values is not YAML.
    fn is_json(&self) -> bool {
        let opened = self.text.trim_start().strip_prefix(['{', '[']);
        opened.is_some_and(|rest| rest.trim_start().starts_with(['"', '{'])) && !self.text.contains("\n---")
    }

    fn each_json_object(&self, visit: &mut dyn FnMut(Object) -> Result<()>) -> Result<usize> {
        let mut documents = 0;
        // The envelope is parsed straight from the stream, so that a large list is scanned once and not twice.
        let mut envelopes = serde_json::Deserializer::from_str(&self.text).into_iter::<Envelope>();
        let mut start = 0;
        while let Some(envelope) = envelopes.next() {
            let Envelope { kind, items } = envelope?;
            let whole = self.text[std::mem::replace(&mut start, envelopes.byte_offset())..start].trim_start();
            documents += 1;
            let listed = |kind| (kind, items.iter().map(|item| item.get()).collect());
            let (listed_as, items) = item_kind(&kind, !items.is_empty()).map_or(("", vec![whole]), listed);
            for item in items {
                let offset = item.as_ptr().addr() - self.text.as_ptr().addr();
                visit(Object::json(item, listed_as))
                    .with_context(|| format!("line {}", self.text[..offset].matches('\n').count() + 1))?;
            }
        }
        Ok(documents)
    }

    fn each_yaml_object(&self, visit: &mut dyn FnMut(Object) -> Result<()>) -> Result<usize> {
        // As in kubectl, a repeated key keeps its last value.
        let documents = self.parse::<Spanned<Value>>(DuplicateKeyPolicy::LastWins)?;
        let kinds =
            (1..).zip(self.text.lines()).filter(|(_, line)| line.starts_with("kind:") || line.starts_with("---"));
        let kinds: Vec<_> = kinds.map(|(number, line)| (number, line.starts_with('k'))).collect();
        if let Some([_, (number, _)]) = kinds.windows(2).find(|pair| pair[0].1 && pair[1].1) {
            bail!("{}: line {number}: a second `kind` in one document; put `---` between objects", self.name);
        }
        for Spanned { value, referenced, .. } in &documents {
            let at = || format!("{}: line {}", self.name, referenced.line());
            ensure!(value.is_object() || value.is_array(), "{}: expected a Kubernetes object in YAML or JSON", at());
            let items = value.as_array().or(value["items"].as_array()).map(Vec::as_slice);
            let (listed_as, items) = match item_kind(&value["kind"], items.is_some()) {
                Some(kind) => (kind, items.unwrap_or_default()),
                None => ("", std::slice::from_ref(value)),
            };
            for item in items {
                visit(Object { body: Body::Yaml(item), listed_as }).with_context(at)?;
            }
        }
        Ok(documents.len())
    }
}
