//! What `serve --workloads` concludes from evidence, and what it lets out.

use serde_json::json;
use test_support::job::{Job, SECRET, evidence, item, verdict};
use test_support::{Cluster, Report, flink};

use super::{FAULTS, between_restarts, create_faults, unschedulable, without_node};
use crate::workloads::operator;

fn verdict_of(status: &Report, name: &str) -> String {
    verdict(item(&status["workloads"]["items"], name))
}

#[test]
fn each_fault_shows_but_fails_no_probe_and_leaks_no_text() {
    let (account, namespace) = operator();
    create_faults(&namespace);
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    sidecar.until_ready();
    let status = sidecar.until("every fault", |status| {
        for path in ["/livez", "/readyz", "/startupz"] {
            sidecar.assert_status(path, 200);
        }
        FAULTS.iter().all(|fault| verdict_of(status, fault.rule) == fault.verdict)
    });
    for fault in &FAULTS {
        let found = item(&status["workloads"]["items"], fault.rule);
        assert!(evidence(found, true).contains(fault.shows), "{found:#}");
    }

    let metrics = sidecar.assert_status("/metrics", 200).body;
    assert!(metrics.contains(r#"verdict="Degraded",cause="cluster"} 1"#), "{metrics}");
    let printed = account.probe(&format!("status --address {}", sidecar.address())).run().exits(0).stdout;
    for told in [metrics, printed, status.to_string(), sidecar.get("/readyz?verbose").body, sidecar.logs()] {
        for foreign in [SECRET, "Insufficient memory", "IllegalStateException", "Back-off"] {
            assert!(!told.contains(foreign), "{foreign} in {told}");
        }
    }
    // The same objects do hold that text.
    assert!(account.probe(&format!("workloads -n {namespace}")).report(1).to_string().contains(SECRET));
}

#[test]
fn it_follows_the_job_managers_deployment_for_the_jobs_that_depend_on_it_too() {
    let (account, namespace) = operator();
    let cluster = Cluster::shared();
    let parent = Job::with_spec(cluster, "FlinkBlueGreenDeployment", &namespace, "app", &json!({}));
    parent.set_status(&json!({"blueGreenState": "ACTIVE_GREEN", "jobStatus": {"state": "RUNNING"}}));
    let child = Job::running(cluster, &namespace, "app-green");
    let serve = account.probe(&format!("serve -n {namespace} --workloads --operator-version 1.15"));
    let sidecar = serve.sidecar();
    let until = |expected: &str| {
        sidecar.until(expected, |status| ["app", "app-green"].iter().all(|name| verdict_of(status, name) == expected));
    };
    until("Healthy none");
    child.lose_job_manager_pod(0);
    until("Progressing none");
    child.lose_job_manager_pod(600);
    until("Degraded operator");
    cluster.delete(&[flink::job_manager_deployment(&namespace, "app-green")]);
    until("Degraded unknown");
    child.start_job_manager();
    until("Healthy none");
}

#[test]
fn a_restart_loop_has_one_verdict_whatever_the_status_says() {
    let (account, namespace) = operator();
    let job = between_restarts(Cluster::shared(), &namespace, "job");
    let marker = Job::running(Cluster::shared(), &namespace, "marker");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    sidecar.until("the loop", |status| verdict_of(status, "job") == "Degraded user");
    // One watch delivers both jobs, in order.
    for (state, marker_state, marker_verdict) in
        [("RESTARTING", "FINISHED", "Completed none"), ("RUNNING", "RUNNING", "Healthy none")].repeat(2)
    {
        job.change_to(state);
        marker.report(marker_state);
        let status = sidecar.until("the change", |status| verdict_of(status, "marker") == marker_verdict);
        assert_eq!(verdict_of(&status, "job"), "Degraded user", "{state}: {status}");
    }
}

#[test]
fn a_brief_wait_is_no_fault_and_a_fault_ends_when_the_job_runs() {
    let (account, namespace) = operator();
    Job::starting(Cluster::shared(), &namespace, "brief").add_pod("taskmanager", &unschedulable(0));
    let job = without_node(Cluster::shared(), &namespace, "long");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    let status = sidecar.until("both looks", |status| {
        let was_seen = |name| evidence(item(&status["workloads"]["items"], name), true).contains("unschedulable");
        was_seen("brief") && was_seen("long")
    });
    assert_eq!([verdict_of(&status, "brief"), verdict_of(&status, "long")], ["Progressing none", "Degraded cluster"]);
    job.change_to("RUNNING");
    let status = sidecar.until("it to run", |status| verdict_of(status, "long") == "Healthy none");
    assert_eq!(evidence(item(&status["workloads"]["items"], "long"), true), "");
}

#[test]
fn it_does_not_ask_for_what_its_account_may_not_read() {
    let (account, namespace) = operator();
    let rules = flink::OPERATOR_RULES.iter().copied().filter(|rule| !["*:pods", "*:events"].contains(rule));
    account.grant(&namespace, &rules.collect::<Vec<_>>());
    without_node(Cluster::shared(), &namespace, "job");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    let unchecked = "pods: that takes `list` on pods\nEvents: that takes `list` on events";
    let status = sidecar.until("the look", |status| evidence(&status["workloads"]["items"][0], false) == unchecked);
    assert_eq!(verdict_of(&status, "job"), "Progressing none");
    assert!(!account.requests().iter().any(|request| ["pods", "events"].contains(&request.resource.as_str())));
}

#[test]
fn a_tenants_huge_events_are_not_checked_and_not_blamed_on_the_api_server() {
    let (account, namespace) = operator();
    let job = Job::starting(Cluster::shared(), &namespace, "job");
    for _ in 0..5 {
        job.add_event("JobException", &"x".repeat(1 << 20), 1);
    }
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    let status =
        sidecar.until("the look", |status| evidence(&status["workloads"]["items"][0], false).contains("Events"));
    assert_eq!(verdict_of(&status, "job"), "Progressing none");
    assert_eq!(status["requests"]["unanswered"].as_u64().unwrap_or_default(), 0, "{status}");
    sidecar.until_ready();
}
