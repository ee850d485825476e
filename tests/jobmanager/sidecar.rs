//! `serve --workloads`.

use test_support::job::{Job, SECRET, evidence, item, verdict};
use test_support::job_manager::Behaviour;
use test_support::{Cluster, Report};

use crate::isolation::{OPERATOR, in_pod};
use crate::tenant::{Tenant, UNREADABLE};

/// How long ago the sidecar read the oldest evidence on this job.
fn evidence_age(status: &Report, name: &str) -> u64 {
    let facts = item(&status["workloads"]["items"], name)["evidence"].as_array().into_iter().flatten();
    facts.filter_map(|fact| fact["ageSeconds"].as_u64()).max().unwrap_or_default()
}

pub fn failing_checkpoints_show_and_no_other_answer_degrades_a_job() {
    let tenant = Tenant::new();
    let fine = tenant.run_job("fine", Behaviour::Healthy);
    tenant.run_job("failing", Behaviour::FailsCheckpoints);
    let unreadable = UNREADABLE.map(|(name, behaviour)| tenant.run_job(name, behaviour));
    let sidecar = in_pod(&format!("serve -n {} --workloads", tenant.namespace)).sidecar();
    // Two more rounds pass in that time, and neither may call again.
    let status = sidecar.until("old evidence", |status| evidence_age(status, "hangs") > 11);

    let items = &status["workloads"]["items"];
    assert_eq!(item(items, "failing")["verdict"], "Degraded");
    assert!(evidence(item(items, "failing"), true).contains("40 failed since"), "{status}");
    assert_eq!(verdict(item(items, "fine")), "Healthy none");
    assert_eq!(fine.requests().iter().filter(|path| *path == "/checkpoints").count(), 1, "{:?}", fine.requests());
    for ((name, _), mock) in UNREADABLE.iter().zip(unreadable) {
        assert_eq!(verdict(item(items, name)), "Healthy none");
        assert!(evidence(item(items, name), false).starts_with("JobManager: "), "{status}");
        assert_eq!(mock.requests(), ["/checkpoints"]);
    }
    for path in ["/livez", "/readyz", "/startupz", "/statusz", "/metrics"] {
        let told = sidecar.assert_status(path, 200).body + &sidecar.logs();
        assert!(!told.contains(SECRET) && !told.contains("IOException"), "{told}");
    }
}

pub fn it_calls_none_outside_a_cluster_or_when_told_not_to() {
    let tenant = Tenant::new();
    let mock = tenant.run_job("failing", Behaviour::FailsCheckpoints);
    // The age of its evidence shows that rounds have passed.
    Job::create(Cluster::shared(), &tenant.namespace, "marker").report("FAILED");
    let serve = format!("serve -n {} --workloads", tenant.namespace);
    let sidecars = [
        OPERATOR.probe(&serve).sidecar(),
        in_pod(&format!("{serve} --jobmanagers=false")).sidecar(),
        in_pod(&serve).env("PROBE_JOBMANAGERS", "false").sidecar(),
    ];
    for sidecar in &sidecars {
        let status = sidecar.until("two rounds", |status| evidence_age(status, "marker") > 6);
        assert_eq!(verdict(item(&status["workloads"]["items"], "failing")), "Healthy none");
    }
    assert_eq!(mock.requests(), [""; 0]);
}
