//! The sidecar's log, on standard error.
//!
//! A thread of its own does the writing, so that a pipe that nobody reads holds up nothing else. Lines wait for that
//! thread in a bounded queue, and those that do not fit are dropped and counted.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use tracing::{Level, error, warn};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

const MOST_QUEUED_LINES: usize = 512;
/// How long an exit waits for the last lines. With the port's drain, that stays within a second of the signal.
const FLUSH_DEADLINE: Duration = Duration::from_millis(500);

/// Lines that are in the queue or being written.
static PENDING: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

/// Held for as long as the sidecar logs. Dropping it waits a short time for the last lines to be written.
pub struct Log;

impl Drop for Log {
    fn drop(&mut self) {
        flush();
    }
}

pub fn start(format: LogFormat, level: LogLevel) -> Log {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let (sender, receiver) = sync_channel(MOST_QUEUED_LINES);
    thread::spawn(move || write_lines(&receiver));

    // Only this crate is logged. Libraries log every failed request, some with the body of the answer.
    let log = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = fmt::layer().with_writer(Arc::new(LogQueue(sender))).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Text => log.with(lines).init(),
        LogFormat::Json => log.with(lines.json().flatten_event(true).with_span_list(false)).init(),
    }
    // The default hook writes to standard error itself, and would wait there for ever.
    std::panic::set_hook(Box::new(|panic| {
        error!("{panic}");
        flush();
    }));
    Log
}

/// How many lines were lost because standard error did not take them.
pub fn dropped_lines() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

/// Takes one whole line with each write, and never waits.
struct LogQueue(SyncSender<Vec<u8>>);

impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        PENDING.fetch_add(1, Ordering::Relaxed);
        if self.0.try_send(line.to_vec()).is_err() {
            PENDING.fetch_sub(1, Ordering::Relaxed);
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_lines(lines: &Receiver<Vec<u8>>) {
    let mut reported = 0;
    for line in lines {
        let written = io::stderr().write_all(&line).is_ok();
        let dropped = DROPPED.fetch_add(u64::from(!written), Ordering::Relaxed);
        let caught_up = written && PENDING.load(Ordering::Relaxed) == 1;
        if caught_up && dropped > reported {
            let _in_span = super::task::span("log").entered();
            warn!(lines = dropped - reported, "log lines were dropped because standard error did not take them");
            reported = dropped;
        }
        PENDING.fetch_sub(1, Ordering::Relaxed);
    }
}

fn flush() {
    let start = Instant::now();
    while PENDING.load(Ordering::Relaxed) > 0 && start.elapsed() < FLUSH_DEADLINE {
        thread::sleep(Duration::from_millis(1));
    }
}
