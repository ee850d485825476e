//! The `publish` task: writes each resource's verdict into its annotations.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use http::Method;
use serde_json::json;
use tracing::warn;

use super::{Sidecar, polls::ticker, task};
use crate::{
    k8s::api::ApiRequest,
    state::{State, election::Leader, observation::Observation},
    workloads::store::Write,
};

const PERIOD: Duration = Duration::from_secs(1);
/// With no change to any resource, they are gone through this often, for the verdicts that time alone changes.
const QUIET_PERIOD: Duration = Duration::from_secs(3);
const WRITES_IN_A_PERIOD: usize = 5;
/// After a refusal, until a write works again. A missing permission would otherwise keep us at the full rate.
const WRITES_AFTER_A_REFUSAL: usize = 1;
const FIELD_MANAGER: &str = "operator-probe";
/// A refusal is logged at most this often.
const LOG_PERIOD: Duration = Duration::from_mins(10);

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    if sidecar.store.read().workloads.as_ref().is_some_and(|workloads| workloads.writes.is_some()) {
        task::spawn("publish", run(sidecar.clone()));
    }
}

async fn run(sidecar: Rc<Sidecar>) {
    let mut ticks = ticker(PERIOD);
    // The revision of the resources when nothing was due, and when that was.
    let mut quiet: Option<(u64, Instant)> = None;
    let mut logged_at: Option<Instant> = None;
    loop {
        ticks.tick().await;
        let writes = {
            let state = sidecar.store.read();
            let Some(workloads) = &state.workloads else { return };
            let refusal = workloads.writes.as_ref().and_then(|counts| counts.last_refusal.as_ref());
            if let Some(refusal) = refusal.filter(|_| logged_at.is_none_or(|at| at.elapsed() > LOG_PERIOD)) {
                warn!("cannot publish the verdict of {refusal}");
                logged_at = Some(Instant::now());
            }
            let is_quiet = quiet.is_some_and(|(seen, at)| seen == workloads.revision && at.elapsed() < QUIET_PERIOD);
            if is_quiet || !may_write(&state) {
                continue;
            }
            let limit = if refusal.is_some() { WRITES_AFTER_A_REFUSAL } else { WRITES_IN_A_PERIOD };
            let writes = workloads.due_writes(&state.workload_view(Instant::now()), limit);
            quiet = writes.is_empty().then(|| (workloads.revision, Instant::now()));
            writes
        };
        for write in writes {
            sidecar.store.observe(Observation::WriteStarted(&write));
            // Each has its own task, so that a webhook that hangs in one namespace holds up no other.
            task::spawn("publish", send(sidecar.clone(), write));
        }
    }
}

/// Only the active replica writes, since each has timers of its own.
fn may_write(state: &State) -> bool {
    state.outage.is_none() && state.leader(Instant::now()) == Leader::ThisPod
}

/// The version makes the server refuse the patch if the resource has changed since it was judged.
async fn send(sidecar: Rc<Sidecar>, write: Write) {
    let patch = json!({"metadata": {"resourceVersion": write.resource_version, "annotations": write.annotations}});
    let request = ApiRequest::send(Method::PATCH, &write.path, &patch).query("fieldManager", FIELD_MANAGER);
    let result = sidecar.api.fetch_once(&request).await.map(drop);
    sidecar.store.observe(Observation::WriteEnded(&write, result));
}
