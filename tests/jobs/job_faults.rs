//! Jobs that misbehave.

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
        job.until_answer_has("/checkpoints", "Checkpoint expired");
        job.end_fault(Fault::BlockSnapshots);

        job.start_fault(Fault::Throw);
        job.until_answer_has("/exceptions", "told to throw");
        job.end_fault(Fault::Throw);

        job.start_fault(Fault::EatMemory);
        job.until_answer_has("/exceptions", "OOMKilled");
        job.end_fault(Fault::EatMemory);

        job.start_fault(Fault::End);
        job.until("the job to finish", |object| object["status"]["jobStatus"]["state"] == "FINISHED");
    });
    let unready: Vec<_> = samples.iter().filter(|sample| sample["ready"] != true).map(ToString::to_string).collect();
    assert!(!samples.is_empty() && unready.is_empty(), "{unready:#?}");
}
