//! Finds a value that passes the CRD but that the operator cannot deserialize.
//!
//! One such object stops the operator for every tenant, and keeps it from starting until the object is corrected or
//! deleted.

mod schema;

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use self::schema::Type;
use super::Kind;

/// Says which field the operator cannot read, such as `spec.flinkConfiguration is not a map`.
///
/// The phrase holds the schema's field names and list positions, and nothing that the object's author wrote.
/// A value of a type that the CRD refuses gives `None`, because such an object never reaches the operator.
pub fn unreadable_field(kind: Kind, json: &str) -> Option<String> {
    let mut found = None;
    let check = Check { expected: schema::of(kind), found: &mut found };
    check.deserialize(&mut serde_json::Deserializer::from_str(json)).err()?;
    found.map(|phrase| phrase.trim_start_matches('.').to_owned())
}

/// Checks one value as it streams past. The first problem ends the parse with an error.
struct Check<'a> {
    expected: Type,
    /// The problem, to which each enclosing value adds its step of the path as the error passes through it.
    found: &'a mut Option<String>,
}

impl Check<'_> {
    fn child(&mut self, expected: Type) -> Check<'_> {
        Check { expected, found: self.found }
    }

    fn prepend(&mut self, step: &str) {
        if let Some(phrase) = self.found {
            phrase.insert_str(0, step);
        }
    }
}

impl<'de> DeserializeSeed<'de> for Check<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let (is_readable, problem): (fn(&str) -> bool, _) = match self.expected {
            Type::Object(_) | Type::List(_) | Type::Map(_) => return deserializer.deserialize_any(self),
            Type::Int32 => (fits_32_bits, "does not fit a 32-bit integer"),
            Type::Quantity => (is_quantity, "is not a quantity"),
            Type::Configuration => (is_map, "is not a map"),
        };
        let json = <&RawValue>::deserialize(deserializer)?.get();
        if json == "null" || is_readable(json) {
            return Ok(());
        }
        *self.found = Some(format!(" {problem}"));
        Err(D::Error::custom(problem))
    }
}

/// Borrowed, unless it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Check<'_> {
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
            let field = match self.expected {
                Type::Object(fields) => fields.iter().copied().find(|(name, _)| *name == key),
                Type::Map(value) => Some(("*", *value)),
                _ => return Err(A::Error::custom("not a map in the CRD")),
            };
            if let Some((name, expected)) = field {
                entries.next_value_seed(self.child(expected)).inspect_err(|_| self.prepend(&format!(".{name}")))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

fn is_map(json: &str) -> bool {
    json.starts_with('{')
}

/// Read as a float, because the API server also takes `3e9` and stores it as an integer.
fn fits_32_bits(json: &str) -> bool {
    json.parse().ok().is_none_or(|number: f64| (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&number))
}

fn is_quantity(json: &str) -> bool {
    json != r#""""#
}
