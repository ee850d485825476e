//! Formatting of lists, counts, times and untrusted text, for every report.

use std::{
    fmt::Display,
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

/// Names at most `limit` items and counts the rest, as in `a, b, c and 4 more`.
pub fn truncated_list<T: Display>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    truncated_join(items, limit, ", ")
}

/// Like [`truncated_list`], with another separator.
pub fn truncated_join<T: Display>(items: impl IntoIterator<Item = T>, limit: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(limit).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

/// A count with its noun, as in `1 error` or `2 errors`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Turns untrusted text into one line with no control characters, cut with `...` after `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    // Fast path: nearly all text is short printable ASCII, and a long report has a lot of it.
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !text.contains("  ");
    if is_plain && text.len() <= limit {
        return text.trim_ascii().into();
    }
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c)).filter(|word| !word.is_empty());
    let mut line = words.take(limit).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(limit) {
        line.truncate(end);
        line.push_str("...");
    }
    line
}

/// Writes each control character as an escape, such as `\n`.
///
/// Use it for names: [`one_line`] would drop the character, and make an invalid name look valid.
pub fn escaped(text: String) -> String {
    if !text.contains(is_unprintable) {
        return text;
    }
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Whether `c` can break a line, control a terminal or reorder the text around it.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Formats a duration as flags take it, as in `1m 30s`.
pub fn format_duration(duration: Duration) -> impl Display {
    humantime::format_duration(duration)
}

/// Formats an `Instant` in RFC 3339. The wall clock is read only once, so an instant always gives the same text.
pub fn timestamp(moment: Instant) -> String {
    static ANCHOR: LazyLock<(Instant, SystemTime)> = LazyLock::new(|| (Instant::now(), SystemTime::now()));
    let (anchor, wall) = *ANCHOR;
    let time = wall + moment.saturating_duration_since(anchor) - anchor.saturating_duration_since(moment);
    humantime::format_rfc3339_seconds(time).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_with_a_count() {
        assert_eq!(truncated_list(["a", "b"], 2), "a, b");
        assert_eq!(truncated_list(1..=500, 2), "1, 2 and 498 more");
    }

    #[test]
    fn foreign_text_loses_its_control_characters() {
        assert_eq!(one_line("a\x1b[2J\r\n\tb\u{9b}c\u{202e}d", 50), "a [2J b c d");
        assert_eq!(one_line("ééééé", 2), "éé...");
    }
}
