//! Shares the state among the tasks of one thread.

use std::{
    cell::{Ref, RefCell},
    time::Instant,
};

use tokio::sync::watch;
use tracing::debug;

use super::{State, observation::Observation};

/// Tasks can read the state, send observations, and wait for changes. They cannot write to it in any other way.
pub struct Store {
    state: RefCell<State>,
    urgent_changes: watch::Sender<()>,
}

impl Store {
    pub fn new(state: State) -> Self {
        Self { state: RefCell::new(state), urgent_changes: watch::Sender::new(()) }
    }

    /// The state as it is now. It must be released before the next `.await` or [`Self::observe`].
    pub fn read(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    /// Applies an observation. Returns whether it was urgent, in which case the waiting tasks are woken.
    pub fn observe(&self, observation: Observation) -> bool {
        if let Some(name) = observation.log_name() {
            debug!("observed: {name}");
        }
        let is_urgent = self.state.borrow_mut().apply(observation, Instant::now());
        if is_urgent {
            self.urgent_changes.send_replace(());
        }
        is_urgent
    }

    /// A receiver that is woken by each urgent change from now on.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.urgent_changes.subscribe()
    }

    /// Waits until `condition` holds. It is tested now, and after each urgent change.
    pub async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        let mut changes = self.subscribe();
        while !condition(&self.read()) {
            // This cannot fail, because we hold the sender.
            let _ = changes.changed().await;
        }
    }

    pub fn into_state(self) -> State {
        self.state.into_inner()
    }
}
