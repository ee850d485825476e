//! What jobs need of their own ServiceAccount and of the operator's: `--profile flink-job`, and `doctor`'s checks.

use serde_json::{Value, json};
use test_support::job::Job;
use test_support::{Account, AuditEvent, Cluster, Options, Probe, documents, flink};

use super::{Checklist, Operator, STRAYS, cluster_with_crds, doctor};
use crate::NONE;

const EXISTS: &str = "job's ServiceAccount exists";
const ACCOUNT: &str = "job's ServiceAccount may do";
const OPERATOR: &str = "no job uses a feature";
const HEALTH: &str = "Degraded or Failed";
const NATIVE: &[&str] = &["create,list,watch,delete:pods", "get:deployments.apps"];

/// A FlinkDeployment that runs as `flink`, unless `spec` says otherwise.
fn job(namespace: &str, name: &str, mut spec: Value) -> Value {
    spec.as_object_mut().unwrap().entry("serviceAccount").or_insert("flink".into());
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata, "spec": spec})
}

fn with(key: &str, value: &str) -> Value {
    json!({"flinkConfiguration": {key: value}})
}

fn ha() -> Value {
    with("high-availability.type", "kubernetes")
}

/// Applies the output of each `gen-rbac` command that the checklist gives as a fix.
fn apply_printed_fixes(cluster: &Cluster, checklist: &Checklist) {
    for command in checklist.text.lines().filter_map(|line| line.trim().strip_prefix("fix: probe ")) {
        let arguments = command.strip_suffix(" | kubectl apply -f -").unwrap();
        cluster.apply_yaml(&Probe::new(arguments).run().exits(0).stdout);
    }
}

fn job_role(namespaces: &str) -> String {
    Probe::new(&format!("gen-rbac --profile flink-job -n {namespaces}")).run().exits(0).stdout
}

fn configure(operator: &Operator, lines: &str) {
    operator.object("v1", "ConfigMap", "config", json!({"data": {"flink-conf.yaml": lines}}));
}

#[test]
fn the_job_profile_grants_each_account_its_own_namespace() {
    let cluster = Cluster::shared();
    let (a, b) = (cluster.namespace(), cluster.namespace());
    let account = Account::create(cluster, &a, "flink");
    let check = |flags: &str| {
        cluster.admin().probe(&format!("check-rbac --profile flink-job --as {} {flags}", account.username()))
    };
    assert!(check("").run().exits(1).stdout.contains("create,delete pods"));

    let native = Probe::new(&format!("gen-rbac --profile flink-job -n {a} --required-only")).run().exits(0);
    assert!(
        native.stderr.contains("jobs with Kubernetes HA need") && native.stderr.contains("never start"),
        "{native}"
    );
    cluster.apply_yaml(&native.stdout);
    assert_eq!(check("").report(0).list("findings").len(), 1);

    cluster.apply_yaml(&job_role(&format!("{a},{b}")));
    assert_eq!(check("").report(0).list("findings").len(), 0);
    Account::create(cluster, &b, "flink").probe("check-rbac --profile flink-job").run().exits(0);
    check(&format!("-n {b}")).run().exits(1);

    let as_admin = cluster.admin().probe(&format!("check-rbac --profile flink-job -n {a}")).run().exits(0);
    assert!(as_admin.stderr.contains("which no job runs as"), "{as_admin}");
    assert!(Probe::new("gen-rbac --profile flink-job -A").run().exits(2).stderr.contains("with -n"));
    assert!(Probe::new("serve --profile flink-job -n a").run().exits(2).stderr.contains("is for a job"));
}

#[test]
fn required_only_says_which_jobs_will_not_start() {
    let generate = |flags| Probe::new(&format!("gen-rbac -n a --operator-namespace ops {flags}")).run().exits(0).stderr;
    assert_eq!(generate(""), "");
    let notes = generate("--required-only");
    for jobs in ["Kubernetes HA", "NodePort", "Ingress", "Kerberos", "reactive", "blue/green"] {
        assert!(notes.contains(jobs), "no {jobs} in {notes}");
    }
}

#[test]
fn an_account_is_checked_for_what_its_jobs_use() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    let account = Account::create(&cluster, "team-a", "flink");
    cluster.apply(&[job("team-a", "alone", json!({"mode": "standalone"}))]);
    doctor(&admin, "", 0).only("warning", &NONE).only("skipped", &NONE);

    cluster.apply(&[job("team-a", "paused", json!({"job": {"state": "suspended"}}))]);
    doctor(&admin, "", 0).only("warning", &[ACCOUNT]).says("team-a/paused, once resumed");

    cluster.apply(&[job("team-a", "orders", json!({}))]);
    let lacking = doctor(&admin, "", 1).only("failed", &[ACCOUNT]).safe(&[Some(true)]);
    lacking.says("team-a/orders").omits("alone").omits("configmaps");
    let fix = admin.probe("doctor --fix").run().exits(1);
    assert!(fix.stdout.is_empty() && fix.stderr.contains("team-a/orders"), "{fix}");

    account.grant("team-a", NATIVE);
    doctor(&admin, "", 0).only("warning", &NONE);
    let ha_by_default = "kubernetes.operator.watched.namespaces: team-a\nhigh-availability: kubernetes\n";
    configure(&operator, ha_by_default);
    let lacking = doctor(&admin, "", 1).only("failed", &[ACCOUNT]).says("configmaps. Needed by team-a/alone");
    apply_printed_fixes(&cluster, &lacking);
    doctor(&admin, "", 0).only("warning", &NONE).only("skipped", &NONE);
}

#[test]
fn every_account_that_a_spec_names_is_found() {
    let cluster = cluster_with_crds();
    let (_, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    for name in ["flink", "manager", "colours"] {
        Account::create(&cluster, "team-a", name);
    }
    let mut blue_green = job("team-a", "shop", json!({}));
    blue_green["kind"] = "FlinkBlueGreenDeployment".into();
    blue_green["spec"] = json!({"template": {"spec": {"serviceAccount": "colours"}}});
    cluster.apply(&[blue_green, job("team-a", "orders", with("kubernetes.jobmanager.service-account", "manager"))]);
    let lacking = doctor(&admin, "", 1).only("failed", &[ACCOUNT, ACCOUNT]).omits("team-a/flink may not");
    apply_printed_fixes(&cluster, &lacking.says("team-a/colours may not").says("team-a/manager may not"));
    doctor(&admin, "", 0);

    let mut unnamed = job("team-a", "unnamed", json!({}));
    unnamed["spec"] = json!({});
    cluster.apply(&[unnamed]);
    doctor(&admin, "", 0).only("warning", &[EXISTS]).says("names none: team-a/unnamed");

    cluster.apply(&[job("team-a", "odd", json!({"serviceAccount": "x; touch y\n"}))]);
    doctor(&admin, "", 1).only("failed", &[EXISTS]).only("skipped", &[ACCOUNT]).omits("gen-rbac");
}

#[test]
fn an_account_that_the_caller_may_not_impersonate_is_skipped() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a"]);
    Account::create(&cluster, "team-a", "flink");
    cluster.apply(&[job("team-a", "orders", json!({}))]);
    let caller = cluster.account();
    caller.grant_everywhere(&["get,list:*", "list:*.apps", "get:*.apiextensions.k8s.io", "list:*.flink.apache.org"]);
    caller.grant("flink", &["impersonate:serviceaccounts"]);
    doctor(&caller.kubeconfig, "", 0).only("skipped", &[ACCOUNT]).says("cannot ask as team-a/flink");
    caller.grant("team-a", &["impersonate:serviceaccounts"]);
    doctor(&caller.kubeconfig, "", 1).only("failed", &[ACCOUNT]);
}

#[test]
fn a_job_that_needs_what_the_operator_lacks_fails_until_the_fix_is_applied() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    Account::create(&cluster, "team-a", "flink");
    cluster.apply_yaml(&job_role("team-a"));
    operator.account.revoke("team-a");
    operator.account.revoke("flink");
    let flags = "-n team-a --operator-namespace flink --operator-version 1.15 --required-only";
    cluster.apply_yaml(&Probe::new(&format!("gen-rbac {flags}")).run().exits(0).stdout);
    let run = |code| doctor(&admin, "--operator-version 1.15", code);
    cluster.apply(&[job("team-a", "plain", json!({}))]);
    run(0);

    let keytab = json!({"security.kerberos.login.keytab": "/k", "security.kerberos.login.principal": "p"});
    cluster.apply(&[
        job("team-a", "ha", ha()),
        job("team-a", "port", with("kubernetes.rest-service.exposed.type", "NodePort")),
        job("team-a", "web", json!({"ingress": {"template": "a.example"}})),
        job("team-a", "hdfs", json!({"flinkConfiguration": keytab})),
    ]);
    run(1)
        .only("failed", &[OPERATOR])
        .says("list,deletecollection configmaps. Needed by team-a/ha\n")
        .says("list nodes. Needed by team-a/port\n")
        .says("ingresses.networking.k8s.io. Needed by team-a/web\n")
        .says("create secrets. Needed by team-a/hdfs\n")
        .safe(&[Some(true)]);
    operator.account.probe("check-rbac -n team-a --operator-version 1.15").run().exits(0);

    let fix = documents(&admin.probe("doctor --operator-version 1.15 --fix").run().exits(1).stdout);
    let mut subjects = fix.iter().filter_map(|object| object.get("subjects"));
    assert!(subjects.all(|subjects| *subjects == json!([operator.account.subject()])), "{fix:?}");
    cluster.apply(&fix);
    run(0).only("warning", &NONE).only("skipped", &NONE);
}

#[test]
fn an_operator_answers_only_for_the_jobs_that_it_selects_and_where_they_are() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    Account::create(&cluster, "team-a", "flink");
    cluster.apply_yaml(&job_role("team-a"));
    let flags = "-A --operator-namespace flink --operator-version 1.12 --required-only";
    cluster.apply_yaml(&Probe::new(&format!("gen-rbac {flags}")).run().exits(0).stdout);
    operator.account.revoke("flink");
    configure(&operator, "kubernetes.operator.label.selector: tier!=other\n");

    let mut foreign = job("team-a", "foreign", with("kubernetes.rest-service.exposed.type", "NodePort"));
    foreign["metadata"]["labels"] = json!({"tier": "other"});
    cluster.apply(&[foreign, job("team-a", "ha", ha())]);
    // It lacks `list configmaps` cluster-wide, but has it in the job's namespace.
    doctor(&admin, "", 0);
    operator.account.revoke("team-a");
    doctor(&admin, "", 1).only("failed", &[OPERATOR]).says("team-a/ha").omits("foreign");
}

#[test]
fn broken_jobs_are_summed_up_as_a_warning() {
    let cluster = cluster_with_crds();
    let (_, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    Account::create(&cluster, "team-a", "flink");
    cluster.apply_yaml(&job_role("team-a"));
    let broken = job("team-a", "orders", json!({"job": {"state": "running"}}));
    cluster.apply(&[broken.clone(), job("team-a", "new", json!({}))]);
    doctor(&admin, "", 0).only("warning", &NONE);

    let status = json!({
        "observedGeneration": 1,
        "lifecycleState": "FAILED",
        "error": "password=hunter2",
        "jobStatus": {"state": "FAILED"},
        "reconciliationStatus": {"state": "DEPLOYED"},
    });
    cluster.patch(&format!("{}/status", cluster.path_of(&broken)), &json!({"status": status}));
    let summed_up = doctor(&admin, "", 0).only("warning", &[HEALTH]).says("1 Failed, of 2 jobs");
    summed_up.says("team-a/orders is Failed").says("probe workloads -n team-a").omits("hunter2");
}

#[test]
fn a_running_job_with_no_job_manager_is_degraded_as_in_workloads() {
    let cluster = cluster_with_crds();
    let (_, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    Account::create(&cluster, "team-a", "flink");
    cluster.apply_yaml(&job_role("team-a"));
    Job::create(&cluster, "team-a", "orders").report("RUNNING");
    admin.probe("workloads -n team-a").run().exits(1);
    doctor(&admin, "", 0).only("warning", &[HEALTH]).says("team-a/orders is Degraded").says("has no JobManager");

    flink::start_job_manager(&cluster, "team-a", "orders");
    admin.probe("workloads -n team-a").run().exits(0);
    doctor(&admin, "", 0).only("warning", &NONE).only("skipped", &NONE);
}

#[test]
fn requests_grow_with_the_accounts_and_not_with_the_jobs() {
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    cluster.apply(&flink::crds());
    Operator::install(&cluster, "flink", &["team-a"]);
    Account::create(&cluster, "team-a", "flink");
    cluster.apply_yaml(&job_role("team-a"));
    let caller = cluster.account();
    caller.grant_everywhere(&["*:*.*"]);
    let requests = || {
        let before = caller.requests().len();
        caller.probe("doctor").run().exits(0);
        caller.requests().len() - before
    };
    let without_jobs = requests();
    cluster.apply(&(0..50).map(|number| job("team-a", &format!("job-{number}"), ha())).collect::<Vec<_>>());
    // Three to set up, and two for the account.
    assert_eq!(requests(), without_jobs + 5);
}

#[test]
fn an_unreadable_object_counts_only_where_the_operator_lists_and_only_then_is_each_namespace_listed() {
    const UNREADABLE: &str = "holds a value that stops it";
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    cluster.apply(&flink::crds());
    let operator = Operator::install(&cluster, "flink", &["team-a"]);
    let caller = cluster.account();
    caller.grant_everywhere(&["*:*.*"]);
    doctor(&caller.kubeconfig, "", 0).only("skipped", &NONE);
    let lists_in_tenant = |request: &AuditEvent| request.verb == "list" && request.namespace == "team-a";
    assert!(!caller.requests().iter().any(lists_in_tenant));

    cluster.create_namespace("unwatched");
    for (kind, spec) in [
        ("FlinkDeployment", json!({"flinkConfiguration": "text"})),
        ("FlinkStateSnapshot", json!({"backoffLimit": 1_u64 << 31})),
    ] {
        let unreadable = |namespace| {
            let metadata = json!({"namespace": namespace, "name": "bad"});
            [json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})]
        };
        cluster.apply(&unreadable("unwatched"));
        doctor(&caller.kubeconfig, "", 1).only("failed", &[STRAYS]).safe(&[Some(true)]);
        cluster.delete(&unreadable("unwatched"));

        cluster.apply(&unreadable("team-a"));
        doctor(&caller.kubeconfig, "", 1).only("failed", &[UNREADABLE]).says("team-a/bad").safe(&[Some(false)]);
        // The operator's own account may not list everywhere.
        operator
            .account
            .grant("flink", &[flink::OWN_NAMESPACE_RULES, &["list:deployments.apps", "get:configmaps"]].concat());
        doctor(&operator.account.kubeconfig, "", 1).only("failed", &[UNREADABLE]);
        cluster.delete(&unreadable("team-a"));
    }
    assert!(caller.requests().iter().any(lists_in_tenant));
}
