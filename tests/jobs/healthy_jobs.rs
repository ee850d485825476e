//! Twenty ordinary starts and upgrades, during which nothing may be called Degraded or Failed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::install::{Install, TENANT};
use crate::job::Job;
use crate::sidecar::repeat_during;
use crate::supplied::Supplied;
use crate::table::Table;
use crate::verdicts::{HEALTHY, Verdicts, is_bad};

const RESULTS: Table =
    Table(&["resource", "starts and upgrades", "the sidecar's samples", "the command's samples", "Degraded or Failed"]);

/// Each resource's name, its row, and how often it starts.
const RESOURCES: [(&str, &str, usize); 5] = [
    ("savepoint", "savepoint mode, with a suspension", 5),
    ("last-state", "last-state mode with HA, with a suspension", 5),
    ("stateless", "stateless mode", 4),
    ("session", "a session cluster", 1),
    ("session-job", "a session job, with a suspension", 5),
];

pub fn no_start_or_upgrade_is_degraded(supplied: &Supplied) {
    let install = Install::ready_for_session_jobs(supplied);
    let mut by_command: Vec<Value> = Vec::new();
    let verdicts = Verdicts::during(&install, |verdicts| {
        let run_command = || {
            let report = install.probe(&format!("workloads -n {TENANT} --explain -o json")).json();
            by_command.extend_from_slice(report.list("items"));
        };
        let cases = [savepoint, last_state, stateless, session_job];
        repeat_during(Duration::from_secs(3), run_command, || verdicts.side_by_side(&cases));
    });

    let mut bad = Vec::new();
    for (name, title, starts) in RESOURCES {
        let of_sidecar: Vec<_> = verdicts.history(name, None).into_iter().map(|(_, item)| item).collect();
        let of_command: Vec<_> = by_command.iter().filter(|item| item["name"] == name).collect();
        assert!(!of_sidecar.is_empty() && !of_command.is_empty(), "no sample of {name}");
        let own: Vec<_> = of_sidecar.iter().chain(of_command.clone()).filter(|item| is_bad(item)).collect();
        let counts = [starts, of_sidecar.len(), of_command.len(), own.len()].map(|count| count.to_string());
        RESULTS.add(&[title, &counts[0], &counts[1], &counts[2], &counts[3]]);
        bad.extend(own.into_iter().map(ToString::to_string));
    }
    assert!(bad.is_empty(), "{}", bad.join("\n"));
    verdicts.assert_always_ready();
}

fn savepoint(verdicts: &Verdicts) {
    let job = start_and_upgrade_three_times(verdicts, Job::application(verdicts.install, "savepoint"));
    suspend_and_resume(verdicts, &job);
}

fn last_state(verdicts: &Verdicts) {
    let job = start_and_upgrade_three_times(verdicts, Job::application(verdicts.install, "last-state").with_ha());
    suspend_and_resume(verdicts, &job);
}

fn stateless(verdicts: &Verdicts) {
    let job = Job::application(verdicts.install, "stateless").with(&json!({"job": {"upgradeMode": "stateless"}}));
    start_and_upgrade_three_times(verdicts, job);
}

fn session_job(verdicts: &Verdicts) {
    let cluster = Job::session_cluster(verdicts.install, "session").create();
    let job = start_and_upgrade_three_times(verdicts, cluster.session_job("session-job"));
    suspend_and_resume(verdicts, &job);
}

fn start_and_upgrade_three_times<'a>(verdicts: &Verdicts, job: Job<'a>) -> Job<'a> {
    let job = verdicts.start(job);
    for nonce in 1..=3 {
        run_with(verdicts, &job, &json!({"restartNonce": nonce}));
    }
    job
}

fn suspend_and_resume(verdicts: &Verdicts, job: &Job) {
    job.edit(&json!({"job": {"state": "suspended"}}));
    verdicts.until(&job.name, "Suspended, none");
    run_with(verdicts, job, &json!({"job": {"state": "running"}}));
}

fn run_with(verdicts: &Verdicts, job: &Job, edit: &Value) {
    job.edit(edit);
    job.until_running();
    job.until_checkpoint();
    verdicts.until(&job.name, HEALTHY);
}
