//! Reads one value as Flink's `ConfigurationUtils` does.

use std::{collections::BTreeSet, time::Duration};

use super::{keys::Type, standard};
use crate::spec::selector;

impl Type {
    /// Whether the operator accepts `text` as a value of this type.
    ///
    /// With `config.yaml`, Flink tries a list or a map as YAML before it tries its own syntax.
    pub(super) fn allows(self, text: &str, is_yaml: bool) -> bool {
        match self {
            Self::Boolean => boolean(text).is_some(),
            Self::Integer { least, most } => text.parse().is_ok_and(|number| (least..=most).contains(&number)),
            Self::Decimal => is_decimal(text) || is_yaml && matches!(text, ".inf" | "-.inf" | ".nan"),
            Self::Duration => duration(text).is_some(),
            Self::Milliseconds { least } => milliseconds(text).is_some_and(|count| count >= least),
            Self::OneOf(words) => words.iter().any(|word| word.eq_ignore_ascii_case(text)),
            Self::List => is_yaml && standard::is_list(text) || split(text, ';').is_some(),
            Self::Map => is_yaml && standard::is_map(text) || is_map(text),
            Self::LabelSelector => selector::is_valid(text),
            Self::Uri => is_uri(text),
        }
    }

    /// Describes the accepted values. Completes "write ...".
    pub(super) fn description(self) -> String {
        match self {
            Self::Boolean => "true or false".into(),
            Self::Integer { least: i32::MIN, .. } => "a whole number of 32 bits, with no decimal point".into(),
            Self::Integer { least, most } => format!("a whole number from {least} to {most}"),
            Self::Decimal => "a number such as 1.5".into(),
            Self::Duration | Self::Milliseconds { least: 0 } => "a duration such as 30 s or 5 min".into(),
            Self::Milliseconds { least } => format!("a duration of at least {least} ms, such as 30 s or 5 min"),
            Self::OneOf(words) => format!("one of {}", words.join(", ")),
            Self::List => "a list such as a;b, with every quote closed".into(),
            Self::Map => "a map such as a:1,b:2, with each key once".into(),
            Self::LabelSelector => "a label selector".into(),
            Self::Uri => "a URI such as s3://bucket".into(),
        }
    }
}

/// Java's `trim`.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

pub fn boolean(text: &str) -> Option<bool> {
    text.to_lowercase().parse().ok()
}

/// Parses a duration: digits, then one optional unit.
/// There are no fractions or compounds, and `mins`, `hr` and `us` are not units.
pub fn duration(text: &str) -> Option<Duration> {
    let text = trim(text);
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match trim(unit).to_lowercase().as_str() {
        "d" | "day" | "days" => Duration::from_hours(24),
        "h" | "hour" | "hours" => Duration::from_hours(1),
        "m" | "min" | "minute" | "minutes" => Duration::from_mins(1),
        "s" | "sec" | "secs" | "second" | "seconds" => Duration::from_secs(1),
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => Duration::from_millis(1),
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => Duration::from_micros(1),
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => Duration::from_nanos(1),
        _ => return None,
    };
    // Java holds both the count and the seconds in a signed 64-bit number.
    let nanos = unit.as_nanos() * u128::try_from(number.parse::<i64>().ok()?).ok()?;
    i64::try_from(nanos / 1_000_000_000).is_ok().then(|| Duration::from_nanos_u128(nanos))
}

fn milliseconds(text: &str) -> Option<i64> {
    duration(text)?.as_millis().try_into().ok()
}

/// Java's `Double.parseDouble`, without its hexadecimal form.
fn is_decimal(text: &str) -> bool {
    let text = trim(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let number = unsigned.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(unsigned);
    let starts_as_number = number.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    matches!(unsigned, "NaN" | "Infinity") || starts_as_number && number.parse::<f64>().is_ok()
}

/// Whether `java.net.URI` accepts it. It refuses a stray character, a bad scheme, or a scheme with nothing after it.
fn is_uri(text: &str) -> bool {
    let is_stray = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if text.contains(is_stray) || !text.split('%').skip(1).all(is_escape) {
        return false;
    }
    match text.split_once(':') {
        Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => {
            scheme.starts_with(|c: char| c.is_ascii_alphabetic())
                && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
                && !matches!(rest, "" | "//")
        }
        _ => true,
    }
}

/// Whether it is a map such as `a:1,b:2`, with no key repeated.
fn is_map(text: &str) -> bool {
    let mut keys = BTreeSet::new();
    let is_new_pair =
        |entry: &String| matches!(split(entry, ':').as_deref(), Some([key, _]) if keys.insert(key.clone()));
    split(text, ',').is_some_and(|entries| entries.iter().all(is_new_pair))
}

/// Splits at each `separator` outside quotes. As in Flink, an empty first or last item is dropped.
/// `None` if a quote is not closed, or does not end its item.
fn split(text: &str, separator: char) -> Option<Vec<String>> {
    let mut items = Vec::new();
    let mut rest = trim(text);
    rest = trim(rest.strip_prefix(separator).unwrap_or(rest));
    while !rest.is_empty() {
        let (item, after) = if let Some(quote @ ('"' | '\'')) = rest.chars().next() {
            unquote(rest, quote)?
        } else {
            let (item, after) = rest.split_at(rest.find(separator).unwrap_or(rest.len()));
            (trim(item).to_owned(), after)
        };
        items.push(item);
        rest = trim(after);
        if !rest.is_empty() {
            rest = trim(rest.strip_prefix(separator)?);
        }
    }
    Some(items)
}

/// The quoted item at the start of `text`, and what follows it. A doubled quote stands for one.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix(quote) {
        let (part, after) = inside.split_once(quote)?;
        parts.push(part);
        rest = after;
    }
    Some((parts.join(&quote.to_string()), rest))
}
