//! Starts tasks, each in a span, so that the log says which task wrote a line.

use tokio::task::{JoinHandle, spawn_local};
use tracing::{Instrument, Span, error_span};

/// The span has the highest level, so that no `--log-level` leaves it out.
pub fn span(name: &'static str) -> Span {
    error_span!(parent: None, "task", name = %name)
}

pub fn spawn(name: &'static str, work: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
    spawn_local(work.instrument(span(name)))
}

/// A task that runs until this is dropped.
pub struct AbortOnDrop(pub JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}
