//! `--explain`, `-o wide` and `-o yaml`.

use serde_json::{Value, json};
use test_support::job::{Job, time_ago};
use test_support::{Account, Cluster, Probe};

use super::without_node;
use crate::tenant;

/// A caller who may read pods but not Events, in a namespace with the broken job `job`.
fn beside_a_broken_job() -> (Account<'static>, Job<'static>) {
    let (caller, namespace) = tenant();
    caller.grant(&namespace, &["list:*.flink.apache.org", "list:deployments.apps", "list:pods"]);
    (caller, without_node(Cluster::shared(), &namespace, "job"))
}

#[track_caller]
fn assert_in_order(page: &str, parts: &[&str]) {
    let mut rest = page;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{page}")).1;
    }
}

#[test]
fn explain_gives_the_verdict_the_evidence_what_was_not_checked_and_the_next_step() {
    let (caller, Job { namespace, .. }) = beside_a_broken_job();
    let page = caller.probe(&format!("workloads -n {namespace} job --explain")).run().exits(1).stdout;
    let headline = format!("FlinkDeployment {namespace}/job is Degraded (cause: cluster)\n  a pod cannot be scheduled");
    let checked = ["\nEvidence\n", "job CREATED", "the JobManager is ready", " ago): job-taskmanager is unschedulable"];
    let unchecked = ["\nNot checked\n", "`list` on events", "`get` on services/proxy"];
    let next = ["\nNext\n", &format!("kubectl -n {namespace} describe pods -l app=job")];
    assert_in_order(&page, &[&[headline.as_str()][..], &checked, &["Insufficient memory"], &unchecked, &next].concat());
}

#[test]
fn explain_on_a_file_says_that_it_saw_no_cluster() {
    let (_, job) = beside_a_broken_job();
    job.report("FAILED");
    job.set_status(&json!({"error": "java.lang.IllegalStateException: bad \u{1b}[31mrecord"}));
    let saved = Cluster::shared().get(&job.path).to_string();
    let page = Probe::new("workloads -f - --explain").stdin(saved).run().exits(1).stdout;
    let parts = ["job is Failed", "\nEvidence\n", "job FAILED", "IllegalStateException", "\nNot checked\n", "a file"];
    assert_in_order(&page, &[&parts[..], &["\nNext\n"]].concat());
    assert!(!page.contains('\u{1b}'), "{page:?}");
}

#[test]
fn wide_adds_the_age_the_rule_and_what_was_checked() {
    let (caller, Job { namespace, .. }) = beside_a_broken_job();
    let table = caller.probe(&format!("workloads -n {namespace} -o wide")).run().exits(1).stdout;
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAMESPACE", "KIND", "NAME", "VERDICT", "CAUSE", "AGE", "RULE", "CHECKED", "MESSAGE"]);
    assert_eq!(rows[1][..5], [namespace.as_str(), "FlinkDeployment", "job", "Degraded", "cluster"]);
    assert!(rows[1][5].starts_with(|first: char| first.is_ascii_digit()), "{table}");
    assert_eq!(rows[1][6..8], ["unschedulable", "status,Deployment,pods"]);
}

#[test]
fn yaml_has_the_same_data_as_json() {
    let (caller, Job { namespace, .. }) = beside_a_broken_job();
    // Unquoted, YAML would read these as a boolean, a number, nothing and a date.
    let names = ["on", "12e3", "null", "2026-01-01"];
    for name in names {
        Job::running(Cluster::shared(), &namespace, name);
    }
    let now = time_ago(0);
    let print = |format| caller.probe(&format!("workloads -n {namespace} --now {now} -o {format}")).run().exits(1);
    let (json, yaml) = (print("json").json(), print("yaml").stdout);
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), *json);
    for name in names {
        assert!(!yaml.contains(&format!("name: {name}\n")), "{yaml}");
    }
    let fact = &json["items"][0]["evidence"][0];
    let ready = "the JobManager is ready";
    let time = "2020-01-01T00:00:00Z";
    assert_eq!(
        *fact,
        json!({"source": "Deployment", "checked": true, "message": ready, "time": time, "ageSeconds": 0})
    );
}
