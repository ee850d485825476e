//! The one place where users' files become text and values.

mod files;
mod helm;
mod objects;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_saphyr::{
    Error, Options,
    budget::BudgetBreach,
    options::{DuplicateKeyPolicy, NonFiniteFloatPolicy},
};

pub use self::{
    files::{PathFlag, Paths, has_manifest_extension},
    objects::RawObject,
};

pub const MIB: u64 = 1 << 20;
/// Manifests and profiles. A chart for 1,000 namespaces is about 4 MiB.
pub const MANIFEST_LIMIT: u64 = 64 * MIB;
/// Keeps clock arithmetic from overflowing.
pub const LONGEST_DURATION: Duration = Duration::from_hours(365 * 24);
/// The Flink CRDs, the deepest real input, nest 37 levels.
const NESTING_LIMIT: usize = 128;
/// How much text YAML aliases may add to what a file holds. Each use of an alias is a copy in memory.
const ALIAS_LIMIT: usize = 8 << 20;
/// What a thread needs to parse to that depth: as much as the main thread has.
pub const STACK_SIZE: usize = 8 << 20;

/// The text of a file, and what to call it in messages.
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Reads `path`, or standard input for `-`.
    pub fn read(path: &Path, limit: u64) -> Result<Self> {
        let name = Self::name_of(path);
        let mut text = String::new();
        let decode = |bytes: &mut dyn Read, size| {
            text.reserve(size);
            let buffer = vec![0; 64 << 10];
            DecodeReaderBytesBuilder::new()
                .encoding(Some(UTF_8))
                .bom_override(true)
                .build_with_buffer(bytes, buffer)?
                .read_to_string(&mut text)
        };
        read_within(path, limit, decode).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text })
    }

    fn name_of(path: &Path) -> String {
        if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
    }

    /// A file that holds one document in a format of ours, where a repeated key is a mistake.
    pub fn document<T: DeserializeOwned>(&self) -> Result<T> {
        let mut documents = parse_yaml(&self.text, DuplicateKeyPolicy::Error).with_context(|| self.name.clone())?;
        ensure!(documents.len() < 2, "{}: holds {} YAML documents, not one", self.name, documents.len());
        documents.pop().with_context(|| format!("{}: is empty", self.name))
    }
}

fn parse_yaml<T: DeserializeOwned>(text: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<T>> {
    serde_saphyr::from_multiple_with_options(text, options_for(text.len(), duplicates))
        .map_err(|error| describe_yaml_error(&error, text))
}

fn describe_yaml_error(error: &Error, text: &str) -> anyhow::Error {
    let cause = if let Error::AliasError { error, .. } = error { error } else { error };
    if matches!(cause, Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. }) {
        return anyhow!("it is too large: its aliases add more than the limit of {} MiB of text", ALIAS_LIMIT >> 20);
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Text copied from a web page has these, and they cannot be seen.
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => anyhow!("{message}; line {} has a no-break space, which is no space to YAML", index + 1),
        None => anyhow!(message),
    }
}

/// Hands `consume` the bytes, and their number where that is known.
pub fn read_within(
    path: &Path,
    limit: u64,
    consume: impl FnOnce(&mut dyn Read, usize) -> io::Result<usize>,
) -> Result<()> {
    let too_large = || format!("it is larger than the limit of {} MiB", limit / MIB);
    let (bytes, size): (Box<dyn Read>, _) = if path == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    ensure!(size <= limit, too_large());
    let mut bytes = bytes.take(limit + 1);
    consume(&mut bytes, size.try_into()?)?;
    ensure!(bytes.limit() > 0, too_large());
    Ok(())
}

/// For a text that fits in a ConfigMap.
pub fn yaml_options(duplicates: DuplicateKeyPolicy) -> Options {
    options_for(1 << 20, duplicates)
}

/// The size limit bounds plain YAML, so only nesting and aliases keep budgets of their own.
fn options_for(text_length: usize, duplicates: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: duplicates,
        strict_booleans: true,
        // kubectl leaves a git hash such as 12e4567 unquoted.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // A snippet could show a Secret that sits next to the mistake.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: NESTING_LIMIT,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: text_length + ALIAS_LIMIT,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Go writes an empty list as `null`, and so do templates with nothing to fill in.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= LONGEST_DURATION, "the limit is 365 days");
    Ok(duration)
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    duration(text).and_then(|duration| (!duration.is_zero()).then_some(duration).context("it must be more than zero"))
}
