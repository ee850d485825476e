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
    /// Scrapes as the Prometheus Operator would for the shipped PodMonitor, once it has discovered these ports.
    fn scraping(ports: &[Value]) -> Self {
        let monitor = &shipped("PodMonitor")["spec"];
        assert_eq!(monitor["selector"], json!({}), "the config below selects by no label");
        let endpoint = &monitor["podMetricsEndpoints"][0];
        let mut relabelings = vec![
            json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
            json!({"target_label": "namespace", "source_labels": ["__meta_kubernetes_namespace"]}),
            json!({"target_label": "pod", "source_labels": ["__meta_kubernetes_pod_name"]}),
        ];
        let ours = endpoint["relabelings"].to_string();
        let ours = ours.replace("targetLabel", "target_label").replace("sourceLabels", "source_labels");
        relabelings.extend(serde_json::from_str::<Vec<Value>>(&ours).unwrap());
        let config = json!({
            // The interval is also the longest that a scrape may take.
            "global": {"scrape_interval": "5s", "evaluation_interval": "500ms"},
            "rule_files": ["rules.json"],
            "scrape_configs": [{
                "job_name": "podMonitor/flink-system/operator-probe/0",
                "honor_labels": endpoint["honorLabels"],
                "relabel_configs": relabelings,
                "static_configs": ports,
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

/// What Prometheus discovers about the port `probe` of a new pod of `deployment`.
/// Debian's build cannot ask Kubernetes itself.
fn discovered_port(namespace: &str, deployment: &str, container: &str, sidecar: &Sidecar) -> Value {
    let replica_set = format!("{deployment}-7c9d5b6f48");
    json!({"targets": [sidecar.address()], "labels": {
        "__meta_kubernetes_namespace": namespace,
        "__meta_kubernetes_pod_name": scratch::unique(&replica_set),
        "__meta_kubernetes_pod_controller_kind": "ReplicaSet",
        "__meta_kubernetes_pod_controller_name": replica_set,
        "__meta_kubernetes_pod_container_name": container,
        "__meta_kubernetes_pod_container_port_name": "probe",
    }})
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

    let sidecar = account.probe(&format!("serve -n {served},{lost} --workloads --publish")).sidecar();
    eventually("both troubles", || {
        require(sidecar.get("/metrics"), |page| page.body.contains("Denied") && page.body.contains("Failed"))
    });
    (sidecar, [served, lost])
}

#[test]
fn the_alerts_fire_when_they_should_and_only_then() {
    Process::spawn(&mut tool("promtool", "check rules --lint-fatal rules.json").0).wait().exits(0);
    let (mut promtool, directory) = tool("promtool", "test rules cases.yaml two-operators.yaml");
    let cases = include_str!("monitoring/alerts.yaml");
    fs::write(directory.join("cases.yaml"), cases).unwrap();
    let two_operators = include_str!("monitoring/two-operators.yaml");
    fs::write(directory.join("two-operators.yaml"), two_operators).unwrap();
    Process::spawn(&mut promtool).wait().exits(0);
    for rule in rules() {
        let fired = format!("alertname={}", rule["alert"]);
        assert!(cases.contains(&fired) && two_operators.contains(&fired), "each file needs a case with {fired}");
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
    let prometheus = Prometheus::scraping(&[discovered_port("flink-system", "flink", "probe", &sidecar)]);
    let alerts = prometheus.until_data(r#"ALERTS{alertname="OperatorProbeFinding"}"#);
    let named = |alert: &Value| ["operator_namespace", "namespace", "reason"].map(|name| alert["metric"][name].clone());
    assert_eq!(alerts.iter().map(named).collect::<Vec<_>>(), [["flink-system", &lost, "Denied"]]);
    prometheus.until_data(&format!(
        r#"ALERTS{{alertname="OperatorProbeWorkloadUnhealthy", namespace="{served}", name="orders", cause!=""}}"#
    ));

    let config_map = shipped("ConfigMap");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(config_map["data"]["operator-probe.json"].as_str().unwrap()).unwrap();
    let first_choice = |index: usize, operator: &str| {
        let query = dashboard["templating"]["list"][index]["query"].as_str().unwrap().replace("$operator", operator);
        let (series, label) =
            query.trim_start_matches("label_values(").trim_end_matches(')').rsplit_once(", ").unwrap();
        prometheus.until_data(series)[0]["metric"][label].as_str().unwrap().to_owned()
    };
    let operator = first_choice(1, "");
    let deployment = first_choice(2, &operator);
    for target in each(&dashboard["panels"]).flat_map(|panel| each(&panel["targets"])) {
        let query = target["expr"].as_str().unwrap();
        assert!(query.contains(r#"operator_namespace="$operator", operator_deployment="$deployment""#), "{query}");
        let query = query.replace("$operator", &operator).replace("$deployment", &deployment);
        prometheus.until_data(&query.replace("$__rate_interval", "1m"));
    }
}

#[test]
fn each_operators_sidecar_is_found_without_labels_and_no_other_pod_is() {
    // One sidecar answers for every pod, so only the PodMonitor tells the operators apart.
    let (sidecar, _) = sidecar_with_a_lost_tenant();
    let operators =
        [["ops", "renamed-flink"], ["ops", "strimzi-cluster-operator"], ["kafka", "strimzi-cluster-operator"]];
    let mut ports = operators.map(|[namespace, name]| discovered_port(namespace, name, "probe", &sidecar)).to_vec();
    let second_replica = discovered_port("ops", "renamed-flink", "probe", &sidecar);
    ports.extend([second_replica, discovered_port("ops", "unrelated", "web", &sidecar)]);

    let prometheus = Prometheus::scraping(&ports);
    let expected = BTreeSet::from(operators.map(|names| names.map(str::to_owned)));
    let named = |labels: &Value| {
        ["operator_namespace", "operator_deployment"].map(|name| labels[name].as_str().unwrap().to_owned())
    };
    prometheus.until_data(r#"count(ALERTS{alertname="OperatorProbeFinding"}) == 3 and count(up) == 4"#);
    let alerts = prometheus.until_data(r#"ALERTS{alertname="OperatorProbeFinding"}"#);
    assert_eq!(alerts.iter().map(|alert| named(&alert["metric"])).collect::<BTreeSet<_>>(), expected);

    // A target is listed before its first scrape, so this would also show one that `up` does not have yet.
    let targets: Value =
        serde_json::from_str(&http::get(prometheus.port.address, "/api/v1/targets").unwrap().body).unwrap();
    let scraped = each(&targets["data"]["activeTargets"]).map(|target| named(&target["labels"]));
    assert_eq!(scraped.collect::<BTreeSet<_>>(), expected);
    let mut dropped = each(&targets["data"]["droppedTargets"]);
    assert!(dropped.any(|target| target["discoveredLabels"]["__meta_kubernetes_pod_container_name"] == "web"));
}

/// The sidecar did not see the operator start, so it must be told a version that does without blue/green deployments.
#[test]
#[ignore = "needs FLINK_CHARTS"]
fn a_stock_chart_gives_nothing_to_alert_on() {
    let operator = http::serve(|_| http::Reply { status: 200, body: String::new() });
    for version in ["1.10.0", "1.12.1", "1.15.0"] {
        let chart = flink::chart(version);
        let read = |file| documents(&fs::read_to_string(chart.join(file)).unwrap());
        let mut objects = read("namespaced.yaml");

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
