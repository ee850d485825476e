//! `/metrics` and `deploy/monitoring`, with a real Prometheus.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use test_support::{
    Account, Cluster, Port, Process, Sidecar, documents, eventually, flink, http, rbac, require, scratch, tools,
};

use crate::tenant;

const MANUAL: &str = include_str!("../../docs/metrics.md");

/// The object of this kind that `kubectl apply -k` would apply.
fn shipped(kind: &str) -> &'static Value {
    static OBJECTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let mut kubectl = Process::command(tools::bin_dir(&["kubernetes-client=1.34"]).join("kubectl"));
        kubectl.args(["kustomize", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring")]);
        documents(&Process::spawn(&mut kubectl).wait().exits(0).stdout)
    });
    OBJECTS.iter().find(|object| object["kind"] == kind).unwrap()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn rules() -> impl Iterator<Item = &'static Value> {
    each(&shipped("PrometheusRule")["spec"]["groups"]).flat_map(|group| each(&group["rules"]))
}

/// `prometheus` or `promtool`, in a directory that holds the shipped rules as `rules.json`.
fn tool(name: &str, arguments: &str) -> (Command, PathBuf) {
    static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/monitoring/install-prometheus");
        let output = Command::new("sh").arg(script).output().unwrap();
        assert!(
            output.status.success(),
            "put prometheus and promtool on PATH: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    });
    let directory = scratch::dir();
    fs::write(directory.join("rules.json"), shipped("PrometheusRule")["spec"].to_string()).unwrap();
    let mut command = Process::command(INSTALLED.join(name));
    command.current_dir(&directory).args(arguments.split(' '));
    (command, directory)
}

struct Prometheus {
    _process: Process,
    port: Port,
}

impl Prometheus {
    /// Scrapes as the Prometheus Operator would for the shipped PodMonitor and a pod in `flink-system`.
    fn scraping(sidecar: &Sidecar) -> Self {
        let endpoint = &shipped("PodMonitor")["spec"]["podMetricsEndpoints"][0];
        let relabelings = endpoint["relabelings"].to_string();
        let relabelings = relabelings.replace("targetLabel", "target_label").replace("sourceLabels", "source_labels");
        let labels = json!({"__meta_kubernetes_namespace": "flink-system", "namespace": "flink-system", "pod": "one"});
        let config = json!({
            // The interval is also the longest that a scrape may take.
            "global": {"scrape_interval": "5s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{
                "job_name": "podMonitor/flink-system/operator-probe/0",
                "honor_labels": endpoint["honorLabels"],
                "relabel_configs": serde_json::from_str::<Value>(&relabelings).unwrap(),
                "static_configs": [{"targets": [sidecar.address().to_string()], "labels": labels}],
            }],
        });
        let port = Port::reserve();
        let (mut command, directory) = tool("prometheus", "--config.file=config.json --storage.tsdb.path=data");
        fs::write(directory.join("config.json"), config.to_string()).unwrap();
        let mut process = Process::spawn(command.arg(format!("--web.listen-address={}", port.address)));
        eventually("Prometheus to be ready", || {
            process.assert_running();
            require(http::get(port.address, "/-/ready").map_or(0, |reply| reply.status), |status| *status == 200)
        });
        Self { _process: process, port }
    }

    #[track_caller]
    fn until_data(&self, query: &str) -> Vec<Value> {
        let mut path = "/api/v1/query?query=".to_owned();
        query.bytes().for_each(|byte| write!(path, "%{byte:02X}").unwrap());
        eventually(&format!("data for {query}"), || {
            let reply = http::get(self.port.address, &path).map_err(|error| error.to_string())?;
            let answer: Value = serde_json::from_str(&reply.body).unwrap_or_default();
            answer["data"]["result"].as_array().filter(|series| !series.is_empty()).cloned().ok_or(reply.body)
        })
    }
}

/// A sidecar that serves one tenant, whose job has failed, and has lost the other. Their names come with it.
fn sidecar_with_a_lost_tenant() -> (Sidecar, [String; 2]) {
    let ((account, served), lost) = (tenant(), Cluster::shared().namespace());
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    account.grant(&served, flink::OPERATOR_RULES);
    let metadata = json!({"namespace": served, "name": "orders"});
    let job = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata, "spec": {"job": {}}});
    let (cluster, failed) = (Cluster::shared(), json!({"observedGeneration": 1, "jobStatus": {"state": "FAILED"}}));
    cluster.apply(std::slice::from_ref(&job));
    cluster.patch(&format!("{}/status", cluster.path_of(&job)), &json!({"status": failed}));

    let sidecar = account.probe(&format!("serve -n {served},{lost} --workloads")).sidecar();
    eventually("both troubles", || {
        require(sidecar.get("/metrics"), |page| page.body.contains("Denied") && page.body.contains("Failed"))
    });
    (sidecar, [served, lost])
}

#[test]
fn the_alerts_fire_when_they_should_and_only_then() {
    Process::spawn(&mut tool("promtool", "check rules --lint-fatal rules.json").0).wait().exits(0);
    let (mut promtool, directory) = tool("promtool", "test rules cases.yaml");
    let cases = include_str!("monitoring/alerts.yaml");
    fs::write(directory.join("cases.yaml"), cases).unwrap();
    Process::spawn(&mut promtool).wait().exits(0);
    for rule in rules() {
        assert!(cases.contains(&format!("alertname={}", rule["alert"])), "no case fires {}", rule["alert"]);
    }
}

#[test]
fn every_alert_has_its_runbook_entry() {
    let alerts: Vec<_> = rules().map(|rule| rule["alert"].as_str().unwrap()).collect();
    assert_eq!(MANUAL.lines().filter_map(|line| line.strip_prefix("### ")).collect::<Vec<_>>(), alerts);
    for (rule, alert) in rules().zip(alerts) {
        assert_eq!(rule["annotations"]["runbook"], format!("docs/metrics.md#{}", alert.to_lowercase()));
    }
}

#[test]
fn live_metrics_pass_promtool_and_are_those_of_the_manual() {
    let (sidecar, _) = sidecar_with_a_lost_tenant();
    let page = sidecar.assert_status("/metrics", 200).body;
    let (mut promtool, _) = tool("promtool", "check metrics");
    Process::spawn(promtool.stdin(File::open(scratch::file("metrics", &page)).unwrap())).wait().exits(0);

    let names = |text: &str, prefix: &str| -> BTreeSet<String> {
        let rests = text.lines().filter_map(|line| line.strip_prefix(prefix));
        rests.map(|rest| rest.split([' ', '`']).next().unwrap().into()).collect()
    };
    let mut served = names(&page, "# TYPE operator_probe_");
    // This one needs a webhook, so the fault suite tests it.
    served.insert("webhook_certificate_expiry_timestamp_seconds".into());
    assert_eq!(served, names(MANUAL, "| `operator_probe_"));
}

#[test]
fn prometheus_names_the_tenant_and_answers_every_dashboard_query() {
    let (sidecar, [served, lost]) = sidecar_with_a_lost_tenant();
    let prometheus = Prometheus::scraping(&sidecar);
    let alerts = prometheus.until_data(r#"ALERTS{alertname="OperatorProbeFinding"}"#);
    let named = |alert: &Value| ["operator_namespace", "namespace", "reason"].map(|name| alert["metric"][name].clone());
    assert_eq!(alerts.iter().map(named).collect::<Vec<_>>(), [["flink-system", &lost, "Denied"]]);
    prometheus.until_data(&format!(
        r#"ALERTS{{alertname="OperatorProbeWorkloadUnhealthy", namespace="{served}", name="orders", cause!=""}}"#
    ));

    let config_map = shipped("ConfigMap");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(config_map["data"]["operator-probe.json"].as_str().unwrap()).unwrap();
    let variable = dashboard["templating"]["list"][1]["query"].as_str().unwrap();
    let (series, label) = variable.trim_start_matches("label_values(").trim_end_matches(')').split_once(", ").unwrap();
    let operator = prometheus.until_data(series)[0]["metric"][label].as_str().unwrap().to_owned();
    for target in each(&dashboard["panels"]).flat_map(|panel| each(&panel["targets"])) {
        let query = target["expr"].as_str().unwrap();
        prometheus.until_data(&query.replace("$operator", &operator).replace("$__rate_interval", "1m"));
    }
}

/// The sidecar did not see the operator start, so it must be told a version that does without blue/green deployments.
#[test]
#[ignore = "needs FLINK_CHARTS"]
fn a_stock_chart_is_selected_and_gives_nothing_to_alert_on() {
    let operator = http::serve(|_| http::Reply { status: 200, body: String::new() });
    for version in ["1.10.0", "1.12.1", "1.15.0"] {
        let chart = flink::chart(version);
        let read = |file| documents(&fs::read_to_string(chart.join(file)).unwrap());
        let mut objects = read("namespaced.yaml");
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        assert_eq!(shipped("PodMonitor")["spec"]["selector"], deployment["spec"]["selector"], "{version}");

        let cluster = Cluster::start();
        let account = Account::create(&cluster, "flink-system", "flink-operator");
        cluster.create_namespace("team-a");
        cluster.create_namespace("team-b");
        objects.retain(|object| object["apiVersion"] == rbac::API_VERSION);
        cluster.apply(&[read("crds.yaml"), objects].concat());
        let told = if version == "1.15.0" { String::new() } else { format!("--operator-version {version}") };
        let sidecar =
            account.probe(&format!("serve -n team-a,team-b --operator-health http://{operator}/ {told}")).sidecar();
        sidecar.until_ready();
        let page = eventually(&format!("a restart of {version} to be safe"), || {
            require(sidecar.get("/metrics").body, |page| page.contains("\noperator_probe_restart_safe 1\n"))
        });
        assert!(page.contains(r#"operator_probe_namespaces{state="unhealthy"} 0"#), "{version}: {page}");
        assert!(!page.contains(r#"severity="error""#), "{version}: {page}");
    }
}
