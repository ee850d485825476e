//! The Flink operator's real Helm chart, where `FLINK_CHARTS` provides it.

use std::path::Path;

use serde_json::{Value, json};
use test_support::{Account, Cluster, Probe, documents, flink, rbac};

use crate::NONE;

fn read(path: &Path) -> Vec<Value> {
    documents(&std::fs::read_to_string(path).unwrap())
}

fn stock_chart_passes_until_its_binding_goes(version: &str) {
    let chart = flink::chart(version);
    let cluster = Cluster::start();
    let account = Account::create(&cluster, "flink-system", "flink-operator");
    cluster.create_namespace("team-a");
    cluster.create_namespace("team-b");
    cluster.apply(&read(&chart.join("crds.yaml")));

    for (file, scope, broken) in
        [("namespaced.yaml", "-n team-a,team-b", json!(["team-b"])), ("cluster-wide.yaml", "-A", json!([]))]
    {
        println!("{file}");
        let path = chart.join(file);
        let mut objects = read(&path);
        objects.retain(|object| object["apiVersion"] == rbac::API_VERSION);
        cluster.apply(&objects);
        let checks = |code| {
            [
                account.probe(&format!("check-rbac {scope}")),
                account.probe(&format!("check-rbac {scope} --operator-version {version}")),
                account.probe("check-rbac").flag("--rbac", &path),
            ]
            .map(|probe| probe.report(code))
        };
        for report in checks(0) {
            assert_eq!(report.errors(), NONE);
            assert!(report.warnings().len() <= 2, "{:#}", report["findings"]);
            assert!(report.checks("allowed").len() > 20, "{report}");
        }
        let sidecars = [account.probe(&format!("serve {scope}")), account.probe("serve").flag("--rbac", &path)]
            .map(Probe::sidecar);
        for sidecar in &sidecars {
            sidecar.until_ready();
        }

        let (binding, rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| {
            let in_team_b = object["metadata"]["namespace"] == "team-b";
            object["roleRef"]["name"] == "flink-operator" && (in_team_b || object["kind"] == "ClusterRoleBinding")
        });
        cluster.delete(&binding);
        for report in checks(1) {
            let errors = report.list("findings").iter().filter(|finding| finding["severity"] == "error");
            let errors: Vec<_> = errors.map(|finding| json!([finding["reason"], finding["namespaces"]])).collect();
            assert_eq!(errors, [json!(["Denied", broken])], "{:#}", report["findings"]);
        }
        for sidecar in &sidecars {
            sidecar.until_unready("Denied");
        }
        cluster.delete(&rest);
    }
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_10() {
    stock_chart_passes_until_its_binding_goes("1.10.0");
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_12() {
    stock_chart_passes_until_its_binding_goes("1.12.1");
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_15() {
    stock_chart_passes_until_its_binding_goes("1.15.0");
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_16() {
    stock_chart_passes_until_its_binding_goes("1.16-snapshot");
}
