//! `probe serve`: its tasks, and its HTTP port.
//!
//! One thread runs the tasks and owns the state. Another serves the port from the last published report, so nothing
//! that the first does, or fails to do, can delay a probe.

pub mod config_volume;
mod endpoints;
mod evidence;
pub mod logging;
mod metrics;
mod polls;
mod publish;
mod rbac_watches;
mod reports;
mod reviews;
mod server;
mod stalls;
pub mod status;
mod task;
mod watchdog;
mod watches;
mod webhook;

use std::{net::TcpListener, rc::Rc, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, oneshot},
    time::sleep,
};
use tracing::{Instrument, info};

pub use self::server::listen;
use self::{
    endpoints::{HttpState, PageRequest},
    watchdog::Heartbeat,
};
use crate::{
    k8s::{api::Api, connection::Connection, watch::WatchLimiter},
    spec::{probe_spec::ProbeSpec, settings::ReadConfig},
    state::{State, objects::ObjectChecks, store::Store},
};

/// How long the port stays open after a signal: enough to fail a probe in progress, and well within a second.
const DRAIN: Duration = Duration::from_millis(250);
const REQUESTS_AT_ONCE: usize = 8;

pub struct SidecarOptions {
    pub connection: Connection,
    pub probe_spec: ProbeSpec,
    pub read_config: Option<ReadConfig>,
    pub object_checks: ObjectChecks,
    /// How often each namespace should be reviewed.
    pub interval: Duration,
    /// The time between two reviews in steady state.
    pub tick: Duration,
    /// Whether to ask the jobs' own REST APIs, under `--workloads`.
    pub calls_runtimes: bool,
}

/// What the tasks share. They all run on one thread.
struct Sidecar {
    options: SidecarOptions,
    store: Store,
    api: Api,
    watch_limiter: WatchLimiter,
    http: Arc<HttpState>,
}

/// Serves until a signal comes. Only bad input is an error.
pub async fn run(listener: TcpListener, client: kube::Config, state: State, options: SidecarOptions) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next_signal = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let (http, page_requests) = HttpState::new();
    let (report_end, tasks_ended) = oneshot::channel();
    let tasks = {
        let http = http.clone();
        // Registered here, so that `/livez` fails even if the thread never gets as far as its first report.
        let heartbeat = http.watchdog.heartbeat("reports");
        move || {
            http.watchdog.guard_this_thread("task");
            report_end.send(crate::block_on(run_tasks(client, state, options, http, heartbeat, page_requests)))
        }
    };
    std::thread::Builder::new()
        .name("tasks".into())
        .stack_size(crate::input::STACK_SIZE)
        .spawn(tasks)
        .context("cannot start a thread")?;

    let serve = async {
        info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
        tokio::spawn(server::serve(tokio::net::TcpListener::from_std(listener)?, http.clone()));
        tokio::select! {
            Ok(Err(bad_input)) = tasks_ended => return Err(bad_input),
            () = next_signal() => info!("shutting down"),
        }
        http.begin_shutdown();
        tokio::select! { () = sleep(DRAIN) => (), () = next_signal() => () }
        Ok(())
    };
    serve.instrument(task::span("http")).await
}

/// Ends only on bad input.
async fn run_tasks(
    client: kube::Config,
    state: State,
    options: SidecarOptions,
    http: Arc<HttpState>,
    reports_heartbeat: Heartbeat,
    page_requests: mpsc::Receiver<PageRequest>,
) -> Result<()> {
    let api = Api::new(&options.connection, client, REQUESTS_AT_ONCE)?;
    let store = Store::new(state);
    let sidecar = Rc::new(Sidecar { options, store, api, watch_limiter: WatchLimiter::default(), http });
    polls::start(&sidecar);
    webhook::start(&sidecar);
    evidence::start(&sidecar);
    publish::start(&sidecar);
    task::spawn("reports", reports::run(sidecar.clone(), reports_heartbeat, page_requests));
    reviews::run(&sidecar).await
}
