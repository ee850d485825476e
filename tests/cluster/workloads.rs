//! `probe workloads` and `serve --workloads` on a cluster.

use serde_json::{Value, json};
use test_support::{Account, Cluster, Report, eventually, flink, require};

use crate::tenant;

const SECRET: &str = "hunter2";

struct Job(String);

impl Job {
    fn create(namespace: &str, kind: &str, name: &str, spec: &Value) -> Self {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {"job": name}});
        let object =
            json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata, "spec": spec});
        Cluster::shared().apply(std::slice::from_ref(&object));
        Self(Cluster::shared().path_of(&object))
    }

    fn deployment(namespace: &str, name: &str, state: &str) -> Self {
        let job = Self::create(namespace, "FlinkDeployment", name, &json!({"job": {}}));
        flink::start_job_manager(Cluster::shared(), namespace, name);
        job.report(1, state);
        job
    }

    fn report(&self, generation: u32, state: &str) {
        let error = (state == "FAILED").then(|| format!("cannot log in with {SECRET}"));
        self.set_status(&json!({"observedGeneration": generation, "jobStatus": {"state": state}, "error": error}));
    }

    fn set_status(&self, status: &Value) {
        Cluster::shared().patch(&format!("{}/status", self.0), &json!({"status": status}));
    }

    fn edit(&self) {
        Cluster::shared().patch(&self.0, &json!({"spec": {"image": "next"}}));
    }
}

pub fn operator() -> (Account<'static>, String) {
    let (account, namespace) = tenant();
    account.grant(&namespace, flink::OPERATOR_RULES);
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    (account, namespace)
}

fn verdicts(items: &Value) -> Vec<String> {
    let items = items.as_array().into_iter().flatten();
    items.map(|item| format!("{} {}", item["name"], item["verdict"]).replace('"', "")).collect()
}

#[test]
fn it_lists_the_worst_first_and_filters_as_kubectl_does() {
    let (account, namespace) = operator();
    Job::deployment(&namespace, "a", "RUNNING");
    Job::deployment(&namespace, "b", "FAILED");
    let list = |more: &str, code| account.probe(&format!("workloads -n {namespace} {more}")).report(code);

    let all = list("", 1);
    assert_eq!(
        (verdicts(&all["items"]), &all["rollup"]),
        (vec!["b Failed".into(), "a Healthy".into()], &json!("PartiallyHealthy"))
    );
    for filter in ["-l job=a", "a", "flinkdep/a"] {
        assert_eq!(verdicts(&list(filter, 0)["items"]), ["a Healthy"]);
    }
    assert!(
        account.probe(&format!("workloads -n {namespace} a typo")).run().exits(1).stderr.contains("not found: typo")
    );
    assert!(account.probe(&format!("workloads -n {namespace} -l =(")).run().exits(2).stderr.contains("--selector"));
    assert_eq!(account.probe("workloads -A").report(3)["rollup"], "Unhealthy");
}

#[test]
fn one_name_is_asked_for_alone_unless_it_depends_on_another() {
    let (account, namespace) = operator();
    Job::deployment(&namespace, "app-green", "RUNNING");
    let judged = |name| verdicts(&account.probe(&format!("workloads -n {namespace} {name}")).report(0)["items"]);
    assert_eq!(judged("app-green"), ["app-green Healthy"]);
    let lists: Vec<_> = account.requests().into_iter().filter(|request| request.verb == "list").collect();
    assert!(!lists.is_empty() && lists.iter().all(|list| list.uri.contains("name%3Dapp-green")), "{lists:#?}");

    let parent = Job::create(&namespace, "FlinkBlueGreenDeployment", "app", &json!({}));
    parent.set_status(&json!({"blueGreenState": "ACTIVE_GREEN", "jobStatus": {"state": "RUNNING"}}));
    assert_eq!(judged("app"), ["app Healthy"]);
    assert!(account.probe(&format!("workloads -n {namespace} a=b,c")).run().exits(1).stderr.contains("not found"));
}

#[test]
fn a_blue_green_deployment_is_as_healthy_as_its_child_even_outside_the_selector() {
    let (account, namespace) = operator();
    let parent = Job::create(&namespace, "FlinkBlueGreenDeployment", "app", &json!({}));
    parent.set_status(&json!({"blueGreenState": "ACTIVE_GREEN", "jobStatus": {"state": "RUNNING"}}));
    let judged = |code| verdicts(&account.probe(&format!("workloads -n {namespace} -l job=app")).report(code)["items"]);
    assert_eq!(judged(1), ["app Degraded"]);
    Job::deployment(&namespace, "app-green", "RUNNING");
    assert_eq!(judged(0), ["app Healthy"]);
}

#[test]
fn wait_holds_for_the_current_generation_and_stops_early_on_a_failure() {
    let (account, namespace) = operator();
    let wait =
        |name: &str, how_long: &str| account.probe(&format!("workloads -n {namespace} {name} --wait {how_long}"));
    for (name, before, after, code) in [("recovered", "FAILED", "RUNNING", 0), ("broken", "RUNNING", "FAILED", 1)] {
        let job = Job::deployment(&namespace, name, before);
        job.edit();
        assert!(wait(name, "200ms").run().exits(1).stderr.contains("gave up after 200ms"));
        let mut waiting = wait(name, "1h").spawn();
        eventually("it to wait", || require(waiting.stderr(), |said| said.contains("waiting for")));
        job.report(2, after);
        waiting.wait().exits(code);
    }
}

#[test]
fn the_sidecar_follows_verdicts_and_the_clock_but_leaks_nothing_and_stays_ready() {
    let (account, namespace) = operator();
    let job = Job::deployment(&namespace, "job", "RUNNING");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads --deadline 2s")).sidecar();
    let until = |expected: &[&str]| {
        sidecar.until("the verdict", |status: &Report| verdicts(&status["workloads"]["items"]) == expected)
    };
    until(&["job Healthy"]);

    job.edit();
    assert_eq!(until(&["job Degraded"])["workloads"]["items"][0]["cause"], "operator");
    job.report(2, "FAILED");
    until(&["job Failed"]);
    sidecar.until_ready();
    let metrics = sidecar.assert_status("/metrics", 200).body;
    let series =
        format!(r#"workloads{{namespace="{namespace}",kind="FlinkDeployment",verdict="Failed",cause="unknown"}} 1"#);
    let printed = account.probe(&format!("status --address {}", sidecar.address())).run().exits(0).stdout;
    assert!(metrics.contains(&series) && printed.contains("the job failed"), "{metrics}{printed}");
    for told in [metrics, printed, sidecar.statusz().to_string(), sidecar.logs()] {
        assert!(!told.contains(SECRET), "{told}");
    }

    account.revoke(&namespace);
    until(&["job Unknown"]);
    Cluster::shared().send("DELETE", &job.0, "application/json", &json!({}));
    account.grant(&namespace, flink::OPERATOR_RULES);
    until(&[]);
}

#[test]
fn a_gate_needs_only_the_kind_that_it_names_and_says_when_it_cannot_look() {
    let (account, namespace) = tenant();
    Job::deployment(&namespace, "job", "RUNNING");
    let gate = || account.probe(&format!("workloads -n {namespace} job --wait 1h")).run();
    assert!(gate().exits(3).stderr.contains("cannot list"));
    account.grant(&namespace, &["list:flinkdeployments.flink.apache.org"]);
    eventually("the gate to pass", || require(gate(), |outcome| outcome.code == Some(0)));
}

#[test]
fn an_empty_list_is_healthy_only_in_a_namespace_that_exists() {
    let (account, namespace) = operator();
    let admin = Cluster::shared().admin();
    for caller in [&admin, &account.kubeconfig] {
        assert_eq!(caller.probe(&format!("workloads -n {namespace}")).report(0)["rollup"], "FullyHealthy");
    }
    assert_ne!(admin.probe("workloads -n no-such-namespace").report(1)["rollup"], "FullyHealthy");
    Job::deployment(&namespace, "a", "RUNNING");
    let mistyped = admin.probe(&format!("workloads -n {namespace},typo")).run().exits(1);
    assert!(mistyped.stderr.contains("no such namespace: typo") && !mistyped.stdout.contains("FullyHealthy"));

    account.grant_everywhere(&["list:*.flink.apache.org"]);
    assert_ne!(account.probe("workloads -n no-such-namespace").report(3)["rollup"], "FullyHealthy");
}
