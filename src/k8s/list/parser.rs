//! Splits the JSON of one page into its objects as it arrives, keeping only the part that is not parsed yet.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::ListMetadata;
use crate::k8s::{api::unexpected_response, error::ApiError};

/// The size limit of one object's JSON. etcd holds no object above 1.5 MiB, and escapes can make six times that.
pub const OBJECT_LIMIT: usize = 10 << 20;
/// The least input to buffer before parsing, because each pass wastes work on the incomplete object at its end.
const BATCH_SIZE: usize = 64 << 10;

/// What comes next in the page.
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
    unparsed_len: usize,
    expecting: Expecting,
    metadata: Option<ListMetadata>,
    has_items: bool,
}

impl PageParser {
    /// Takes the next chunk of the body, and passes complete objects to `visit`.
    pub fn push(&mut self, chunk: &[u8], visit: &mut dyn FnMut(&str)) -> Result<(), ApiError> {
        self.buffer.extend_from_slice(chunk);
        // Waiting for twice the input keeps the work on a large object linear.
        if self.buffer.len() >= (2 * self.unparsed_len).clamp(BATCH_SIZE, OBJECT_LIMIT + 1) {
            self.parse(visit);
        }
        if self.unparsed_len > OBJECT_LIMIT {
            return Err(ApiError::new(format!("a listed object is larger than {} MiB", OBJECT_LIMIT >> 20)));
        }
        Ok(())
    }

    /// Passes the last objects to `visit`, and checks that the page was complete.
    pub fn finish(mut self, visit: &mut dyn FnMut(&str)) -> Result<ListMetadata, ApiError> {
        self.parse(visit);
        let is_complete = self.expecting == Expecting::Nothing && self.has_items && self.buffer.trim_ascii().is_empty();
        match self.metadata {
            Some(metadata) if is_complete => Ok(metadata),
            _ => Err(unexpected_response()),
        }
    }

    /// Whether the buffer holds the start of an unusually large object.
    pub fn is_in_large_object(&self) -> bool {
        self.unparsed_len > BATCH_SIZE
    }

    fn parse(&mut self, visit: &mut dyn FnMut(&str)) {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut rest = buffer.as_slice();
        while let Some((expecting, remaining)) = self.step(rest, visit) {
            self.expecting = expecting;
            rest = remaining;
        }
        self.unparsed_len = rest.len();
        buffer.drain(..buffer.len() - self.unparsed_len);
        if !self.is_in_large_object() {
            buffer.shrink_to(2 * BATCH_SIZE);
        }
        self.buffer = buffer;
    }

    /// Reads what is expected, and returns what comes next with the rest of the input.
    ///
    /// `None` is input that is incomplete or malformed. The end of the body, or the size limit, tells which.
    fn step<'a>(&mut self, input: &'a [u8], visit: &mut dyn FnMut(&str)) -> Option<(Expecting, &'a [u8])> {
        let advance = |punctuation, next, input| Some((next, strip_punctuation(punctuation, input)?));
        match self.expecting {
            Expecting::Page => advance(b'{', Expecting::Field, input),
            Expecting::Field => self.parse_field(input),
            Expecting::Item => {
                if let Some(end) = advance(b']', Expecting::EndOfField, input) {
                    return Some(end);
                }
                let (item, rest) = parse_value::<&RawValue>(input)?;
                let next =
                    advance(b',', Expecting::Item, rest).or_else(|| advance(b']', Expecting::EndOfField, rest))?;
                visit(item.get());
                Some(next)
            }
            Expecting::EndOfField => {
                advance(b',', Expecting::Field, input).or_else(|| advance(b'}', Expecting::Nothing, input))
            }
            Expecting::Nothing => None,
        }
    }

    fn parse_field<'a>(&mut self, input: &'a [u8]) -> Option<(Expecting, &'a [u8])> {
        let (name, rest) = parse_value::<&str>(input)?;
        let input = strip_punctuation(b':', rest)?;
        if name == "items"
            && let Some(rest) = strip_punctuation(b'[', input)
        {
            self.has_items = true;
            return Some((Expecting::Item, rest));
        }
        // A number at the very end of the input may have more digits to come.
        let (content, rest) = parse_value::<&RawValue>(input).filter(|(_, rest)| !rest.is_empty())?;
        match name {
            "items" => self.has_items = content.get() == "null",
            "metadata" => self.metadata = serde_json::from_str(content.get()).ok(),
            _ => {}
        }
        Some((Expecting::EndOfField, rest))
    }
}

/// The input after this punctuation, if it starts with it.
fn strip_punctuation(punctuation: u8, input: &[u8]) -> Option<&[u8]> {
    input.trim_ascii_start().strip_prefix(&[punctuation])
}

/// The JSON value that the input starts with, and what follows it.
fn parse_value<'a, T: Deserialize<'a>>(input: &'a [u8]) -> Option<(T, &'a [u8])> {
    let mut values = serde_json::Deserializer::from_slice(input).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &input[values.byte_offset()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: [&str; 3] = [r#"{"a":"]},\"é\\","items":[{}]}"#, r#"{"b":-1.5e3,"metadata":null}"#, "{}"];

    /// Parses after every chunk, however short.
    fn read<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<(Vec<String>, ListMetadata), ApiError> {
        let mut parser = PageParser::default();
        let mut items = Vec::new();
        let mut visit = |item: &str| items.push(item.to_owned());
        for chunk in chunks {
            parser.push(chunk, &mut visit)?;
            parser.parse(&mut visit);
        }
        parser.finish(&mut visit).map(|metadata| (items, metadata))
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
                let (items, metadata) = read(page.as_bytes().chunks(size).chain([&b"\n"[..]]))?;
                assert_eq!(items, ITEMS);
                assert_eq!((metadata.resource_version.as_str(), metadata.continue_token.as_str()), ("7", "more"));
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
        let mut parser = PageParser::default();
        let mut count = 0;
        for chunk in page.as_bytes().chunks(16 << 10) {
            parser.push(chunk, &mut |_| count += 1)?;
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
