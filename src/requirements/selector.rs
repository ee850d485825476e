//! The syntax of a label selector.

/// Whether the API server would take it.
pub fn is_valid(selector: &str) -> bool {
    let mut depth = 0;
    let ends_a_term = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    selector.trim().is_empty() || selector.split(ends_a_term).all(is_term)
}

fn is_term(term: &str) -> bool {
    if let Some((head, values)) = term.trim_end().strip_suffix(')').and_then(|term| term.split_once('(')) {
        let words: Vec<_> = head.split_whitespace().collect();
        return matches!(words[..], [key, "in" | "notin"] if is_key(key)) && values.split(',').all(is_value);
    }
    match ["!=", "==", "=", "<", ">"].into_iter().find_map(|operator| term.split_once(operator)) {
        Some((key, value)) => is_key(key) && is_value(value),
        None => is_key(term.trim_start().strip_prefix('!').unwrap_or(term)),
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
    use super::is_valid;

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
