//! The tasks that poll the operator itself: `config` reads its files, `port` its health port, and `lease` its Lease.

use std::{io::ErrorKind, rc::Rc, time::Duration};

use tokio::time::{Interval, MissedTickBehavior, interval, timeout};
use tracing::info;

use super::{Sidecar, task};
use crate::{
    http_client,
    k8s::{error::is_out_of_descriptors, lease},
    spec::names::Namespace,
    state::{State, election::LEASE_POLL, observation::Observation, operator_health::HealthResult},
};

const LOCAL_POLL: Duration = Duration::from_secs(2);
const PORT_DEADLINE: Duration = Duration::from_secs(2);
/// Longer than any request with its retries.
const STEP_DEADLINE: Duration = Duration::from_mins(5);

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    repeat(sidecar, "config", LOCAL_POLL, async |sidecar| read_config(sidecar));
    repeat(sidecar, "port", LOCAL_POLL, check_port);
    repeat(sidecar, "lease", LEASE_POLL, read_lease);
}

/// Ticks every `period`, with no burst to make up for ticks that were missed.
pub(super) fn ticker(period: Duration) -> Interval {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

/// Runs `step` every `period`, or every `--interval` if that is shorter.
fn repeat(sidecar: &Rc<Sidecar>, name: &'static str, period: Duration, step: impl AsyncFn(&Sidecar) + 'static) {
    let sidecar = sidecar.clone();
    let heartbeat = sidecar.http.watchdog.heartbeat(name);
    let mut ticks = ticker(period.min(sidecar.options.interval));
    task::spawn(name, async move {
        loop {
            heartbeat.beat(period + STEP_DEADLINE);
            ticks.tick().await;
            // A step that times out is tried again at the next tick.
            let _ = timeout(STEP_DEADLINE, step(&sidecar)).await;
        }
    });
}

/// Reads the files whole each time: the kubelet swaps a symlink, which no look at one file's metadata would show.
fn read_config(sidecar: &Sidecar) {
    let Some(read) = &sidecar.options.read_config else { return };
    let parsed =
        read().map(|parsed| sidecar.options.probe_spec.effective_config(parsed)).map_err(|error| format!("{error:#}"));
    let has_changed = sidecar.store.observe(Observation::ConfigRead(parsed));
    if has_changed {
        info!("the operator's config has changed");
    }
}

/// Asks the running operator's port. If it has none, asks the one on disk, which opens at its next start.
async fn check_port(sidecar: &Sidecar) {
    let running_url = sidecar.store.read().config.running.health_url.clone();
    let is_running_url = running_url.is_some();
    let url = running_url.or_else(|| sidecar.store.read().config.disk.health_url.clone());
    let uri = url.as_deref().and_then(|url| http_client::url(url).ok());
    let (Some(url), Some(uri)) = (url, uri) else {
        sidecar.store.observe(Observation::NoPort);
        return;
    };
    let result = match timeout(PORT_DEADLINE, http_client::get(&uri, http_client::RESPONSE_LIMIT)).await {
        Err(_) => HealthResult::Slow,
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => HealthResult::Closed,
        // That is our own problem, and says nothing about the operator.
        Ok(Err(error)) if is_out_of_descriptors(&error) => return,
        // The kubelet too takes any status below 400 for a success.
        Ok(Ok(response)) if response.status().as_u16() < 400 => HealthResult::Up,
        Ok(_) => HealthResult::Failing,
    };
    sidecar.store.observe(Observation::PortChecked { url, is_running_url, result });
}

async fn read_lease(sidecar: &Sidecar) {
    let lease = lease_to_read(&sidecar.store.read());
    let observation = match lease {
        Some((namespace, name)) => Observation::LeaseRead(lease::read(&sidecar.api, &namespace, &name).await),
        None => Observation::LeaseSkipped,
    };
    sidecar.store.observe(observation);
}

/// The Lease's namespace and name, unless there is none, or a read is sure to fail.
fn lease_to_read(state: &State) -> Option<(Namespace, String)> {
    if state.outage.is_some() || state.access.is_lease_denied() {
        return None;
    }
    Some((state.access.plan.as_ref()?.lease_namespace.clone(), state.config.running.lease.clone()?))
}
