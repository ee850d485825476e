//! Splits the JSON of one page into its objects as it arrives, keeping only what has not been handed over.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Position;
use crate::k8s::{api::unexpected_answer, error::ApiError};

/// etcd holds no object above 1.5 MiB, and JSON's escapes can make six times that of it.
pub const OBJECT_LIMIT: usize = 10 << 20;
/// Each pass ends in a vain attempt at an incomplete object, so passes wait for at least this much input.
const BATCH_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    Page,
    Field,
    Item,
    /// A comma or the page's closing brace.
    EndOfField,
    Nothing,
}

#[derive(Default)]
pub struct PageParser {
    buffer: Vec<u8>,
    /// How much of the buffer the last pass could not use.
    left_over: usize,
    expecting: Expecting,
    position: Option<Position>,
    has_items: bool,
}

impl PageParser {
    /// Takes the next piece of the body, and hands over objects that are complete.
    pub fn push(&mut self, piece: &[u8], visit: &mut dyn FnMut(&str)) -> Result<(), ApiError> {
        self.buffer.extend_from_slice(piece);
        // Waiting for twice the input keeps the work on a large object linear.
        if self.buffer.len() >= (2 * self.left_over).clamp(BATCH_SIZE, OBJECT_LIMIT + 1) {
            self.parse(visit);
        }
        if self.left_over > OBJECT_LIMIT {
            return Err(ApiError::new(format!("a listed object is larger than {} MiB", OBJECT_LIMIT >> 20)));
        }
        Ok(())
    }

    /// Hands over the last objects, and checks that the page was whole.
    pub fn finish(mut self, visit: &mut dyn FnMut(&str)) -> Result<Position, ApiError> {
        self.parse(visit);
        let is_whole = self.expecting == Expecting::Nothing && self.has_items && self.buffer.trim_ascii().is_empty();
        self.position.filter(|_| is_whole).ok_or_else(unexpected_answer)
    }

    /// Whether an object has begun that is larger than most.
    pub fn is_in_large_object(&self) -> bool {
        self.left_over > BATCH_SIZE
    }

    fn parse(&mut self, visit: &mut dyn FnMut(&str)) {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut rest = buffer.as_slice();
        while let Some((expecting, after)) = self.step(rest, visit) {
            (self.expecting, rest) = (expecting, after);
        }
        self.left_over = rest.len();
        buffer.drain(..buffer.len() - self.left_over);
        if !self.is_in_large_object() {
            buffer.shrink_to(2 * BATCH_SIZE);
        }
        self.buffer = buffer;
    }

    /// Reads what is expected, and returns what comes next with the rest of the input.
    ///
    /// `None` is input that is incomplete or malformed. The end of the body, or the size limit, tells which.
    fn step<'a>(&mut self, input: &'a [u8], visit: &mut dyn FnMut(&str)) -> Option<(Expecting, &'a [u8])> {
        let on = |sign, next, input| Some((next, after(sign, input)?));
        match self.expecting {
            Expecting::Page => on(b'{', Expecting::Field, input),
            Expecting::Field => self.field(input),
            Expecting::Item => {
                if let Some(end) = on(b']', Expecting::EndOfField, input) {
                    return Some(end);
                }
                let (item, rest) = value::<&RawValue>(input)?;
                let next = on(b',', Expecting::Item, rest).or_else(|| on(b']', Expecting::EndOfField, rest))?;
                visit(item.get());
                Some(next)
            }
            Expecting::EndOfField => on(b',', Expecting::Field, input).or_else(|| on(b'}', Expecting::Nothing, input)),
            Expecting::Nothing => None,
        }
    }

    fn field<'a>(&mut self, input: &'a [u8]) -> Option<(Expecting, &'a [u8])> {
        let (name, rest) = value::<&str>(input)?;
        let input = after(b':', rest)?;
        if name == "items"
            && let Some(rest) = after(b'[', input)
        {
            self.has_items = true;
            return Some((Expecting::Item, rest));
        }
        // A number at the very end of the input may have more digits to come.
        let (content, rest) = value::<&RawValue>(input).filter(|(_, rest)| !rest.is_empty())?;
        match name {
            "items" => self.has_items = content.get() == "null",
            "metadata" => self.position = serde_json::from_str(content.get()).ok(),
            _ => {}
        }
        Some((Expecting::EndOfField, rest))
    }
}

/// The input after this punctuation, if it starts with it.
fn after(sign: u8, input: &[u8]) -> Option<&[u8]> {
    input.trim_ascii_start().strip_prefix(&[sign])
}

/// The JSON value that the input starts with, and what follows it.
fn value<'a, T: Deserialize<'a>>(input: &'a [u8]) -> Option<(T, &'a [u8])> {
    let mut values = serde_json::Deserializer::from_slice(input).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &input[values.byte_offset()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: [&str; 3] = [r#"{"a":"]},\"é\\","items":[{}]}"#, r#"{"b":-1.5e3,"metadata":null}"#, "{}"];

    /// Parses after every piece, however short.
    fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<(Vec<String>, Position), ApiError> {
        let (mut parser, mut items) = (PageParser::default(), Vec::new());
        let mut visit = |item: &str| items.push(item.to_owned());
        for piece in pieces {
            parser.push(piece, &mut visit)?;
            parser.parse(&mut visit);
        }
        parser.finish(&mut visit).map(|position| (items, position))
    }

    fn pages() -> [String; 2] {
        let metadata = r#""metadata":{"resourceVersion":"7","continue":"more"}"#;
        [
            format!(r#"{{"kind":"List",{metadata},"count":123,"items":[{}]}}"#, ITEMS.join(",")),
            format!("{{\n \"items\" : [\n {}\n ] ,\n {metadata}\n}}", ITEMS.join(" ,\n ")),
        ]
    }

    #[test]
    fn a_page_reads_the_same_in_pieces_of_any_size() -> Result<(), ApiError> {
        for page in pages() {
            for size in 1..=page.len() {
                let (items, position) = read(page.as_bytes().chunks(size).chain([&b"\n"[..]]))?;
                assert_eq!(items, ITEMS);
                assert_eq!((position.resource_version.as_str(), position.next.as_str()), ("7", "more"));
            }
        }
        Ok(())
    }

    #[test]
    fn a_page_that_is_cut_anywhere_is_an_error() {
        for page in pages() {
            assert!((0..page.len()).all(|end| read([&page.as_bytes()[..end]]).is_err()));
        }
    }

    #[test]
    fn only_a_list_counts_as_an_empty_list() {
        let is_empty = |page: &str| read([page.as_bytes()]).is_ok_and(|(items, _)| items.is_empty());
        assert!(is_empty(r#"{"metadata":{},"items":[]}"#) && is_empty(r#"{"metadata":{},"items":null}"#));
        let others = [
            "{}",
            "null",
            "<html>",
            r#"{"metadata":{}}"#,
            r#"{"items":[]}"#,
            r#"{"metadata":{},"items":{}}"#,
            r#"{"metadata":{},"items":[{"a"}]}"#,
            r#"{"metadata":{},"items":[]}{}"#,
        ];
        for page in others {
            assert!(!is_empty(page), "{page}");
        }
    }

    #[test]
    fn the_buffer_holds_at_most_twice_the_largest_object() -> Result<(), ApiError> {
        let item = format!(r#"{{"a":"{}"}}"#, "x".repeat(300_000));
        let page = format!(r#"{{"metadata":{{}},"items":[{}]}}"#, [item.as_str(); 20].join(","));
        let (mut parser, mut count) = (PageParser::default(), 0);
        for piece in page.as_bytes().chunks(16 << 10) {
            parser.push(piece, &mut |_| count += 1)?;
            assert!(parser.buffer.len() <= 2 * item.len());
        }
        parser.finish(&mut |_| count += 1)?;
        assert_eq!(count, 20);
        Ok(())
    }

    #[test]
    fn an_object_with_no_end_is_cut_off() -> Result<(), ApiError> {
        let mut parser = PageParser::default();
        parser.push(br#"{"items":[{"a":""#, &mut |_| ())?;
        let mebibyte = vec![b'x'; 1 << 20];
        let taken = (0..64).take_while(|_| parser.push(&mebibyte, &mut |_| ()).is_ok()).count();
        assert_eq!(taken + 1, OBJECT_LIMIT >> 20);
        Ok(())
    }
}
