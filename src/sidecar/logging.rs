//! The sidecar's log, on standard error.

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Held for as long as the sidecar logs.
pub struct Log;

pub fn start(format: LogFormat) -> Log {
    // Libraries log every failed request, some with the body of the answer. Ours logs changes.
    let log = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true)).init(),
    }
    Log
}
