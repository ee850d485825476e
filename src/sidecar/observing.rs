//! The loops that look at the operator itself: its configuration, its port, its Lease and its traces.

use std::{
    io::ErrorKind,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::info;

use super::Sidecar;
use crate::{
    cluster::{inquest, lease, list::Collection},
    http_client,
    judge::{
        ledger::Verdict,
        operator::{Election, LEASE_POLL, Port, Sample},
        stall::Inquest,
    },
    requirements::{names::Place, rules::Permission},
};

const LOCAL_POLL: Duration = Duration::from_secs(2);
const PORT_DEADLINE: Duration = Duration::from_secs(2);
/// An inquest may list many pages.
const STEP_DEADLINE: Duration = Duration::from_mins(5);

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    repeat(sidecar, "config", LOCAL_POLL, async |sidecar| follow_config(sidecar));
    repeat(sidecar, "port", LOCAL_POLL, sample_port);
    repeat(sidecar, "lease", LEASE_POLL, read_lease);
    repeat(sidecar, "stall", LOCAL_POLL, hold_inquest);
}

/// Runs `step` every `period`, or every `--interval` if that is shorter.
fn repeat(sidecar: &Rc<Sidecar>, name: &'static str, period: Duration, step: impl AsyncFn(&Sidecar) + 'static) {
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
    if sidecar.facts.borrow_mut().config.update(reading, Instant::now()) {
        info!("the operator's config has changed");
        sidecar.replan();
    }
}

async fn sample_port(sidecar: &Sidecar) {
    let (running, disk) = {
        let config = &sidecar.facts.borrow().config;
        (config.running.health_url.clone(), config.disk.health_url.clone())
    };
    let sample = match running.as_ref().or(disk.as_ref()).map(|url| http_client::url(url)) {
        Some(Ok(url)) => match timeout(PORT_DEADLINE, http_client::get(&url)).await {
            Err(_) => Sample::Slow,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => Sample::Closed,
            // The kubelet's rule.
            Ok(Ok(response)) if response.status().as_u16() < 400 => Sample::Up,
            Ok(_) => Sample::Failing,
        },
        _ => return sidecar.facts.borrow_mut().port = Port::default(),
    };
    let facts = &mut *sidecar.facts.borrow_mut();
    let before = (facts.port.is_up(), facts.port.is_down());
    // A port that the running operator does not have can only open after a restart.
    let restarted = if running.is_some() { facts.port.record(sample, Instant::now()) } else { sample == Sample::Up };
    if restarted && facts.config.restarted() {
        facts.election = None;
        sidecar.replan();
    }
    if before != (facts.port.is_up(), facts.port.is_down()) {
        sidecar.changed.notify_one();
    }
}

async fn read_lease(sidecar: &Sidecar) {
    let target = {
        let facts = sidecar.facts.borrow();
        let own = facts.ledger.plan.as_ref().map(|plan| plan.own.clone());
        own.zip(facts.config.running.lease.clone()).filter(|_| facts.outage.is_none() && !facts.ledger.refuses_leases())
    };
    let read = match target {
        Some((namespace, name)) => lease::read(&sidecar.api, &namespace, &name).await.ok(),
        None => None,
    };
    let election = &mut sidecar.facts.borrow_mut().election;
    match read {
        Some(lease) => Election::record(election, lease, Instant::now()),
        None => *election = None,
    }
}

async fn hold_inquest(sidecar: &Sidecar) {
    let stall_after = sidecar.options.policy.stall_after;
    let Some(inquest) = sidecar.facts.borrow().stalls.next_inquest(stall_after, Instant::now()) else { return };
    let result = async {
        let Inquest { queue, object } = &inquest;
        let (need, collection, verbs) = {
            let facts = sidecar.facts.borrow();
            let need = facts.watches.get(&queue.watch)?.need.clone();
            let watched = super::watching::collection(&facts, &queue.watch, &need)?;
            let path = need.kind.as_ref()?.path(&Place::In(queue.namespace.clone()));
            let standing = facts.ledger.places.get(&queue.watch.place)?;
            let refused = |verb: &str| {
                standing.verdict(&Permission { verb: verb.into(), ..need.permission.clone() }) == Verdict::Denied
            };
            let verbs: Vec<_> = ["patch", "update"].into_iter().filter(|verb| !refused(verb)).collect();
            (need, Collection { path, metadata_only: false, ..watched }, verbs)
        };

        let uid = object.as_ref().map(|(_, uid)| uid.as_str());
        inquest::hold(&sidecar.api, &collection, need.follow()?.mark.as_ref()?, uid, &verbs).await.ok()
    }
    .await;
    sidecar.facts.borrow_mut().stalls.hear(&inquest, result, stall_after, Instant::now());
    sidecar.changed.notify_one();
}
