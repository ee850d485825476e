//! The loops that look at the operator itself: its configuration, its port, and its Lease.

use std::{
    io::ErrorKind,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::info;

use super::{Sidecar, stalls};
use crate::{
    http_client,
    k8s::{
        error::{ApiError, is_out_of_descriptors},
        lease,
    },
    spec::names::Target,
    state::{
        election::{Election, LEASE_POLL},
        failure_streak::FailureStreak,
        operator_health::HealthResult,
    },
};

const LOCAL_POLL: Duration = Duration::from_secs(2);
const PORT_DEADLINE: Duration = Duration::from_secs(2);
/// Above any request with its retries.
const STEP_DEADLINE: Duration = Duration::from_mins(5);

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    repeat(sidecar, "config", LOCAL_POLL, async |sidecar| follow_config(sidecar));
    repeat(sidecar, "port", LOCAL_POLL, sample_port);
    repeat(sidecar, "lease", LEASE_POLL, read_lease);
    repeat(sidecar, "stall", LOCAL_POLL, async |sidecar| stalls::start_due_checks(sidecar));
}

/// Runs `step` every `period`, or every `--interval` if that is shorter.
fn repeat(sidecar: &Rc<Sidecar>, name: &'static str, period: Duration, step: impl AsyncFn(&Rc<Sidecar>) + 'static) {
    let (sidecar, heartbeat) = (sidecar.clone(), sidecar.http.watchdog.heartbeat(name));
    let mut ticks = interval(period.min(sidecar.options.interval));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    tokio::task::spawn_local(async move {
        loop {
            heartbeat.beat(period + STEP_DEADLINE);
            ticks.tick().await;
            drop(timeout(STEP_DEADLINE, step(&sidecar)).await);
        }
    });
}

/// Reads the files whole each time: the kubelet swaps a symlink, which no look at one file's metadata would show.
fn follow_config(sidecar: &Sidecar) {
    let Some(read) = &sidecar.options.read_config else { return };
    let parsed = read().map(|parsed| sidecar.options.probe_spec.settle(parsed)).map_err(|error| format!("{error:#}"));
    let state = &mut *sidecar.state.borrow_mut();
    if state.config.update(parsed, Instant::now()) {
        info!("the operator's config has changed");
        sidecar.replan(state);
    }
}

async fn sample_port(sidecar: &Rc<Sidecar>) {
    let (running, disk) = {
        let config = &sidecar.state.borrow().config;
        (config.running.health_url.clone(), config.disk.health_url.clone())
    };
    let sample = match running.as_ref().or(disk.as_ref()).map(|url| http_client::url(url)) {
        Some(Ok(url)) => match timeout(PORT_DEADLINE, http_client::get(&url)).await {
            Err(_) => HealthResult::Slow,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => HealthResult::Closed,
            // That is our own trouble, and says nothing about the operator.
            Ok(Err(error)) if is_out_of_descriptors(&error) => return,
            // The kubelet's rule.
            Ok(Ok(response)) if response.status().as_u16() < 400 => HealthResult::Up,
            Ok(_) => HealthResult::Failing,
        },
        _ => return sidecar.state.borrow_mut().port.forget(),
    };
    let state = &mut *sidecar.state.borrow_mut();
    let before = (state.port.is_up(), state.port.is_down());
    if sample != HealthResult::Closed {
        state.config.confirmed_health_url = running.clone().or(disk);
    }
    // A port that the running operator does not have can only open after a restart.
    let restarted =
        if running.is_some() { state.port.record(sample, Instant::now()) } else { sample == HealthResult::Up };
    if restarted && state.config.restarted() {
        state.election = None;
        sidecar.replan(state);
    }
    if state.config.running.health_url != running {
        state.port.forget();
    }
    if before != (state.port.is_up(), state.port.is_down()) {
        sidecar.changed.notify_one();
    }
}

async fn read_lease(sidecar: &Rc<Sidecar>) {
    let target = {
        let state = sidecar.state.borrow();
        let own = state.access.plan.as_ref().map(|plan| plan.operator_namespace.clone());
        own.zip(state.config.running.lease.clone()).filter(|_| state.outage.is_none() && !state.access.refuses_leases())
    };
    let Some((namespace, name)) = target else {
        let state = &mut *sidecar.state.borrow_mut();
        state.election = None;
        state.lease_failing = None;
        return;
    };
    let read = lease::read(&sidecar.api, &namespace, &name).await;
    let state = &mut *sidecar.state.borrow_mut();
    match read {
        Ok(lease) => {
            state.lease_failing = None;
            Election::record(&mut state.election, lease, Instant::now());
        }
        Err(mut error) => {
            // Only a review may call something denied.
            if error.is(403) {
                error = ApiError::new("the API server would not return it");
                if state.lease_failing.is_none() {
                    state.access.mark_stale(&Target::In(namespace));
                }
            }
            FailureStreak::extend(&mut state.lease_failing, error, Instant::now());
        }
    }
}
