//! The `self` check. Each loop says when its next heartbeat is due, and one that misses it, or panics, fails `/livez`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// A throttled or swapped-out container is slow, not stuck.
const SLACK: Duration = Duration::from_secs(30);

/// Each loop's deadline; `None` once it has stopped.
#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<BTreeMap<&'static str, Option<Instant>>>>);

/// Held by a loop that must never end.
pub struct Heartbeat(Watchdog, &'static str);

impl Watchdog {
    pub fn heartbeat(&self, name: &'static str) -> Heartbeat {
        let heartbeat = Heartbeat(self.clone(), name);
        heartbeat.beat(Duration::ZERO);
        heartbeat
    }

    /// From now on a panic in this thread, in any of its tasks, fails the check for good. The port stays open to say so.
    pub fn guard_this_thread(&self, name: &'static str) {
        let watchdog = self.clone();
        let guarded = std::thread::current().id();
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let is_guarded = std::thread::current().id() == guarded;
            // The check fails first, because reporting may have to wait for standard error.
            if is_guarded {
                watchdog.loops().insert(name, None);
            }
            report(panic);
            if is_guarded {
                // Returning would abort the process.
                while cfg!(panic = "abort") {
                    std::thread::park();
                }
            }
        }));
    }

    pub fn failure(&self) -> Option<String> {
        let loops = self.loops();
        let (name, deadline) = loops.iter().min_by_key(|(_, deadline)| **deadline)?;
        match deadline {
            None => Some(format!("LoopStopped: the {name} loop has panicked; see the log")),
            Some(deadline) => (Instant::now() > *deadline).then(|| format!("LoopStopped: the {name} loop is stuck")),
        }
    }

    fn loops(&self) -> MutexGuard<'_, BTreeMap<&'static str, Option<Instant>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Heartbeat {
    pub fn beat(&self, next_within: Duration) {
        self.0.loops().insert(self.1, Some(Instant::now() + next_within + SLACK));
    }
}
