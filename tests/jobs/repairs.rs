//! Faults whose obvious repair does not work, and that the one we advise does.

use std::time::Instant;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::node::eventually;
use test_support::{Report, require};

use crate::doctor::command_in;
use crate::install::{Install, OTHER_TENANT, SYSTEM, TENANT};
use crate::job::Job;
use crate::supplied::Supplied;
use crate::table::{Table, seconds};

const RESULTS: Table = Table(&["fault", "the sidecar's finding", "shows after"]);

pub fn namespace_deleted_with_a_job_in_it(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let job = Job::application(&install, "counter").create();
    job.until_running();

    install.node.kubectl(&format!("delete namespace {TENANT} --wait=false")).exits(0);
    let deleted = Instant::now();
    let status = install.until_status("the loss of access", |status| status.errors().contains(&"Denied"));
    RESULTS.add(&["a namespace deleted with a job in it", "`Denied`", &seconds(deleted.elapsed())]);
    let finding = finding_with(&status, "finalizers").unwrap_or_else(|| panic!("{:#}", status["findings"]));
    println!("{finding:#}");
    let check = install.doctor_fails(&[TENANT, "finalizers", "watchNamespaces"]);
    assert!(job.read()["metadata"]["deletionTimestamp"].is_string());

    install.helm(&json!({"watchNamespaces": [OTHER_TENANT]}));
    let remove_finalizers = format!("kubectl {}", command_in(&check["fix"], "kubectl "));
    run(install.node.command("sh").args(["-c", &remove_finalizers])).exits(0);
    eventually("the namespace to go", || {
        require(install.node.kubectl(&format!("get namespace {TENANT}")), |get| get.stderr.contains("NotFound"))
    });
    install.until_status("/readyz to pass", |status| status["ready"] == true);

    install.restart();
    install.until_writes_work(OTHER_TENANT);
    install.until_status("no finding", |status| status["ready"] == true && status.list("findings").is_empty());
    eventually("doctor to pass", || require(install.probe("doctor"), |doctor| doctor.code == Some(0)));
}

pub fn snapshots_granted_late(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let rules = install.revoke_from_operator(SYSTEM, "list", "flinkstatesnapshots");
    install.restart();
    install.until_ready();
    install.until_status("the lack", |status| finding_with(status, "flinkstatesnapshots").is_some());

    install.set_operator_rules(SYSTEM, &rules);
    let granted = Instant::now();
    let status = install.until_status("the denial to end", |status| !status.warnings().contains(&"Denied"));
    let finding = finding_with(&status, "restart").unwrap_or_else(|| panic!("{:#}", status["findings"]));
    println!("{finding:#}");
    RESULTS.add(&["`list flinkstatesnapshots` granted late", &reason(finding), &seconds(granted.elapsed())]);

    let snapshot = json!({
        "apiVersion": "flink.apache.org/v1beta1",
        "kind": "FlinkStateSnapshot",
        "metadata": {"name": "taken"},
        "spec": {"savepoint": {"alreadyExists": true, "path": "file:///data/savepoint"}},
    });
    install.node.apply(TENANT, &[snapshot]);
    let path = format!("/apis/flink.apache.org/v1beta1/namespaces/{TENANT}/flinkstatesnapshots/taken");
    let state = || install.node.get(&path).unwrap()["status"]["state"].clone();
    for sample in install.samples(20) {
        assert!(finding_with(&sample, "restart").is_some() && state().is_null(), "{:#}", sample["findings"]);
    }

    install.restart();
    install.until_ready();
    eventually("the snapshot", || require(state(), |state| state == "COMPLETED"));
    install.until_status("no finding", |status| status.list("findings").is_empty());
}

fn finding_with<'a>(status: &'a Report, word: &str) -> Option<&'a Value> {
    status.list("findings").iter().find(|finding| finding.to_string().contains(word))
}

fn reason(finding: &Value) -> String {
    format!("`{}`", finding["reason"].as_str().unwrap())
}
