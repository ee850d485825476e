//! The `self` check: each loop promises when it will be heard from next.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::{task::JoinHandle, time::Instant};

/// A throttled or swapped-out container is slow, not stuck.
const SLACK: Duration = Duration::from_secs(30);

/// Each loop's deadline; `None` once it has stopped.
#[derive(Clone, Default)]
pub struct Vitals(Arc<Mutex<BTreeMap<&'static str, Option<Instant>>>>);

/// Held by a loop that must never end. Dropping it, as a panic does, fails the check for good.
pub struct Pulse(Vitals, &'static str);

impl Vitals {
    pub fn pulse(&self, name: &'static str) -> Pulse {
        let pulse = Pulse(self.clone(), name);
        pulse.beat(Duration::ZERO);
        pulse
    }

    pub fn stopped(&self, name: &'static str) {
        self.loops().insert(name, None);
    }

    pub fn failure(&self) -> Option<String> {
        self.loops().iter().find_map(|(name, deadline)| match deadline {
            None => Some(format!("LoopStopped: the {name} loop has ended")),
            Some(deadline) => (Instant::now() > *deadline).then(|| format!("LoopStopped: the {name} loop is stuck")),
        })
    }

    fn loops(&self) -> MutexGuard<'_, BTreeMap<&'static str, Option<Instant>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pulse {
    pub fn beat(&self, next_within: Duration) {
        self.0.loops().insert(self.1, Some(Instant::now() + next_within + SLACK));
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        self.0.stopped(self.1);
    }
}

/// A watch that runs until this is dropped. If it ends by itself, which takes a panic, `self` fails.
pub struct Task(JoinHandle<()>);

impl Task {
    pub fn spawn(vitals: &Vitals, watch: impl Future<Output = ()> + 'static) -> Self {
        let vitals = vitals.clone();
        Self(tokio::task::spawn_local(AssertUnwindSafe(watch).catch_unwind().map(move |_| vitals.stopped("watch"))))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
