//! A stream of YAML documents, of which only those that change are written anew.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::input::{Source, kubernetes_yaml};

pub struct Stream<'a> {
    documents: Vec<Document<'a>>,
    appended: Vec<Value>,
}

struct Document<'a> {
    /// From its `---` line, if it has one.
    text: &'a str,
    /// As it was read, and as it is now. Both are null if it was not parsed.
    original: Value,
    current: Value,
}

impl<'a> Stream<'a> {
    /// Parses the documents that name one of `kinds`. The others cannot change, and a chart can have thousands.
    pub fn parse(source: &'a Source, kinds: &[&str]) -> Result<Self> {
        let (mut documents, mut lines_before) = (Vec::new(), 0);
        for text in split(&source.text) {
            let mut original = Value::Null;
            if text.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| kinds.contains(&word)) {
                // Parsing it again behind blank lines makes the error's line number that of the whole stream.
                let parsed = kubernetes_yaml(text).or_else(|_| kubernetes_yaml(&("\n".repeat(lines_before) + text)));
                original = parsed.with_context(|| source.name.clone())?.pop().unwrap_or_default();
            }
            documents.push(Document { text, current: original.clone(), original });
            lines_before += text.matches('\n').count();
        }
        Ok(Self { documents, appended: Vec::new() })
    }

    /// Each parsed object, with the items of a list in place of the list.
    pub fn objects(&mut self) -> impl Iterator<Item = &mut Value> {
        let documents = self.documents.iter_mut().map(|document| &mut document.current).chain(&mut self.appended);
        documents.flat_map(items).filter(|object| object.is_object())
    }

    pub fn append(&mut self, objects: impl IntoIterator<Item = Value>) {
        self.appended.extend(objects);
    }

    pub fn into_text(self) -> Result<String> {
        let mut output = String::new();
        for Document { text, original, current } in &self.documents {
            if current == original {
                output.push_str(text);
                continue;
            }
            // The separator stays, and so do the comments after it, in which Helm names the template.
            for line in text.lines().map(str::trim_end) {
                match line {
                    _ if is_separator(line) => output.push_str("---\n"),
                    _ if line.is_empty() || line.starts_with('#') => output.extend([line, "\n"]),
                    _ => break,
                }
            }
            output.push_str(&to_yaml(current)?);
        }
        for object in &self.appended {
            output.extend([if output.ends_with('\n') { "" } else { "\n" }, "---\n", &to_yaml(object)?]);
        }
        Ok(output)
    }
}

fn items(document: &mut Value) -> &mut [Value] {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && document["items"].is_array() {
        document["items"].as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    } else {
        std::slice::from_mut(document)
    }
}

/// YAML allows such a line nowhere else, not even inside a text.
fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))
}

/// Splits before each `---` line.
fn split(text: &str) -> Vec<&str> {
    let (mut documents, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if is_separator(line) {
            documents.push(&text[start..end]);
            start = end;
        }
        end += line.len();
    }
    documents.push(&text[start..]);
    documents
}

fn to_yaml(object: &Value) -> Result<String> {
    Ok(serde_saphyr::to_string(object)?)
}
