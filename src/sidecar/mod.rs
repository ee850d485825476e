//! `probe serve`.
//!
//! One thread talks to the cluster and owns the facts. Another serves the port from the last published
//! [`Report`], so nothing that the first does, or fails to do, can delay a probe.

pub mod config_volume;
mod endpoints;
pub mod logging;
mod metrics;
mod observing;
mod reviewing;
mod server;
mod stalls;
pub mod status;
mod triggers;
mod watchdog;
mod watching;

use std::{
    cell::RefCell,
    collections::BTreeSet,
    net::TcpListener,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{Notify, mpsc, oneshot},
    time::sleep,
};
use tracing::{info, warn};

pub use self::server::listen;
use self::{
    endpoints::{HttpState, PageRequest},
    triggers::Triggers,
    watchdog::Heartbeat,
    watching::Watches,
};
use crate::{
    health::{
        finding::Finding,
        report::{Judge, Report},
    },
    k8s::{api::Api, connection::Connection, watch::WatchLimiter},
    spec::{probe_spec::ProbeSpec, settings::ReadConfig},
    state::{Policy, State, config::OperatorConfig, objects::ObjectChecks},
    workloads::WorkloadStore,
};

/// Long enough to fail a probe that is under way, and well within the promised second.
const DRAIN: Duration = Duration::from_millis(250);
/// Verdicts that depend on the clock move at this pace.
const JUDGE_PERIOD: Duration = Duration::from_secs(1);
/// Changes that come together are judged together.
const JUDGE_SPACING: Duration = Duration::from_millis(25);
const REQUESTS_AT_ONCE: usize = 8;

pub struct SidecarOptions {
    pub connection: Connection,
    pub probe_spec: ProbeSpec,
    pub read_config: Option<ReadConfig>,
    pub object_checks: ObjectChecks,
    pub workloads: Option<RefCell<Box<dyn WorkloadStore>>>,
    pub policy: Policy,
    pub interval: Duration,
    /// The time between two reviews in steady state.
    pub tick: Duration,
}

/// What the gathering tasks share. They all run on one thread.
struct Sidecar {
    options: SidecarOptions,
    api: Api,
    state: RefCell<State>,
    limiter: WatchLimiter,
    http: Arc<HttpState>,
    /// Facts have changed in a way that a probe should show at once.
    changed: Notify,
    /// Something has been marked stale.
    review_now: Notify,
    /// A review may have left the existence of a namespace to be checked.
    look_now: Notify,
    /// The RBAC kinds whose changes we are seeing as they happen.
    rbac_watches: RefCell<BTreeSet<&'static str>>,
}

impl Sidecar {
    fn replan(&self, state: &mut State) {
        state.access.plan_is_stale = true;
        self.review_now.notify_one();
    }
}

/// Serves until a signal comes. Only bad input is an error. `operator_config` is the operator's config at start.
pub async fn run(
    listener: TcpListener,
    config: kube::Config,
    operator_config: OperatorConfig,
    options: SidecarOptions,
) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };
    let (http, pages) = HttpState::new();
    let (refuse, refused) = oneshot::channel();
    let gather = {
        let (http, heartbeat) = (http.clone(), http.watchdog.heartbeat("judge"));
        move || {
            http.watchdog.guard_this_thread("gathering");
            refuse.send(crate::block_on(gather(config, operator_config, options, http, heartbeat, pages)))
        }
    };
    std::thread::Builder::new()
        .name("gather".into())
        .stack_size(crate::input::STACK_SIZE)
        .spawn(gather)
        .context("cannot start a thread")?;

    info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    tokio::spawn(server::serve(tokio::net::TcpListener::from_std(listener)?, http.clone()));
    tokio::select! {
        Ok(Err(bad_input)) = refused => return Err(bad_input),
        () = stop() => info!("shutting down"),
    }
    http.begin_shutdown();
    tokio::select! { () = sleep(DRAIN) => (), () = stop() => () }
    Ok(())
}

async fn gather(
    config: kube::Config,
    operator_config: OperatorConfig,
    options: SidecarOptions,
    http: Arc<HttpState>,
    heartbeat: Heartbeat,
    pages: mpsc::Receiver<PageRequest>,
) -> Result<()> {
    let api = Api::new(&options.connection, config, REQUESTS_AT_ONCE)?;
    let sidecar = Rc::new(Sidecar {
        options,
        api,
        state: RefCell::new(State { config: operator_config, ..State::default() }),
        limiter: WatchLimiter::default(),
        http,
        changed: Notify::new(),
        review_now: Notify::new(),
        look_now: Notify::new(),
        rbac_watches: RefCell::default(),
    });
    observing::start(&sidecar);
    tokio::task::spawn_local(judge(sidecar.clone(), heartbeat, pages));
    reviewing::run(sidecar).await
}

/// Turns facts into the published report, and renders the pages that need more than the report.
async fn judge(sidecar: Rc<Sidecar>, heartbeat: Heartbeat, mut pages: mpsc::Receiver<PageRequest>) {
    let sidecar = &sidecar;
    let mut judge = Judge::new(sidecar.options.policy.clone());
    let (mut watches, mut triggers) = (Watches::default(), Triggers::default());
    let mut requested: Option<PageRequest> = None;
    let mut logged = Arc::<Report>::default();
    loop {
        heartbeat.beat(JUDGE_PERIOD);
        watches.reconcile(sidecar);
        triggers.reconcile(sidecar);
        let report = Arc::new(judge.assess(&mut sidecar.state.borrow_mut(), Instant::now()));
        let is_reviewing = sidecar.state.borrow().access.has_stale_answers();
        if is_reviewing {
            sidecar.review_now.notify_one();
        }
        sidecar.http.publish(report.clone());
        // A finding grows with each namespace of a burst, and only where it ends is news.
        let is_held_up = {
            let state = sidecar.state.borrow();
            state.outage.is_some() || state.config.never_read
        };
        if !is_reviewing || is_held_up {
            log_changes(&logged, &report);
            logged = report.clone();
        }

        // A page shows the same moment as the probes do.
        if let Some((page, reply)) = requested.take() {
            drop(reply.send(page.render(sidecar, &report)));
        }
        let changed = async {
            sleep(JUDGE_SPACING).await;
            drop(tokio::time::timeout(JUDGE_PERIOD, sidecar.changed.notified()).await);
        };
        requested = tokio::select! { () = changed => None, request = pages.recv() => request };
    }
}

fn log_changes(before: &Report, now: &Report) {
    // Failing watches join and leave one by one, which is not news each time.
    let same = |a: &Finding, b: &Finding| {
        (a.reason, a.severity) == (b.reason, b.severity) && (a.reason.is_inconclusive() || a.summary == b.summary)
    };
    for gone in before.findings.iter().filter(|old| !now.findings.iter().any(|new| old.is_continued_by(new))) {
        info!(reason = ?gone.reason, namespaces = %crate::text::truncated_list(&gone.namespaces, 5), "resolved");
    }
    for new in now.findings.iter().filter(|new| !before.findings.iter().any(|old| same(old, new))) {
        let Finding { reason, summary, fix, details, .. } = new;
        let detail = details.first().map(String::as_str);
        if new.is_error() {
            tracing::error!(?reason, detail, fix, "{summary}");
        } else {
            warn!(?reason, detail, fix, "{summary}");
        }
    }
    if let Some(cause) = now.restart_for.as_ref().filter(|_| before.restart_for.is_none()) {
        tracing::error!(cause, "failing /livez, since a restart of the operator is safe");
    }
    if now.is_ready() != before.is_ready() {
        info!("{}", if now.is_ready() { "ready" } else { "not ready" });
    }
}
