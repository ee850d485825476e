//! What `probe workloads` concludes from evidence.

use serde_json::json;
use test_support::job::{Job, evidence, item, time_ago, verdict};
use test_support::{Account, Cluster, Probe, eventually, require};

use super::{FAULTS, between_restarts, create_faults, judge, unschedulable, without_node};
use crate::tenant;

const RESOURCES: &str = "get,list:*.flink.apache.org";

#[test]
fn each_fault_has_its_verdict_cause_evidence_and_next_step() {
    let namespace = Cluster::shared().namespace();
    create_faults(&namespace);
    Job::running(Cluster::shared(), &namespace, "fine");
    // Their account does not exist, and this caller may not ask about it.
    let caller = Cluster::shared().account();
    caller.grant(&namespace, &[RESOURCES, "list:deployments.apps", "list:pods", "list:events"]);
    let report = caller.probe(&format!("workloads -n {namespace}")).report(1);
    for fault in &FAULTS {
        let found = item(&report["items"], fault.rule);
        assert_eq!((verdict(found), &found["rule"]), (fault.verdict.into(), &json!(fault.rule)), "{found:#}");
        assert!(evidence(found, true).contains(fault.shows) && found["next"].is_string(), "{found:#}");
    }
    let fine = item(&report["items"], "fine");
    assert_eq!((verdict(fine), &fine["next"]), ("Healthy none".into(), &json!(null)));
    assert_eq!(evidence(fine, true), "Deployment: the JobManager is ready");
}

#[test]
fn a_job_that_crashes_right_after_its_deploy_is_not_taken_for_one_that_has_just_started() {
    let namespace = Cluster::shared().namespace();
    for (name, crashes) in [("crashes", 5), ("started", 1)] {
        let job = Job::create(Cluster::shared(), &namespace, name);
        job.start_job_manager().report_since("RUNNING", 30);
        job.add_event("JobException", "java.lang.IllegalStateException: no such topic", crashes);
    }
    let report = judge(&namespace, "", 1);
    let verdicts = ["crashes", "started"].map(|name| verdict(item(&report["items"], name)));
    assert_eq!(verdicts, ["Degraded user", "Healthy none"], "{report}");
}

#[test]
fn a_job_manager_that_is_being_replaced_is_a_fault_only_once_that_lasts() {
    let namespace = Cluster::shared().namespace();
    let job = Job::running(Cluster::shared(), &namespace, "job");
    job.lose_job_manager_pod(0);
    assert_eq!(verdict(&judge(&namespace, &format!("--now {}", time_ago(0)), 0)["items"][0]), "Progressing none");
    job.lose_job_manager_pod(600);
    let report = judge(&namespace, "", 1);
    assert_eq!(verdict(&report["items"][0]), "Degraded operator");
    assert_eq!(report["items"][0]["karmada"], true, "{report}");
}

#[test]
fn a_pod_may_wait_briefly_for_a_node_and_longer_for_one_that_is_coming() {
    let (cluster, namespace) = (Cluster::shared(), Cluster::shared().namespace());
    let now = time_ago(0);
    for (name, seconds, has_autoscaler) in
        [("brief", 20, false), ("long", 120, false), ("scaling", 120, true), ("never-scaled", 600, true)]
    {
        let job = Job::starting(cluster, &namespace, name);
        let pod = job.add_pod("taskmanager", &unschedulable(seconds));
        if has_autoscaler {
            job.add_event_about("Pod", &pod, "TriggeredScaleUp", "pod triggered scale-up", 1);
        }
    }
    let caller = cluster.account();
    caller.grant(&namespace, &[RESOURCES, "list:deployments.apps", "list:pods", "list:events"]);
    let report = caller.probe(&format!("workloads -n {namespace} --now {now}")).report(1);
    let verdicts = ["brief", "long", "scaling", "never-scaled"].map(|name| verdict(item(&report["items"], name)));
    assert_eq!(verdicts, ["Progressing none", "Degraded cluster", "Progressing none", "Degraded cluster"], "{report}");
}

#[test]
fn one_exception_is_no_restart_loop_and_nor_are_another_jobs() {
    let namespace = Cluster::shared().namespace();
    between_restarts(Cluster::shared(), &namespace, "other");
    let job = Job::running(Cluster::shared(), &namespace, "once");
    job.add_event("JobException", "java.lang.IllegalStateException: once", 1);
    job.change_to("RUNNING");
    let report = judge(&namespace, "once", 0);
    assert_eq!(verdict(&report["items"][0]), "Healthy none");
    assert!(evidence(&report["items"][0], true).contains("Events: JobException"), "{report}");
}

#[test]
fn a_refused_account_is_found_by_whoever_may_ask_and_is_otherwise_not_checked() {
    let cluster = Cluster::shared();
    let (caller, namespace) = tenant();
    Account::create(cluster, &namespace, "flink");
    Job::starting(cluster, &namespace, "job");
    let reads = [RESOURCES, "list:deployments.apps", "list:pods", "list:events"];
    let run = |code| caller.probe(&format!("workloads -n {namespace}")).report(code)["items"][0].clone();

    caller.grant(&namespace, &reads);
    let blind = run(0);
    assert_eq!(verdict(&blind), "Progressing none");
    assert!(evidence(&blind, false).starts_with("ServiceAccount: that takes"), "{blind:#}");

    for may_ask in ["create:localsubjectaccessreviews.authorization.k8s.io", "impersonate:serviceaccounts"] {
        caller.grant(&namespace, &[&reads[..], &[may_ask]].concat());
        let found = run(1);
        assert_eq!((verdict(&found), &found["rule"]), ("Degraded user".into(), &json!("account-refused")));
        assert!(evidence(&found, true).contains("ServiceAccount: flink may not"), "{found:#}");
    }
    caller.grant(&namespace, &reads);
    caller.grant_everywhere(&["create:subjectaccessreviews.authorization.k8s.io"]);
    let found = run(1);

    // The next step's command mends it.
    let next = found["next"].as_str().unwrap();
    let command = next.split_once("`probe ").and_then(|(_, rest)| rest.split_once(" | kubectl apply")).unwrap().0;
    cluster.apply_yaml(&Probe::new(&command.replace("ACCOUNT", "flink")).run().exits(0).stdout);
    assert!(evidence(&run(0), true).contains("ServiceAccount: flink may do what the job needs"));
}

#[test]
fn what_the_caller_may_not_read_is_not_checked_and_never_degraded() {
    let (caller, namespace) = tenant();
    create_faults(&namespace);
    caller.grant(&namespace, &["list:*.flink.apache.org"]);
    let report = caller.probe(&format!("workloads -n {namespace}")).report(0);
    for fault in &FAULTS {
        let found = item(&report["items"], fault.rule);
        assert!(found["verdict"] == "Healthy" || found["verdict"] == "Progressing", "{found:#}");
        let source = fault.shows.split_once(": ").unwrap().0;
        assert!(evidence(found, false).contains(&format!("{source}: that takes `list`")), "{found:#}");
        assert_eq!(evidence(found, true), "");
    }
    let said = caller.probe(&format!("workloads -n {namespace}")).run().exits(0).stderr;
    for source in ["Deployment", "pods", "Events"] {
        assert_eq!(said.matches(&format!("not checked: {source}:")).count(), 1, "{said}");
    }
}

#[test]
fn a_resource_shows_the_fault_of_the_deployment_that_it_depends_on() {
    let (caller, namespace) = tenant();
    let cluster = Cluster::shared();
    caller.grant(&namespace, &[RESOURCES, "list:deployments.apps", "list:pods", "list:events"]);
    let parent = Job::with_spec(cluster, "FlinkBlueGreenDeployment", &namespace, "app", &json!({}));
    parent.set_status(&json!({"blueGreenState": "ACTIVE_GREEN", "jobStatus": {"state": "RUNNING"}}));
    without_node(cluster, &namespace, "app-green");
    let session = Job::with_spec(cluster, "FlinkDeployment", &namespace, "session", &json!({}));
    session.set_status(&json!({"observedGeneration": 1, "jobManagerDeploymentStatus": "READY"}));
    let guest = Job::with_spec(cluster, "FlinkSessionJob", &namespace, "guest", &json!({"deploymentName": "session"}));
    guest.set_status(&json!({"observedGeneration": 1, "jobStatus": {"state": "RUNNING"}}));

    for (name, expected, shows) in [
        ("app", "Degraded cluster", "pods of app-green: app-green-taskmanager is unschedulable"),
        ("guest", "Degraded unknown", "Deployment of session: the JobManager has no Deployment"),
    ] {
        for (filter, rows) in [(String::new(), 4), (name.into(), 1), (format!("-l job={name}"), 1)] {
            let report = caller.probe(&format!("workloads -n {namespace} {filter}")).report(1);
            let found = item(&report["items"], name);
            assert_eq!((verdict(found), report.list("items").len()), (expected.into(), rows), "{filter}: {report}");
            assert!(evidence(found, true).contains(shows), "{filter}: {found:#}");
        }
    }
    session.start_job_manager();
    assert_eq!(verdict(&judge(&namespace, "guest", 0)["items"][0]), "Healthy none");
}

#[test]
fn wait_outlasts_a_fault_and_ends_with_none_of_its_evidence() {
    let (caller, namespace) = tenant();
    caller.grant(&namespace, &[RESOURCES, "list:deployments.apps", "list:pods", "list:events"]);
    let wait = |more: &str| caller.probe(&format!("workloads -n {namespace} -o json --wait {more}"));
    let stuck = without_node(Cluster::shared(), &namespace, "stuck");
    let gone = Job::create(Cluster::shared(), &namespace, "gone");
    gone.report("RUNNING");
    for name in ["stuck", "gone"] {
        let gave_up = wait(&format!("200ms {name}")).run().exits(1);
        assert!(gave_up.stderr.contains("gave up") && gave_up.json()["items"][0]["verdict"] == "Degraded", "{gave_up}");
    }

    let mut waiting = wait("1h").spawn();
    eventually("it to wait", || require(waiting.stderr(), |said| said.contains("waiting for gone, stuck")));
    gone.start_job_manager();
    let pod = format!("/api/v1/namespaces/{namespace}/pods/stuck-taskmanager/status");
    Cluster::shared().patch(&pod, &json!({"status": {"conditions": []}}));
    stuck.change_to("RUNNING");
    let report = waiting.wait().exits(0).json();
    assert!(report["rollup"] == "FullyHealthy" && !report.to_string().contains("unschedulable"), "{report}");
}
