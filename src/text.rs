//! Small pieces of wording that every report shares.

use std::{
    fmt::Display,
    sync::LazyLock,
    time::{Duration, Instant, SystemTime},
};

/// `a, b, c and 4 more`: at most `most` items by name.
pub fn truncated_list<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    truncated_join(items, most, ", ")
}

pub fn truncated_join<T: Display>(items: impl IntoIterator<Item = T>, most: usize, separator: &str) -> String {
    let mut items = items.into_iter();
    let named = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => named,
        rest => format!("{named} and {rest} more"),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Somebody else's text as one line of at most `most` characters that cannot steer a terminal.
pub fn one_line(text: &str, most: usize) -> String {
    // Nearly all text is like this already, and a long report has much of it.
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !text.contains("  ");
    if is_plain && text.len() <= most {
        return text.trim_ascii().into();
    }
    let words = text.split(|c: char| c.is_whitespace() || is_unprintable(c)).filter(|word| !word.is_empty());
    let mut line = words.take(most).collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(most) {
        line.truncate(end);
        line.push_str("...");
    }
    line
}

/// Writes each control character as an escape, such as `\n`.
/// For names, where [`one_line`] would make a wrong one look right.
pub fn escaped(text: String) -> String {
    if !text.contains(is_unprintable) {
        return text;
    }
    text.chars().map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Whether `c` can break a line, steer a terminal or reorder the text around it.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn format_duration(duration: Duration) -> impl Display {
    humantime::format_duration(duration)
}

/// A moment of our monotonic clock in RFC 3339. One anchor keeps a moment's text the same each time.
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
