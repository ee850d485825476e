//! The `reports` task: assesses the state, publishes the report, and carries out the actions that it asks for.

use std::{
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tracing::{debug, error, info, warn};

use super::{
    Sidecar, endpoints::PageRequest, rbac_watches::RbacWatchTasks, stalls, watchdog::Heartbeat, watches::WatchTasks,
};
use crate::{
    health::{self, Action, finding::Finding, report::Report},
    state::{State, observation::Observation},
    text::truncated_list,
};

/// With no urgent change, a report is made this often, so that timers take effect.
const ROUTINE_PERIOD: Duration = Duration::from_secs(1);
/// The least time between two reports, so that changes that come together are assessed together.
const SHORTEST_PERIOD: Duration = Duration::from_millis(25);
/// While thousands of watches open, a report takes a while and is due all the time. The pause after it is then this
/// many times as long, so that reports leave most of the thread to the watches.
const FIRST_PASS_PAUSE_FACTOR: u32 = 8;

pub(super) async fn run(sidecar: Rc<Sidecar>, heartbeat: Heartbeat, mut page_requests: mpsc::Receiver<PageRequest>) {
    let mut watches = WatchTasks::default();
    let mut rbac_watches = RbacWatchTasks::default();
    let mut changes = sidecar.store.subscribe();
    let mut page_request: Option<PageRequest> = None;
    let mut logged = Arc::<Report>::default();
    loop {
        heartbeat.beat(ROUTINE_PERIOD);
        let started_at = Instant::now();
        // The watches come first, so that no report takes a watch that has yet to start for one that is not wanted.
        watches.sync(&sidecar);
        rbac_watches.sync(&sidecar);
        let report = Arc::new(assess_and_act(&sidecar));
        sidecar.http.publish(report.clone());
        changes.mark_unchanged();
        let pause = if report.first_pass_done {
            SHORTEST_PERIOD
        } else {
            (started_at.elapsed() * FIRST_PASS_PAUSE_FACTOR).clamp(SHORTEST_PERIOD, ROUTINE_PERIOD / 4)
        };

        if !is_in_review_burst(&sidecar.store.read()) {
            log_changes(&logged, &report);
            logged = report.clone();
        }
        // A page is rendered here, so that it shows the same moment as the probes do.
        if let Some((page, reply)) = page_request.take() {
            // The client may have gone.
            let _ = reply.send(page.render(&sidecar, &report));
        }

        let report_is_due = async {
            sleep(pause).await;
            let _ = timeout(ROUTINE_PERIOD, changes.changed()).await;
        };
        page_request = tokio::select! { () = report_is_due => None, request = page_requests.recv() => request };
    }
}

fn assess_and_act(sidecar: &Rc<Sidecar>) -> Report {
    sidecar.store.observe(Observation::Tick);
    let (report, actions) = health::assess(&sidecar.store.read(), Instant::now());
    for action in actions {
        sidecar.store.observe(action.observation());
        match action {
            Action::Remember(_) => {}
            // The `reviews` task takes up whatever is marked stale.
            Action::ReviewEverything => debug!("reviewing every namespace before a restart is called safe"),
            Action::CheckStall(check) => {
                debug!(resource = check.id.watch.resource, namespace = %check.id.namespace, "checking for a stall");
                stalls::start_check(sidecar, check);
            }
        }
    }
    report
}

/// Whether many answers are coming in. A finding then grows with each namespace, and only its final form is logged.
fn is_in_review_burst(state: &State) -> bool {
    state.access.has_stale_answers() && state.outage.is_none() && !state.config.never_read
}

fn log_changes(before: &Report, now: &Report) {
    for gone in before.findings.iter().filter(|old| !now.findings.iter().any(|new| old.is_continued_by(new))) {
        info!(reason = %gone.reason, namespaces = %truncated_list(&gone.namespaces, 5), "resolved");
    }
    // Failing watches join and leave a finding one by one, which is not logged each time.
    let is_same = |old: &Finding, new: &Finding| {
        old.reason == new.reason
            && old.severity == new.severity
            && (old.reason.is_inconclusive() || old.summary == new.summary)
    };
    for new in now.findings.iter().filter(|new| !before.findings.iter().any(|old| is_same(old, new))) {
        let Finding { reason, summary, fix, details, .. } = new;
        let detail = details.first().map(String::as_str);
        if new.is_error() {
            error!(%reason, detail, fix, "{summary}");
        } else {
            warn!(%reason, detail, fix, "{summary}");
        }
    }
    if let (None, Some(cause)) = (&before.livez_failure, &now.livez_failure) {
        error!(cause, "failing /livez, since a restart of the operator is safe");
    }
    if now.is_ready() != before.is_ready() {
        info!("{}", if now.is_ready() { "ready" } else { "not ready" });
    }
}
