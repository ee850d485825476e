//! Jobs that misbehave.

use test_support::require;

use crate::install::Install;
use crate::job::{Fault, Job};
use crate::supplied::Supplied;

pub fn no_fault_of_a_job_fails_the_pod(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let samples = install.samples_during(|| {
        let job = Job::application(&install, "counter")
            .with_setting("execution.checkpointing.timeout", "5s")
            .with_setting("execution.checkpointing.tolerable-failed-checkpoints", "1000")
            .create();
        job.until_running();
        job.until_checkpoint();

        job.start_fault(Fault::BlockSnapshots);
        until_answer_has(&job, "/checkpoints", "Checkpoint expired");
        job.end_fault(Fault::BlockSnapshots);

        job.start_fault(Fault::Throw);
        until_answer_has(&job, "/exceptions", "told to throw");
        job.end_fault(Fault::Throw);

        job.start_fault(Fault::EatMemory);
        until_answer_has(&job, "/exceptions", "OOMKilled");
        job.end_fault(Fault::EatMemory);

        job.start_fault(Fault::End);
        job.until("the job to finish", |object| object["status"]["jobStatus"]["state"] == "FINISHED");
    });
    let unready: Vec<_> = samples.iter().filter(|sample| sample["ready"] != true).map(ToString::to_string).collect();
    assert!(!samples.is_empty() && unready.is_empty(), "{unready:#?}");
}

#[track_caller]
fn until_answer_has(job: &Job, path: &str, words: &str) {
    job.wait(words, || require(job.ask_job_manager(path)?.to_string(), |answer| answer.contains(words)));
}
