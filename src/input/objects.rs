//! Kubernetes objects in a file: YAML or JSON; single, in a stream or in a list.

use std::thread;

use anyhow::{Context, Result, bail, ensure};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use serde_json::{Value, value::RawValue};
use serde_saphyr::{Spanned, options::DuplicateKeyPolicy};

use super::{Source, helm, parse_yaml};

/// Fewer objects than this are not worth a thread.
const OBJECTS_PER_THREAD: usize = 500;

/// One object, not yet parsed, so that the caller builds only what it needs.
pub struct RawObject<'a> {
    body: Body<'a>,
    /// The kind that the enclosing list implies, such as `Role` in a `RoleList`, whose items need not repeat it. Empty
    /// if there is none.
    pub listed_as: &'a str,
}

enum Body<'a> {
    /// The object's JSON text.
    Json(&'a str),
    /// The parsed YAML, and the line on which its document begins.
    Yaml(&'a Value, u64),
}

impl<'a> RawObject<'a> {
    /// Wraps the JSON text of one object.
    pub fn json(text: &'a str, listed_as: &'a str) -> Self {
        Self { body: Body::Json(text), listed_as }
    }

    /// Deserializes the object as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match self.body {
            Body::Json(text) => serde_json::from_str(text),
            Body::Yaml(value, _) => T::deserialize(value),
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
                _ => {
                    fields.next_value::<IgnoredAny>()?;
                }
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
    /// Calls `read` on each object, and returns the results in order. An error gains the file's name and the line.
    pub fn read_objects<T: Send>(&self, read: impl Fn(&RawObject) -> Result<T> + Sync) -> Result<Vec<T>> {
        let yaml = match self.may_be_json().then(|| self.json_documents()) {
            Some(Ok(documents)) => {
                return self.read_all(&documents.iter().flat_map(json_objects).collect::<Vec<_>>(), &read);
            }
            // Flow-style YAML starts as JSON does.
            Some(Err(error)) if error.is_syntax() => {
                self.yaml_documents().with_context(|| format!("is neither JSON ({error}) nor YAML"))
            }
            Some(Err(error)) => Err(error.into()),
            None => self.yaml_documents(),
        };
        let documents = yaml.with_context(|| self.name.clone())?;
        self.read_all(&documents.iter().flat_map(yaml_objects).collect::<Vec<_>>(), &read)
    }

    /// Whether the file has anything besides comments and empty documents. An empty list counts as content.
    pub fn has_content(&self) -> bool {
        self.text.lines().map(str::trim).any(|line| !matches!(line, "" | "---" | "null") && !line.starts_with('#'))
    }

    /// Calls `read` on each object, in parallel chunks if there are many. This thread takes the first chunk.
    fn read_all<T: Send>(
        &self,
        objects: &[RawObject],
        read: &(dyn Fn(&RawObject) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        let read_one = |object| read(object).with_context(|| format!("{}: line {}", self.name, self.line_of(object)));
        let read_chunk = |chunk| <[RawObject]>::iter(chunk).map(read_one).collect::<Result<Vec<_>>>();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let mut chunks = objects.chunks(objects.len().div_ceil(cores).max(OBJECTS_PER_THREAD));
        thread::scope(|scope| {
            let first = chunks.next().unwrap_or_default();
            let others: Vec<_> = chunks.map(|chunk| scope.spawn(move || read_chunk(chunk))).collect();
            let mut all = read_chunk(first)?;
            for other in others {
                all.append(&mut other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(all)
        })
    }

    /// The line on which `object`, or its YAML document, begins.
    fn line_of(&self, object: &RawObject) -> u64 {
        match object.body {
            Body::Json(text) => {
                self.text[..text.as_ptr().addr() - self.text.as_ptr().addr()].matches('\n').count() as u64 + 1
            }
            Body::Yaml(_, line) => line,
        }
    }

    /// Whether the text starts like JSON. JSON has its own reader for speed, and because a stream of JSON values is not
    /// YAML.
    fn may_be_json(&self) -> bool {
        let opened = self.text.trim_start().strip_prefix(['{', '[']);
        opened.is_some_and(|rest| rest.trim_start().starts_with(['"', '{']))
    }

    /// Each top-level JSON value with its text. It is parsed straight from the stream, so that a large list is scanned
    /// only once.
    fn json_documents(&self) -> serde_json::Result<Vec<(Envelope<'_>, &str)>> {
        let mut envelopes = serde_json::Deserializer::from_str(&self.text).into_iter();
        let mut documents = Vec::new();
        let mut start = 0;
        while let Some(envelope) = envelopes.next() {
            documents.push((envelope?, self.text[start..envelopes.byte_offset()].trim_start()));
            start = envelopes.byte_offset();
        }
        Ok(documents)
    }

    /// Parses each YAML document. As in kubectl, a repeated key keeps its last value. A repeated `kind` is refused,
    /// because it means that a `---` is missing and an object would be lost.
    fn yaml_documents(&self) -> Result<Vec<Spanned<Value>>> {
        let text = helm::manifests_only(&self.text);
        let documents = parse_yaml::<Spanned<Value>>(&text, DuplicateKeyPolicy::LastWins)?;
        if let Some(scalar) =
            documents.iter().find(|document| !document.value.is_object() && !document.value.is_array())
        {
            bail!("line {}: expected a Kubernetes object in YAML or JSON", scalar.referenced.line());
        }
        let mut has_kind = false;
        for (number, line) in (1..).zip(text.lines()) {
            if line.starts_with("---") {
                has_kind = false;
            } else if line.starts_with("kind:") {
                ensure!(!has_kind, "line {number}: a second `kind` in one document; put `---` between objects");
                has_kind = true;
            }
        }
        Ok(documents)
    }
}

fn json_objects<'a>((Envelope { kind, items }, whole): &'a (Envelope, &str)) -> Vec<RawObject<'a>> {
    match item_kind(kind, !items.is_empty()) {
        Some(listed_as) => items.iter().map(|item| RawObject::json(item.get(), listed_as)).collect(),
        None => vec![RawObject::json(whole, "")],
    }
}

fn yaml_objects(Spanned { value, referenced, .. }: &Spanned<Value>) -> impl Iterator<Item = RawObject<'_>> {
    let items = value.as_array().or(value["items"].as_array()).map(Vec::as_slice);
    let (listed_as, items) = match item_kind(&value["kind"], items.is_some()) {
        Some(kind) => (kind, items.unwrap_or_default()),
        None => ("", std::slice::from_ref(value)),
    };
    items.iter().map(move |item| RawObject { body: Body::Yaml(item, referenced.line()), listed_as })
}
