//! Keeps a plugin's credential, and runs the plugin again once that has expired or been rejected.

use std::{
    fmt::Display,
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use kube::config::ExecConfig;
use tokio::{sync::watch, time::timeout};

use super::exec::{self, Credential};
use crate::k8s::error::ApiError;

/// How long any result stands, so that a burst of requests and their retries share one run.
const RUN_SPACING: Duration = Duration::from_secs(2);

pub struct Plugin {
    exec: ExecConfig,
    request_timeout: Duration,
    state: watch::Sender<State>,
}

enum State {
    NotRun,
    Running,
    Ended { result: Result<Arc<Credential>, String>, at: Instant },
}

impl State {
    fn ended(result: anyhow::Result<Credential>) -> Self {
        Self::Ended { result: result.map(Arc::new).map_err(|error| format!("{error:#}")), at: Instant::now() }
    }

    fn needs_run(&self) -> bool {
        match self {
            Self::NotRun => true,
            Self::Running => false,
            Self::Ended { result, at } => {
                at.elapsed() >= RUN_SPACING && !result.as_ref().is_ok_and(|credential| credential.is_good())
            }
        }
    }
}

impl Plugin {
    pub fn new(exec: ExecConfig, request_timeout: Duration) -> Self {
        Self { exec, request_timeout, state: watch::Sender::new(State::NotRun) }
    }

    pub fn runs(&self, exec: &ExecConfig) -> bool {
        serde_json::to_value(&self.exec).ok() == serde_json::to_value(exec).ok()
    }

    pub fn error(&self, what_it_did: impl Display) -> ApiError {
        ApiError::no_credentials(format!("{} {what_it_did}", exec::name(&self.exec)))
    }

    /// If there is a terminal, runs the plugin now and blocks until it ends.
    pub fn log_in_at_terminal(&self) {
        if exec::terminal().is_some()
            && let Some(run) = self.start()
        {
            drop(run.join());
        }
    }

    pub async fn credential(&self) -> Result<Arc<Credential>, ApiError> {
        if self.state.borrow().needs_run() {
            self.start();
        }
        // Gives up before the request's own deadline does, which would blame the API server.
        let patience = self.request_timeout.mul_f64(0.9);
        let mut changes = self.state.subscribe();
        drop(timeout(patience, changes.wait_for(|state| matches!(state, State::Ended { .. }))).await);
        match &*self.state.borrow() {
            State::Ended { result, .. } => result.clone().map_err(|failure| self.error(failure)),
            State::NotRun | State::Running => Err(self.error(exec::too_slow(self.request_timeout))),
        }
    }

    /// Runs the plugin on a thread of its own, so that it outlasts a request that gives up and holds up no loop.
    fn start(&self) -> Option<JoinHandle<()>> {
        self.state.send_replace(State::Running);
        let (exec, request_timeout, state) = (self.exec.clone(), self.request_timeout, self.state.clone());
        let run = move || {
            state.send_replace(State::ended(crate::block_on(exec::run(&exec, request_timeout))));
        };
        match thread::Builder::new().name("plugin".into()).stack_size(crate::input::STACK_SIZE).spawn(run) {
            Ok(thread) => Some(thread),
            Err(error) => {
                self.state.send_replace(State::ended(Err(anyhow::anyhow!("cannot be started: {error}"))));
                None
            }
        }
    }
}
