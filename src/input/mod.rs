//! The one place where users' files become text and values.

mod objects;

use std::{fs::File, io::Read, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::{Options, options::DuplicateKeyPolicy};

pub use self::objects::Object;

pub const MIB: u64 = 1 << 20;
/// Manifests and profiles. A chart for 1,000 namespaces is about 4 MiB.
pub const MANIFEST_LIMIT: u64 = 64 * MIB;
/// Keeps clock arithmetic from overflowing.
pub const LONGEST_DURATION: Duration = Duration::from_hours(365 * 24);
/// The Flink CRDs, the deepest real input, nest 37 levels.
const NESTING_LIMIT: usize = 128;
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
        let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
        let bytes = read_bytes(path, limit).with_context(|| format!("cannot read {name}"))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        Ok(Self { name, text })
    }

    /// A file that holds one document in a format of ours, where a repeated key is a mistake.
    pub fn document<T: DeserializeOwned>(&self) -> Result<T> {
        let mut documents = self.parse(DuplicateKeyPolicy::Error)?;
        ensure!(documents.len() < 2, "{}: holds {} YAML documents, not one", self.name, documents.len());
        documents.pop().with_context(|| format!("{}: is empty", self.name))
    }

    fn parse<T: DeserializeOwned>(&self, duplicates: DuplicateKeyPolicy) -> Result<Vec<T>> {
        serde_saphyr::from_multiple_with_options(&self.text, yaml_options(duplicates)).map_err(|error| {
            anyhow!("{}: {}", self.name, error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })
    }
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let too_large = || format!("it is larger than the limit of {} MiB", limit / MIB);
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().take(limit + 1).read_to_end(&mut bytes)?;
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= limit, too_large());
        file.take(limit + 1).read_to_end(&mut bytes)?;
    }
    ensure!(bytes.len() as u64 <= limit, too_large());
    Ok(bytes)
}

/// The size limit bounds plain YAML, so only nesting and aliases keep budgets of their own.
pub fn yaml_options(duplicates: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: duplicates,
        strict_booleans: true,
        // A snippet could show a Secret that sits next to the mistake.
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: NESTING_LIMIT,
            max_documents: usize::MAX,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(duration <= LONGEST_DURATION, "the limit is 365 days");
    Ok(duration)
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    duration(text).and_then(|duration| (!duration.is_zero()).then_some(duration).context("it must be more than zero"))
}
