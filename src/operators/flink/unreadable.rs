//! Finds a value that passes the CRD but that the operator cannot deserialize.
//!
//! One such object stops the operator for every tenant, and keeps it from starting until the object is corrected or
//! deleted.

mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use self::schema::Type;
use super::FlinkKind;

/// Says which field the operator cannot read, such as `spec.flinkConfiguration is not a map`.
///
/// The phrase holds the schema's field names and list positions, and nothing that the object's author wrote.
/// A value of a type that the CRD refuses does not count, because such an object never reaches the operator.
pub fn unreadable_field(kind: FlinkKind, json: &str) -> Option<String> {
    unreadable_field_under(kind, &[], json)
}

/// The same for one part of an object: `json` is the value at `path`.
pub(super) fn unreadable_field_under(kind: FlinkKind, path: &[&'static str], json: &str) -> Option<String> {
    let expected = path.iter().try_fold(Type::of(kind), |parent, key| Some(parent.field(key)?.1))?;
    let found = if let Type::Leaf(rule) = expected {
        format!(" {}", rule.problem(json, path.len())?)
    } else {
        let mut found = None;
        let check = ValueCheck { expected, depth: path.len(), found: &mut found };
        check.deserialize(&mut serde_json::Deserializer::from_str(json)).err().and(found)?
    };
    Some((path.join(".") + &found).trim_start_matches('.').to_owned())
}

/// Checks one value as it streams past. The first problem ends the parse with an error.
struct ValueCheck<'a> {
    expected: Type,
    /// How many maps and lists enclose the value.
    depth: usize,
    /// The problem, to which each enclosing value adds its step of the path as the error passes through it.
    found: &'a mut Option<String>,
}

impl ValueCheck<'_> {
    fn child(&mut self, expected: Type) -> ValueCheck<'_> {
        ValueCheck { expected, depth: self.depth + 1, found: self.found }
    }

    fn prepend(&mut self, step: &str) {
        if let Some(phrase) = self.found {
            phrase.insert_str(0, step);
        }
    }
}

impl<'de> DeserializeSeed<'de> for ValueCheck<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Type::Leaf(rule) = self.expected else { return deserializer.deserialize_any(self) };
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let Some(problem) = rule.problem(json, self.depth) else { return Ok(()) };
        *self.found = Some(format!(" {problem}"));
        Err(D::Error::custom(problem))
    }
}

/// Borrowed, unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for ValueCheck<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("what the CRD describes")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let Type::List(item) = self.expected else { return Err(A::Error::custom("not a list in the CRD")) };
        let mut index = 0_usize;
        while items.next_element_seed(self.child(*item)).inspect_err(|_| self.prepend(&format!("[{index}]")))?.is_some()
        {
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(Key(key)) = entries.next_key()? {
            if let Some((name, expected)) = self.expected.field(&key) {
                entries.next_value_seed(self.child(expected)).inspect_err(|_| self.prepend(&format!(".{name}")))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
