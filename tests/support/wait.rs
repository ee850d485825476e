//! Waiting for conditions and futures.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Generous, as it only bounds how long a failing test takes.
pub const WAIT_LIMIT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(25);

/// Repeats `attempt` until it succeeds. A timeout panics with the last error.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(WAIT_LIMIT, what, attempt)
}

#[track_caller]
pub fn eventually_within<T, E: Display>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < limit, "waited {limit:?} for {what}; last saw:\n{last}"),
        }
        std::thread::sleep(POLL);
    }
}

/// Runs a future, and the tasks that it spawns, on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Turns a condition on `seen` into an attempt for [`eventually`].
pub fn require<T>(seen: T, condition: impl FnOnce(&T) -> bool) -> Result<T, T> {
    if condition(&seen) { Ok(seen) } else { Err(seen) }
}
