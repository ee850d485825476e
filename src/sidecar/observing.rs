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
    cluster::lease,
    http_client,
    judge::{
        election::{Election, LEASE_POLL},
        operator::Sample,
        trouble::{Failing, Trouble, is_out_of_descriptors},
    },
    requirements::names::Place,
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
    let (sidecar, pulse) = (sidecar.clone(), sidecar.board.vitals.pulse(name));
    let mut ticks = interval(period.min(sidecar.options.interval));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    tokio::task::spawn_local(async move {
        loop {
            pulse.beat(period + STEP_DEADLINE);
            ticks.tick().await;
            drop(timeout(STEP_DEADLINE, step(&sidecar)).await);
        }
    });
}

/// Reads the files whole each time: the kubelet swaps a symlink, which no look at one file's metadata would show.
fn follow_config(sidecar: &Sidecar) {
    let Some(read) = &sidecar.options.read_config else { return };
    let reading = read().map(|reading| sidecar.options.intent.settle(reading)).map_err(|error| format!("{error:#}"));
    let facts = &mut *sidecar.facts.borrow_mut();
    if facts.config.update(reading, Instant::now()) {
        info!("the operator's config has changed");
        sidecar.replan(facts);
    }
}

async fn sample_port(sidecar: &Rc<Sidecar>) {
    let (running, disk) = {
        let config = &sidecar.facts.borrow().config;
        (config.running.health_url.clone(), config.disk.health_url.clone())
    };
    let sample = match running.as_ref().or(disk.as_ref()).map(|url| http_client::url(url)) {
        Some(Ok(url)) => match timeout(PORT_DEADLINE, http_client::get(&url)).await {
            Err(_) => Sample::Slow,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Sample::Closed,
            // That is our own trouble, and says nothing about the operator.
            Ok(Err(error)) if is_out_of_descriptors(&error) => return,
            // The kubelet's rule.
            Ok(Ok(response)) if response.status().as_u16() < 400 => Sample::Up,
            Ok(_) => Sample::Failing,
        },
        _ => return sidecar.facts.borrow_mut().port.forget(),
    };
    let facts = &mut *sidecar.facts.borrow_mut();
    let before = (facts.port.is_up(), facts.port.is_down());
    if sample != Sample::Closed {
        facts.config.confirmed_health_url = running.clone().or(disk);
    }
    // A port that the running operator does not have can only open after a restart.
    let restarted = if running.is_some() { facts.port.record(sample, Instant::now()) } else { sample == Sample::Up };
    if restarted && facts.config.restarted() {
        facts.election = None;
        sidecar.replan(facts);
    }
    if facts.config.running.health_url != running {
        facts.port.forget();
    }
    if before != (facts.port.is_up(), facts.port.is_down()) {
        sidecar.changed.notify_one();
    }
}

async fn read_lease(sidecar: &Rc<Sidecar>) {
    let target = {
        let facts = sidecar.facts.borrow();
        let own = facts.ledger.plan.as_ref().map(|plan| plan.own.clone());
        own.zip(facts.config.running.lease.clone()).filter(|_| facts.outage.is_none() && !facts.ledger.refuses_leases())
    };
    let Some((namespace, name)) = target else {
        let facts = &mut *sidecar.facts.borrow_mut();
        facts.election = None;
        facts.lease_failing = None;
        return;
    };
    let read = lease::read(&sidecar.api, &namespace, &name).await;
    let facts = &mut *sidecar.facts.borrow_mut();
    match read {
        Ok(lease) => {
            facts.lease_failing = None;
            Election::record(&mut facts.election, lease, Instant::now());
        }
        Err(mut trouble) => {
            // Only a review may call something denied.
            if trouble.is(403) {
                trouble = Trouble::new("the API server would not return it");
                if facts.lease_failing.is_none() {
                    facts.ledger.mark_stale(&Place::In(namespace));
                }
            }
            Failing::extend(&mut facts.lease_failing, trouble, Instant::now());
        }
    }
}
