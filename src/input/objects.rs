//! Kubernetes objects in a file: YAML or JSON; single, in a stream or in a list.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

use super::Source;

const NOT_AN_OBJECT: &str = "expected a Kubernetes object in YAML or JSON";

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope<'a> {
    kind: Value,
    #[serde(borrow, deserialize_with = "crate::requirements::rules::nullable")]
    items: Vec<&'a RawValue>,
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
        for document in serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>() {
            let document = document?;
            documents += 1;
            let at = |part: &RawValue| {
                let offset = part.get().as_ptr().addr() - self.text.as_ptr().addr();
                format!("line {}", self.text[..offset].matches('\n').count() + 1)
            };
            let envelope = if document.get().starts_with('[') {
                serde_json::from_str(document.get()).map(|items| Envelope { kind: "List".into(), items })
            } else {
                serde_json::from_str(document.get())
            };
            let Envelope { kind, items } = envelope.context(NOT_AN_OBJECT).with_context(|| at(document))?;
            let (listed_as, items) = item_kind(&kind, !items.is_empty()).map_or(("", vec![document]), |k| (k, items));
            for item in items {
                visit(Object::json(item.get(), listed_as)).with_context(|| at(item))?;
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
            ensure!(value.is_object() || value.is_array(), "{}: {NOT_AN_OBJECT}", at());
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
