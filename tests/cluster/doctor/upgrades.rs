//! What an upgrade leaves behind or breaks: old CRDs, and the chart's two configuration files.

use std::{fs, process::Command};

use serde_json::{Value, json};
use test_support::{Cluster, documents, flink, helm, project_path, rbac, scratch};

use super::{Operator, cluster_with_crds, doctor, report_available};
use crate::NONE;

const CRDS: &str = "CRDs are as new";
const IGNORED: &str = "a file that it ignores";
const CONFIG: &str = "read its config";
/// The start of both files in the chart, as far as doctor relies on it.
const DEFAULTS: &str = "taskmanager.numberOfTaskSlots: 1\nparallelism.default: 1\n# Flink operator related configs\n";
const NAMESPACES: &str = "kubernetes.operator.watched.namespaces: team-a\n";

/// Writes the ConfigMap as charts 1.12 to 1.15 do, from the values of `flink-conf.yaml` and `config.yaml`.
fn render(operator: &Operator, legacy: &str, standard: &str) {
    let file = |value| format!("{DEFAULTS}{value}\n{NAMESPACES}");
    let data = json!({"flink-conf.yaml": file(legacy), "config.yaml": file(standard)});
    operator.object("v1", "ConfigMap", "config", json!({"data": data}));
}

#[test]
fn any_setting_in_the_file_that_is_not_mounted_fails() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    for (legacy, standard) in [("", ""), ("parallelism.default: 4", "# a comment"), ("a.b: c", "a:\n  b: c")] {
        render(&operator, legacy, standard);
        doctor(&admin, "", 0).only("warning", &NONE);
    }
    for (legacy, standard, named) in [
        ("", "kubernetes.operator:\n  reconcile.interval: 5 s", "has kubernetes.operator.reconcile.interval"),
        ("s3.secret-key: old", "s3.secret-key: hunter2", "has s3.secret-key"),
        ("", "parallelism.default: 4", "has parallelism.default"),
        ("", "a: [hunter2", "not valid"),
    ] {
        render(&operator, legacy, standard);
        doctor(&admin, "", 1).only("failed", &[IGNORED]).says(named).omits("hunter2").safe(&[Some(true)]);
    }
}

#[test]
fn what_only_the_legacy_parser_takes_stops_1_16() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    let java = "kubernetes.operator.default-configuration.flink-version.v1_18.env.java.opts.all: -Da=b";
    for (legacy, cause) in [
        ("a: 1\na: 2", "line 5: duplicate key a"),
        (NAMESPACES, "duplicate key kubernetes.operator.watched.namespaces"),
        (java, "line 4: duplicate key kubernetes.operator.default-configuration"),
        ("a:", "line 4: a has no value"),
        ("a: b: c", "not valid YAML"),
        ("a: *.example.com", "not valid YAML"),
        ("a:b", "not valid YAML"),
    ] {
        render(&operator, legacy, "");
        doctor(&admin, "--operator-version 1.15", 0);
        let upgrade = doctor(&admin, "--operator-version 1.16", 1).only("failed", &[CONFIG]).safe(&[Some(false)]);
        upgrade.says("copies flink-conf.yaml into config.yaml").says(cause);
    }

    // The 1.16 chart no longer sets this key itself.
    render(&operator, "parallelism.default: 4", "");
    doctor(&admin, "--operator-version 1.16", 0).only("warning", &NONE).safe(&[Some(true)]);

    // It uses the value of config.yaml where there is one.
    render(&operator, "a: 1\na: 2", "b: 1");
    doctor(&admin, "--operator-version 1.16", 1).only("failed", &[IGNORED]).safe(&[Some(true)]);
    render(&operator, "", "b: 1\nb: 2");
    doctor(&admin, "--operator-version 1.16", 1).says("duplicate key b").safe(&[Some(false)]);
}

#[test]
fn a_crd_that_refuses_a_newer_flink_version_fails() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a"]);
    let [mut crd, ..] = flink::crds();
    let flink_version = json!({"type": "string", "enum": ["v1_20", "v2_0"]});
    let spec = json!({
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"flinkVersion": flink_version},
    });
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"spec": spec});
    cluster.apply(&[crd]);
    doctor(&cluster.admin(), "", 0).only("warning", &NONE);
    let upgrade = doctor(&cluster.admin(), "--operator-version 1.13", 1).only("failed", &[CRDS]);
    upgrade.says("older than 1.13, so flinkdeployments refuse v2_1 for spec.flinkVersion");
}

fn chart_file(version: &str, file: &str) -> Vec<Value> {
    documents(&fs::read_to_string(flink::chart(version).join(file)).unwrap())
}

/// Installs the namespaced chart of one version on the CRDs of another, which are created as Helm creates them.
fn install_chart(version: &str, crd_version: &str) -> Cluster {
    let cluster = Cluster::start();
    for namespace in ["flink-system", "team-a", "team-b"] {
        cluster.create_namespace(namespace);
    }
    let crds = chart_file(crd_version, "crds.yaml");
    for crd in &crds {
        cluster.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?fieldManager=helm", crd);
    }
    // This changes nothing, and waits until they are served.
    cluster.apply(&crds);
    let mut objects = chart_file(version, "namespaced.yaml");
    objects.retain(|object| ["v1", "apps/v1", rbac::API_VERSION].iter().any(|api| object["apiVersion"] == *api));
    cluster.apply(&objects);
    report_available(&cluster, objects.iter().find(|object| object["kind"] == "Deployment").unwrap(), 1);
    cluster
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn real_crds_that_helm_left_behind_fail_and_the_fix_repairs_them() {
    for (version, crd_version, first_lacking, flink_version) in
        [("1.12.1", "1.10.0", "1.11", "v2_0"), ("1.15.0", "1.12.1", "1.13", "v2_1")]
    {
        let cluster = install_chart(version, crd_version);
        let admin = cluster.admin();
        let accepts_job = || {
            let spec = json!({"flinkVersion": flink_version});
            let job = json!({
                "apiVersion": "flink.apache.org/v1beta1",
                "kind": "FlinkDeployment",
                "metadata": {"name": "new"},
                "spec": spec,
            });
            let path = "/apis/flink.apache.org/v1beta1/namespaces/team-a/flinkdeployments?dryRun=All";
            test_support::require(cluster.send("POST", path, "application/json", &job), |reply| reply.status == 201)
        };
        assert!(accepts_job().is_err());
        let old = doctor(&admin, "", 1).says(&format!("older than {first_lacking}")).says(flink_version);

        let command = old.text.split_once("run `kubectl ").unwrap().1.split('`').next().unwrap();
        let chart = scratch::dir();
        fs::create_dir(chart.join("crds")).unwrap();
        fs::copy(flink::chart(version).join("crds.yaml"), chart.join("crds/all.yaml")).unwrap();
        let mut kubectl = Command::new("kubectl");
        kubectl.env_clear().env("PATH", helm::path_with_tools()).env("HOME", &chart).env("KUBECONFIG", &admin.path);
        helm::run(kubectl.args(command.split(' ')).current_dir(&chart)).exits(0);
        test_support::eventually("the new schema", accepts_job);
        cluster.apply(&chart_file(version, "crds.yaml"));
        doctor(&admin, "", 0).only("skipped", &NONE);
    }
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn the_real_chart_of_1_15_may_go_to_1_16_until_a_key_is_repeated() {
    let cluster = install_chart("1.15.0", "1.15.0");
    let path = "/api/v1/namespaces/flink-system/configmaps/flink-operator-config";
    let stock = cluster.get(path)["data"]["flink-conf.yaml"].take();
    let append = |line| {
        cluster.patch(path, &json!({"data": {"flink-conf.yaml": format!("{}\n{line}\n", stock.as_str().unwrap())}}))
    };
    doctor(&cluster.admin(), "", 0).only("warning", &NONE);
    append("taskmanager.numberOfTaskSlots: 2");
    doctor(&cluster.admin(), "--operator-version 1.16", 0).only("warning", &[CRDS]).safe(&[Some(true)]);
    append("kubernetes.operator.reconcile.interval: 60 s");
    doctor(&cluster.admin(), "", 0).only("warning", &NONE);
    doctor(&cluster.admin(), "--operator-version 1.16", 1).only("failed", &[CONFIG]).says("duplicate key");
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn the_shipped_job_can_mount_and_read_the_config_of_every_chart() {
    let job = documents(&fs::read_to_string(project_path("deploy/check-rbac-job.yaml")).unwrap()).remove(0);
    let volume = &job["spec"]["template"]["spec"]["volumes"][0]["configMap"];
    assert_eq!(volume["items"], Value::Null, "a key that one chart lacks would keep the pod from starting");
    for version in ["1.10.0", "1.12.1", "1.15.0", "1.16-snapshot"] {
        let objects = chart_file(version, "namespaced.yaml");
        let is_mounted =
            |object: &&Value| object["kind"] == "ConfigMap" && object["metadata"]["name"] == volume["name"];
        let mount = scratch::dir();
        for (key, text) in objects.iter().find(is_mounted).unwrap()["data"].as_object().unwrap() {
            fs::write(mount.join(key), text.as_str().unwrap()).unwrap();
        }
        let probe = Cluster::shared().account().probe("check-rbac").flag("--operator-config", &mount);
        let report = probe.report(1);
        assert!(report.checked_namespaces().ends_with(&["team-a", "team-b"]), "{version}");
        assert_eq!(report.errors(), ["Denied"], "{version}");
    }
}
