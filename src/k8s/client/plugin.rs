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

/// How long even a failed result is reused, so that a burst of requests and their retries share one run.
const MIN_RUN_INTERVAL: Duration = Duration::from_secs(2);

/// A kubeconfig's credential plugin, and the result of its last run.
pub struct Plugin {
    exec: ExecConfig,
    request_timeout: Duration,
    state: watch::Sender<RunState>,
}

enum RunState {
    NotRun,
    Running,
    Ended { result: Result<Arc<Credential>, String>, at: Instant },
}

impl RunState {
    fn ended(result: anyhow::Result<Credential>) -> Self {
        Self::Ended { result: result.map(Arc::new).map_err(|error| format!("{error:#}")), at: Instant::now() }
    }

    fn needs_run(&self) -> bool {
        match self {
            Self::NotRun => true,
            Self::Running => false,
            Self::Ended { result, at } => {
                at.elapsed() >= MIN_RUN_INTERVAL && !result.as_ref().is_ok_and(|credential| credential.is_usable())
            }
        }
    }
}

impl Plugin {
    pub fn new(exec: ExecConfig, request_timeout: Duration) -> Self {
        Self { exec, request_timeout, state: watch::Sender::new(RunState::NotRun) }
    }

    pub fn has_config(&self, exec: &ExecConfig) -> bool {
        serde_json::to_value(&self.exec).ok() == serde_json::to_value(exec).ok()
    }

    /// An error that names the plugin. `failure` is the rest of the sentence.
    pub fn error(&self, failure: impl Display) -> ApiError {
        ApiError::no_credentials(format!("{} {failure}", exec::name(&self.exec)))
    }

    /// If there is a terminal, runs the plugin now and blocks until it ends.
    pub fn log_in_at_terminal(&self) {
        if exec::terminal().is_some()
            && let Some(run) = self.start()
        {
            let _ = run.join();
        }
    }

    /// Returns the cached credential, running the plugin first if there is no usable one.
    pub async fn credential(&self) -> Result<Arc<Credential>, ApiError> {
        if self.state.borrow().needs_run() {
            self.start();
        }
        // Gives up before the request's own deadline does, which would blame the API server.
        let limit = self.request_timeout.mul_f64(0.9);
        let mut changes = self.state.subscribe();
        let _ = timeout(limit, changes.wait_for(|state| matches!(state, RunState::Ended { .. }))).await;
        match &*self.state.borrow() {
            RunState::Ended { result, .. } => result.clone().map_err(|failure| self.error(failure)),
            RunState::NotRun | RunState::Running => Err(self.error(exec::timeout_message(self.request_timeout))),
        }
    }

    /// Runs the plugin on a thread of its own, so that it outlasts a request that gives up and holds up no loop.
    fn start(&self) -> Option<JoinHandle<()>> {
        self.state.send_replace(RunState::Running);
        let exec = self.exec.clone();
        let request_timeout = self.request_timeout;
        let state = self.state.clone();
        let run = move || {
            state.send_replace(RunState::ended(crate::block_on(exec::run(&exec, request_timeout))));
        };
        match thread::Builder::new().name("plugin".into()).stack_size(crate::input::STACK_SIZE).spawn(run) {
            Ok(thread) => Some(thread),
            Err(error) => {
                self.state.send_replace(RunState::ended(Err(anyhow::anyhow!("cannot be started: {error}"))));
                None
            }
        }
    }
}
