//! Label selectors: their syntax, and which labels they match.

use std::collections::BTreeMap;

/// A label selector. It matches the labels that meet all of its terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    condition: Condition,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    Exists,
    DoesNotExist,
    In(Vec<String>),
    NotIn(Vec<String>),
    LessThan(i64),
    GreaterThan(i64),
}

/// Whether the API server would accept `selector`.
pub fn is_valid(selector: &str) -> bool {
    Selector::parse(selector).is_some()
}

impl Selector {
    /// Parses a selector as `kubectl -l` takes it, or returns `None` if it is invalid. An empty one matches everything.
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().is_empty() {
            return Some(Self::default());
        }
        let mut depth = 0;
        let ends_a_term = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        text.split(ends_a_term).map(Term::parse).collect::<Option<_>>().map(Self)
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|term| term.condition.accepts(labels.get(&term.key)))
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let value = |text: &str| is_value(text).then(|| text.trim().to_owned());
        let mut comparisons = ["!=", "==", "=", "<", ">"].into_iter();
        let (key, condition) = if let Some((head, list)) = text.strip_suffix(')').and_then(|text| text.split_once('('))
        {
            let values = list.split(',').map(value).collect::<Option<_>>()?;
            match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => (key, Condition::In(values)),
                [key, "notin"] => (key, Condition::NotIn(values)),
                _ => return None,
            }
        } else if let Some((sign, (key, operand))) = comparisons.find_map(|sign| Some((sign, text.split_once(sign)?))) {
            let operand = value(operand)?;
            match sign {
                "!=" => (key, Condition::NotIn(vec![operand])),
                "<" => (key, Condition::LessThan(operand.parse().ok()?)),
                ">" => (key, Condition::GreaterThan(operand.parse().ok()?)),
                _ => (key, Condition::In(vec![operand])),
            }
        } else if let Some(key) = text.strip_prefix('!') {
            (key, Condition::DoesNotExist)
        } else {
            (text, Condition::Exists)
        };
        is_key(key).then(|| Self { key: key.trim().into(), condition })
    }
}

impl Condition {
    /// Whether a label's value meets the condition. `value` is `None` if the label is not set.
    fn accepts(&self, value: Option<&String>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::LessThan(limit) => number().is_some_and(|number| number < *limit),
            Self::GreaterThan(limit) => number().is_some_and(|number| number > *limit),
        }
    }
}

fn is_key(key: &str) -> bool {
    let key = key.trim();
    let name = key
        .split_once('/')
        .filter(|(prefix, _)| super::names::object_name(prefix).is_ok())
        .map_or(key, |(_, name)| name);
    !name.is_empty() && is_value(name)
}

fn is_value(value: &str) -> bool {
    let value = value.trim();
    let is_inner = |c| matches!(c, '-' | '_' | '.');
    value.len() <= 63
        && value.trim_matches(is_inner) == value
        && value.chars().all(|c| c.is_ascii_alphanumeric() || is_inner(c))
}

#[cfg(test)]
mod tests {
    use super::{Selector, is_valid};

    #[test]
    fn it_matches_as_the_api_server_does() {
        let labels = [("a".into(), "x".into()), ("n".into(), "5".into())].into();
        let matches = |text| Selector::parse(text).unwrap().matches(&labels);
        for text in ["", "a", "!b", "a=x", "a == x, n", "a!=y", "b!=y", "a in (x, y)", "b notin (x)", "n>4", "n<6"] {
            assert!(matches(text), "{text}");
        }
        for text in ["b", "!a", "a=y", "a=x,b", "a!=x", "b in (x)", "a notin (x)", "n>5", "a<1", "b="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn it_takes_what_the_api_server_takes() {
        for good in ["", "a", "! a", "a=", "a == b, c!=d", "x.io/a in (b, c),d notin(e)", "a in ()", "n>1"] {
            assert!(is_valid(good), "{good}");
        }
        for bad in ["a in b,c", "\"a=b\"", "a=b,", "a: b", "a=b c", "a in (b", "=b", "!a=b", "a=-b", "A_/b"] {
            assert!(!is_valid(bad), "{bad}");
        }
    }
}
