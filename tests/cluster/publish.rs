//! `serve --publish`: what it writes, and when it does not.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use test_support::job::{Job, SECRET, millis_ago};
use test_support::{Account, Cluster, Probe, Sidecar, eventually, flink, require, scratch};

use crate::workloads::operator;

fn publishing(account: &Account, namespace: &str, more: &str) -> Sidecar {
    account.probe(&format!("serve -n {namespace} --publish --operator-version 1.15 {more}")).sidecar()
}

fn annotations(job: &Job) -> Value {
    Cluster::shared().get(&job.path)["metadata"]["annotations"].clone()
}

/// Waits until the annotation `verdict` begins with these words, and returns all annotations.
#[track_caller]
fn until_published(job: &Job, words: &str) -> Value {
    let begins = |found: &Value| found["operator-probe/verdict"].as_str().is_some_and(|text| text.starts_with(words));
    eventually(&format!("{words} on {}", job.name), || require(annotations(job), begins))
}

/// How often the account has tried to write this resource.
fn writes(account: &Account, job: &Job) -> usize {
    account
        .requests()
        .iter()
        .filter(|request| request.uri == format!("{}?fieldManager=operator-probe", job.path))
        .count()
}

/// Returns once the sidecar has gone through all resources again, as a new job's annotations prove.
fn after_another_round(namespace: &str) {
    until_published(&Job::running(Cluster::shared(), namespace, &scratch::unique("later")), "Healthy");
}

fn fail(job: &Job) {
    job.set_status(&json!({"jobStatus": {"state": "FAILED"}, "error": format!("cannot log in with {SECRET}")}));
}

#[test]
fn it_follows_the_verdict_and_restores_what_vanishes_but_never_writes_the_error() {
    let (account, namespace) = operator();
    let job = Job::running(Cluster::shared(), &namespace, "job");
    Cluster::shared().patch(&job.path, &json!({"metadata": {"annotations": {"team": "a"}}}));
    let _sidecar = publishing(&account, &namespace, "");
    let expected = |stamp, verdict, argocd, kstatus| {
        json!({
            "team": "a",
            "operator-probe/judged": stamp,
            "operator-probe/verdict": verdict,
            "operator-probe/argocd": argocd,
            "operator-probe/kstatus": kstatus,
            "operator-probe/karmada": "true",
        })
    };
    assert_eq!(until_published(&job, "Healthy"), expected("1/1/RUNNING/READY/", "Healthy", "Healthy", "Current"));

    fail(&job);
    let failed = expected("1/1/FAILED/READY/", "Failed (cause: unknown): the job failed", "Degraded", "Failed");
    assert_eq!(until_published(&job, "Failed"), failed);
    Cluster::shared().patch(&job.path, &json!({"metadata": {"annotations": {"operator-probe/verdict": null}}}));
    assert_eq!(until_published(&job, "Failed"), failed);

    let managers = Cluster::shared().get(&job.path)["metadata"]["managedFields"].to_string();
    assert!(managers.contains(r#""manager":"operator-probe""#), "{managers}");
    assert_eq!(writes(&account, &job), 3);
}

#[test]
fn a_restart_costs_no_write_and_snapshots_and_canaries_get_none() {
    let (account, namespace) = operator();
    let cluster = Cluster::shared();
    let with_status = |kind, name, status: Value| {
        let resource = Job::with_spec(cluster, kind, &namespace, name, &json!({}));
        resource.set_status(&status);
        resource
    };
    let running = json!({"state": "RUNNING"});
    let published = [
        Job::running(cluster, &namespace, "app-blue"),
        with_status("FlinkBlueGreenDeployment", "app", json!({"blueGreenState": "ACTIVE_BLUE", "jobStatus": running})),
        with_status("FlinkSessionJob", "session", json!({"jobStatus": running})),
    ];
    let left_alone = [
        with_status("FlinkStateSnapshot", "snapshot", json!({"state": "FAILED"})),
        Job::running(cluster, &namespace, "canary"),
    ];
    cluster.patch(&left_alone[1].path, &json!({"metadata": {"labels": {"flink.apache.org/canary": "true"}}}));

    for _start in 0..2 {
        let sidecar = publishing(&account, &namespace, "");
        sidecar.until_ready();
        for job in &published {
            until_published(job, "Healthy");
        }
        after_another_round(&namespace);
    }
    assert_eq!(published.each_ref().map(|job| writes(&account, job)), [1, 1, 1]);
    assert_eq!(left_alone.each_ref().map(|job| writes(&account, job)), [0, 0]);
}

#[test]
fn a_verdict_from_evidence_expires_and_is_withdrawn_when_the_fault_ends() {
    let (account, namespace) = operator();
    let job = Job::create(Cluster::shared(), &namespace, "job");
    job.report("RUNNING");
    let _sidecar = publishing(&account, &namespace, "");
    let bad = until_published(&job, "Degraded");
    assert_eq!([&bad["operator-probe/argocd"], &bad["operator-probe/kstatus"]], ["Degraded", "Current"]);
    let expiry: Timestamp = bad["operator-probe/expires"].as_str().unwrap().parse().unwrap();

    // One that is about to run out is renewed.
    let soon = Timestamp::from_second(millis_ago(-60) / 1000).unwrap().to_string();
    Cluster::shared().patch(&job.path, &json!({"metadata": {"annotations": {"operator-probe/expires": soon}}}));
    eventually("a renewal", || {
        let renewed: Timestamp = annotations(&job)["operator-probe/expires"].as_str().unwrap().parse().unwrap();
        require(renewed, |renewed| *renewed >= expiry)
    });

    job.start_job_manager();
    assert_eq!(until_published(&job, "Healthy").get("operator-probe/expires"), None);
}

#[test]
fn an_edit_is_progressing_until_the_deadline_and_a_restart_does_not_begin_that_again() {
    let (account, namespace) = operator();
    let job = Job::running(Cluster::shared(), &namespace, "job");
    job.set_status(&json!({"jobManagerDeploymentStatus": "ERROR", "error": "ImagePullBackOff: flink:typo: not found"}));
    let patient = publishing(&account, &namespace, "");
    assert_eq!(until_published(&job, "Degraded")["operator-probe/kstatus"], "Failed");

    Cluster::shared().patch(&job.path, &json!({"spec": {"image": "flink:fixed"}}));
    let waiting = until_published(&job, "Progressing");
    assert_eq!(
        [&waiting["operator-probe/judged"], &waiting["operator-probe/kstatus"]],
        ["2/1/RUNNING/ERROR/", "InProgress"]
    );
    drop(patient);

    let impatient = publishing(&account, &namespace, "--deadline 1s");
    let late = until_published(&job, "Degraded");
    drop(impatient);
    let _restarted = publishing(&account, &namespace, "");
    after_another_round(&namespace);
    assert_eq!(annotations(&job), late);
}

#[test]
fn a_refused_write_is_counted_fails_no_probe_and_works_with_what_gen_rbac_adds() {
    let (account, namespace) = crate::tenant();
    let cluster = Cluster::shared();
    // Operator 1.12 itself needs no `patch`.
    let subject = format!("--operator-namespace {} --service-account {}", account.namespace, account.name);
    let grant = |more: &str| {
        let arguments = format!("gen-rbac -n {namespace} {subject} --operator-version 1.12 --required-only {more}");
        cluster.apply_yaml(&Probe::new(&arguments).run().exits(0).stdout);
    };
    grant("");
    let job = Job::running(cluster, &namespace, "job");
    let sidecar = account.probe(&format!("serve -n {namespace} --publish --operator-version 1.12")).sidecar();
    sidecar.until_ready();
    sidecar.until("a refusal", |status| status["publish"]["refused"].as_u64() > Some(0));
    for path in ["/livez", "/readyz", "/startupz"] {
        sidecar.assert_status(path, 200);
    }
    let metrics = sidecar.assert_status("/metrics", 200).body;
    assert!(metrics.contains(r#"operator_probe_publish_writes_total{outcome="written"} 0"#), "{metrics}");
    assert!(!metrics.contains(r#"operator_probe_publish_writes_total{outcome="refused"} 0"#), "{metrics}");
    sidecar.until_logged("gen-rbac --publish");
    let printed = account.probe(&format!("status --address {}", sidecar.address())).run().exits(0).stdout;
    assert!(printed.contains(&format!("{namespace}/job: HTTP 403")), "{printed}");

    grant("--publish");
    until_published(&job, "Healthy");
}

#[test]
fn only_the_replica_that_holds_the_lease_writes() {
    let (account, namespace) = operator();
    let cluster = Cluster::shared();
    let job = Job::running(cluster, &namespace, "job");
    let profile = scratch::file("profile.yaml", "operator: {lease: lock}");
    let replica = |name| {
        let serve =
            account.probe(&format!("serve -n {namespace} --publish --profile flink")).flag("--config", &profile);
        serve.env("HOSTNAME", name).sidecar()
    };
    let renew_as = |holder: &str| {
        let metadata = json!({"namespace": account.namespace, "name": "lock"});
        let spec = json!({"holderIdentity": holder, "renewTime": format!("{:.6}", Timestamp::now())});
        cluster.apply(&[
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}),
        ]);
    };
    let (first, second) = (replica("first"), replica("second"));
    let lead_and_write = |holder, sidecar: &Sidecar| {
        sidecar.until("a write", |status| {
            renew_as(holder);
            status["publish"]["written"] == 1
        });
    };
    lead_and_write("first", &first);
    second.until("the standby to have the job", |status| status["workloads"]["items"][0]["verdict"] == "Healthy");
    let nothing = json!({"written": 0, "conflicts": 0, "refused": 0, "lastRefusal": null});
    assert_eq!(second.statusz()["publish"], nothing);

    first.until("the hand-over", |status| {
        renew_as("second");
        status["operator"]["role"] == "standby"
    });
    fail(&job);
    lead_and_write("second", &second);
    assert_eq!(writes(&account, &job), 2);
}

#[test]
fn a_backlog_of_healthy_jobs_does_not_delay_a_bad_verdict() {
    const BACKLOG: usize = 60;
    let (account, namespace) = operator();
    let other = Cluster::shared().namespace();
    account.grant(&other, flink::OPERATOR_RULES);
    (0..BACKLOG).for_each(|number| _ = Job::running(Cluster::shared(), &namespace, &format!("job-{number}")));
    let bad = [&namespace, &other].map(|namespace| Job::running(Cluster::shared(), namespace, "last"));
    bad.iter().for_each(fail);
    let _sidecar = publishing(&account, &format!("{namespace},{other}"), "");
    for job in &bad {
        until_published(job, "Failed");
    }

    let requests = account.requests();
    let writes = requests.iter().filter(|request| request.uri.ends_with("?fieldManager=operator-probe"));
    let positions: Vec<_> =
        writes.enumerate().filter(|(_, write)| write.uri.contains("/last?")).map(|(at, _)| at).collect();
    assert!(positions.len() == 2 && positions[1] < BACKLOG / 2, "{positions:?}");
}

#[test]
fn without_the_flag_nothing_is_written() {
    let (account, namespace) = operator();
    let job = Job::running(Cluster::shared(), &namespace, "job");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    sidecar.until("the job", |status| status["workloads"]["items"][0]["verdict"] == "Healthy");
    // A sidecar that starts later has published by the time that this one would have.
    let (other_account, other_namespace) = operator();
    let _other = publishing(&other_account, &other_namespace, "");
    after_another_round(&other_namespace);
    assert_eq!((annotations(&job), sidecar.statusz().get("publish")), (Value::Null, None));
}
