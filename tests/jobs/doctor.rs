//! What `doctor` must not tick. Each scenario also shows that the fault is real.

use std::path::Path;

use serde_json::{Value, json};
use test_support::node::eventually;
use test_support::{flink, require};

use crate::install::{Install, OPERATOR, SYSTEM, TENANT};
use crate::job::Job;
use crate::rbac::{JOB_ACCOUNT, OPERATOR_ACCOUNT};
use crate::supplied::Supplied;

impl Install {
    /// Asserts that `doctor` exits 1, and that one failed check has all these words. Returns that check.
    #[track_caller]
    pub fn doctor_fails(&self, words: &[&str]) -> Value {
        let report = self.probe("doctor -o json").exits(1).json();
        let checks = report.list("sections").iter().flat_map(|section| section["checks"].as_array().unwrap());
        let mut failed = checks.filter(|check| check["status"] == "failed");
        let found = failed.find(|check| words.iter().all(|word| check.to_string().contains(word)));
        let check = found.unwrap_or_else(|| panic!("no failed check has {words:?}: {report}"));
        println!("{check:#}");
        check.clone()
    }

    /// Waits until the API server has refused this account a request with these words in its URI.
    #[track_caller]
    fn until_refused(&self, account: &str, uri: &str) {
        eventually(&format!("a 403 for {uri}"), || {
            let mut answers = self.audit.answers_to(account).into_iter();
            answers.find(|answer| answer.status == 403 && answer.uri.contains(uri)).ok_or("none")
        });
    }
}

/// An install that `doctor` passes.
fn healthy(supplied: &Supplied) -> Install {
    let install = Install::ready(supplied);
    install.probe("doctor").exits(0);
    install
}

pub fn job_account_without_its_role(supplied: &Supplied) {
    let install = healthy(supplied);
    install.kubectl(TENANT, "delete role flink").exits(0);
    let job = Job::application(&install, "counter").create();
    install.until_refused(JOB_ACCOUNT, "/pods");
    let check = install.doctor_fails(&["counter", "pods"]);
    assert!(install.passes("/readyz"));

    install.apply_output_of(command_in(&check["fix"], "probe ").trim_end_matches("| kubectl apply -f -"));
    job.until_running();
    install.probe("doctor").exits(0);
}

/// What follows `program` in a fix, up to the end of the command.
pub fn command_in<'a>(fix: &'a Value, program: &str) -> &'a str {
    let (_, arguments) = fix.as_str().unwrap().split_once(program).unwrap_or_else(|| panic!("no {program}in {fix}"));
    arguments.split(['`', '\n']).next().unwrap()
}

pub fn operator_scaled_to_zero(supplied: &Supplied) {
    let install = healthy(supplied);
    install.kubectl(SYSTEM, &format!("scale deploy/{OPERATOR} --replicas 0")).exits(0);
    eventually("a refusal", || require(install.try_write(TENANT), |write| write.stderr.contains("no endpoints")));
    install.doctor_fails(&["scale"]);
}

pub fn crds_older_than_the_operator(supplied: &Supplied) {
    let install = healthy(supplied);
    let apply = |crds: &Path| {
        install.node.kubectl(&format!("apply --server-side --force-conflicts -f {}", crds.display())).exits(0);
    };
    apply(&flink::chart("1.10.0").join("crds.yaml"));
    install.helm(&json!({}));

    let newer = [Job::application(&install, "counter").with(&json!({"flinkVersion": "v2_1"})).manifest()];
    let write = install.node.try_apply(TENANT, &newer).exits(1);
    assert!(write.stderr.contains("Unsupported value"), "{write}");
    install.doctor_fails(&["flinkdeployments", "crds"]);

    apply(&Path::new(&supplied.chart).join("crds"));
    eventually("doctor to pass", || require(install.probe("doctor"), |doctor| doctor.code == Some(0)));
}

pub fn settings_that_are_never_mounted(supplied: &Supplied) {
    const KEY: &str = "kubernetes.operator.reconcile.parallelism";
    let install = Install::prepare(supplied);
    install.helm(&json!({"defaultConfiguration": {"config.yaml": format!("{KEY}: 7")}}));
    install.until_ready();

    let mounted = install.kubectl(SYSTEM, &format!("exec deploy/{OPERATOR} -- grep -r ^{KEY} /opt/flink/conf"));
    assert_eq!(mounted.exits(1).stdout, "");
    install.doctor_fails(&["config.yaml", KEY]);
}

pub fn ha_job_without_list_configmaps(supplied: &Supplied) {
    let install = healthy(supplied);
    install.revoke_from_operator(TENANT, "list", "configmaps");
    install.probe("doctor").exits(0);

    let job = Job::application(&install, "counter").with_ha().create();
    install.until_refused(OPERATOR_ACCOUNT, "/configmaps");
    install.doctor_fails(&["counter", "configmaps"]);
    assert!(job.pods("jobmanager").is_empty() && install.passes("/readyz"));

    install.apply_output_of("doctor --fix");
    job.until_running();
    install.probe("doctor").exits(0);
}

pub fn node_port_job_without_list_nodes(supplied: &Supplied) {
    let install = healthy(supplied);
    Job::application(&install, "counter").with_setting("kubernetes.rest-service.exposed.type", "NodePort").create();
    install.until_refused(OPERATOR_ACCOUNT, "/nodes");
    install.doctor_fails(&["counter", "nodes"]);
    assert!(install.passes("/readyz"));
}
