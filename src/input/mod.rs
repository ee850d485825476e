//! Reading users' input: files in any supported encoding, YAML within limits, and durations.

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

/// The number of bytes in a mebibyte.
pub const MIB: u64 = 1 << 20;
/// The size limit of a manifest file or a profile. A chart for 1,000 namespaces is about 4 MiB.
pub const MANIFEST_LIMIT: u64 = 64 * MIB;
/// The longest duration accepted, so that clock arithmetic cannot overflow.
pub const LONGEST_DURATION: Duration = Duration::from_hours(365 * 24);
/// How deep YAML may nest. The Flink CRDs, the deepest real input, nest 37 levels.
const NESTING_LIMIT: usize = 128;
/// How much text YAML aliases may add to what a file holds. Each use of an alias is a copy in memory.
const ALIAS_LIMIT: usize = 8 << 20;
/// The stack that a thread needs to parse YAML at the nesting limit. It equals the main thread's.
pub const STACK_SIZE: usize = 8 << 20;

/// The text of a file, and what to call it in messages.
pub struct Source {
    /// The path, or `standard input`.
    pub name: String,
    /// The decoded content.
    pub text: String,
}

impl Source {
    /// Reads `path`, or standard input for `-`, up to `limit` bytes. It is UTF-8 unless a byte order mark says
    /// otherwise.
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

    /// Parses a file that must hold exactly one YAML document with no repeated key, such as a profile.
    pub fn document<T: DeserializeOwned>(&self) -> Result<T> {
        let mut documents = parse_yaml(&self.text, DuplicateKeyPolicy::Error).with_context(|| self.name.clone())?;
        ensure!(documents.len() < 2, "{}: holds {} YAML documents, not one", self.name, documents.len());
        documents.pop().with_context(|| format!("{}: is empty", self.name))
    }
}

/// Parses manifests that will be written out again. As in Kubernetes, `0644` is octal and `yes` is true.
pub fn kubernetes_yaml(text: &str) -> Result<Vec<serde_json::Value>> {
    let mut options = options_for(text.len(), DuplicateKeyPolicy::LastWins);
    options.legacy_octal_numbers = true;
    options.strict_booleans = false;
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| describe_yaml_error(&error, text))
}

fn parse_yaml<T: DeserializeOwned>(text: &str, duplicates: DuplicateKeyPolicy) -> Result<Vec<T>> {
    serde_saphyr::from_multiple_with_options(text, options_for(text.len(), duplicates))
        .map_err(|error| describe_yaml_error(&error, text))
}

/// Rewrites a parser error for users, and names the likely cause where the parser does not.
fn describe_yaml_error(error: &Error, text: &str) -> anyhow::Error {
    let cause = if let Error::AliasError { error, .. } = error { error } else { error };
    if matches!(cause, Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. }) {
        return anyhow!("it is too large: its aliases add more than the limit of {} MiB of text", ALIAS_LIMIT >> 20);
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Text copied from a web page often has no-break spaces, which look like ordinary ones.
    match text.lines().position(|line| line.contains('\u{a0}')) {
        Some(index) => anyhow!("{message}; line {} has a no-break space, which is no space to YAML", index + 1),
        None => anyhow!(message),
    }
}

/// Opens `path`, or standard input for `-`, and fails if it has more than `limit` bytes.
///
/// `consume` gets the reader and the file's size, which is 0 if unknown.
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

/// The parser's options for a text that fits in a ConfigMap.
pub fn yaml_options(duplicates: DuplicateKeyPolicy) -> Options {
    options_for(1 << 20, duplicates)
}

/// The parser's options for a text of this length. Only nesting and aliases are limited here, because the file size
/// limit already bounds everything else.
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

/// Deserializes `null` as the default value. Go writes an empty list as `null`, and so do empty templates.
pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Parses a duration such as `90s` or `2m`, up to [`LONGEST_DURATION`].
pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= LONGEST_DURATION, "the limit is 365 days");
    Ok(duration)
}

/// Like [`duration`], but refuses zero.
pub fn positive_duration(text: &str) -> Result<Duration> {
    let duration = duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}
