//! The tasks that gather evidence under `--workloads`: `evidence` from the API server, `runtime` from the jobs' own APIs.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::time::sleep;

use super::{Sidecar, polls::ticker, task};
use crate::{
    spec::rules::Permission,
    state::{access::AccessDecision, observation::Observation},
    workloads::{
        Depth, Investigation,
        evidence::Source,
        runtime_client::{Route, RuntimeClient},
        store::Due,
        time::now,
    },
};

/// How often all resources are gone through, to find those that are due.
const SCAN_PERIOD: Duration = Duration::from_secs(5);
/// A look at the cluster takes two requests, so this keeps them below one a second.
const CLUSTER_PAUSE: Duration = Duration::from_millis(2500);
const CLUSTER_BATCH: usize = 4;
/// Two calls a second in all.
const RUNTIME_PAUSE: Duration = Duration::from_millis(500);
/// They run side by side, so that one that hangs holds up no other.
const RUNTIME_BATCH: usize = 10;

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    if sidecar.store.read().workloads.is_none() {
        return;
    }
    task::spawn("evidence", look_at_cluster(sidecar.clone()));
    if sidecar.options.calls_runtimes {
        task::spawn("runtime", look_at_runtimes(sidecar.clone()));
    }
}

async fn look_at_cluster(sidecar: Rc<Sidecar>) {
    let mut scans = ticker(SCAN_PERIOD);
    loop {
        scans.tick().await;
        for due in find_due(&sidecar, Source::Cluster, CLUSTER_BATCH) {
            look(&sidecar, Source::Cluster, due, None).await;
            sleep(CLUSTER_PAUSE).await;
        }
    }
}

async fn look_at_runtimes(sidecar: Rc<Sidecar>) {
    let client = RuntimeClient::new(Route::Direct, RUNTIME_PAUSE);
    let mut scans = ticker(SCAN_PERIOD);
    loop {
        scans.tick().await;
        let batch = find_due(&sidecar, Source::Runtime, RUNTIME_BATCH);
        join_all(batch.into_iter().map(|due| look(&sidecar, Source::Runtime, due, Some(&client)))).await;
    }
}

fn find_due(sidecar: &Sidecar, source: Source, limit: usize) -> Vec<Due> {
    let (due, settled) = {
        let state = sidecar.store.read();
        let Some(workloads) = state.workloads.as_ref().filter(|_| state.outage.is_none()) else { return Vec::new() };
        workloads.due(&state.workload_view(Instant::now()), source, limit)
    };
    for due in settled {
        sidecar.store.observe(Observation::EvidenceRead(&due, source, None));
    }
    due
}

async fn look(sidecar: &Sidecar, source: Source, due: Due, runtime: Option<&RuntimeClient>) {
    let gathering = {
        let state = sidecar.store.read();
        let Some(tracked) = state.workloads.as_ref().and_then(|workloads| workloads.get(&due)) else { return };
        let access = state.access.targets.get(&due.watch.target);
        let may_list = |resource| {
            access.is_some_and(|access| {
                access.decision(&Permission::new("list", "", resource)) == AccessDecision::Allowed
            })
        };
        let investigation = Investigation {
            api: &sidecar.api,
            runtime,
            impersonator: None,
            depth: Depth::Sidecar,
            may_list_pods: may_list("pods"),
            may_list_events: may_list("events"),
            events: None,
            earlier: tracked.evidence(source).cloned(),
            rollout: due.rollout,
            now: now(),
        };
        tracked.resource.investigate(source, investigation)
    };
    let mut evidence = gathering.await;
    // A call may have waited for its turn, and the pause before the next look counts from when it was made.
    evidence.read_at = now();
    sidecar.store.observe(Observation::EvidenceRead(&due, source, Some(evidence)));
}
