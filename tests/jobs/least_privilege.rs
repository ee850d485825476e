//! What `gen-rbac` prints is all that the operator and its jobs need.

use serde_json::{Value, json};

use crate::install::{Install, SESSION_JOB_SETTINGS};
use crate::job::Job;
use crate::rbac::{JOB_ACCOUNT, OPERATOR_ACCOUNT};
use crate::supplied::Supplied;
use crate::table::Table;

const RESULTS: Table =
    Table(&["job", "the operator's requests", "the job's requests", "answered 403", "samples", "with a finding"]);

pub fn savepoint_upgrade(supplied: &Supplied) {
    with_generated_rbac(supplied, "a savepoint upgrade", |install| {
        let job = Job::application(install, "counter").create();
        let restored = upgrade(&job);
        assert!(restored.contains("/savepoints/"), "{restored}");
        job.delete();
    });
}

pub fn last_state_upgrade(supplied: &Supplied) {
    with_generated_rbac(supplied, "a last-state upgrade with HA", |install| {
        let job = Job::application(install, "counter").with_ha().create();
        let restored = upgrade(&job);
        assert!(restored.contains("/checkpoints/"), "{restored}");
        job.delete();
    });
}

pub fn session_job(supplied: &Supplied) {
    with_generated_rbac(supplied, "a session job, with a savepoint upgrade", |install| {
        let cluster = Job::session_cluster(install, "session").create();
        let job = cluster.session_job("counter").create();
        let restored = upgrade(&job);
        assert!(restored.contains("/savepoints/"), "{restored}");
        job.delete();
        cluster.delete();
    });
}

/// Runs the job, upgrades it and runs it again. Returns the path of the state that it came back with.
fn upgrade(job: &Job) -> String {
    job.until_running();
    job.until_checkpoint();
    job.edit(&json!({"restartNonce": 1}));
    job.until_running();
    job.restored_from()
}

fn with_generated_rbac(supplied: &Supplied, title: &str, work: impl FnOnce(&Install)) {
    let install = Install::prepare(supplied);
    install.apply_generated_rbac();
    install.helm(&json!({
        "rbac": {"create": false},
        "defaultConfiguration": {"flink-conf.yaml": SESSION_JOB_SETTINGS},
    }));
    install.until_ready();

    let samples = install.samples_during(|| work(&install));
    let findings: Vec<&Value> = samples.iter().flat_map(|sample| sample.list("findings")).collect();
    assert!(!samples.is_empty() && findings.is_empty(), "{findings:#?}");

    let [operator, job] = [OPERATOR_ACCOUNT, JOB_ACCOUNT].map(|account| install.audit.answers_to(account));
    let refused: Vec<_> = operator.iter().chain(&job).filter(|answer| answer.status == 403).collect();
    assert!(!operator.is_empty() && !job.is_empty() && refused.is_empty(), "{refused:#?}");

    let [operator, job, refused, samples, findings] =
        [operator.len(), job.len(), refused.len(), samples.len(), findings.len()].map(|count| count.to_string());
    RESULTS.add(&[title, &operator, &job, &refused, &samples, &findings]);
}
