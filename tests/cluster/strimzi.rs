//! `--profile strimzi`, with no operator running. Each test installs CRDs, so each has its own cluster.

use serde_json::{Value, json};
use test_support::{Account, Cluster, Options, Probe, Report, Sidecar, crd, http, rbac};

use crate::NONE;

/// An operator in the namespace `strimzi`, with its Lease in `locks`, that has only what `gen-rbac` prints.
pub struct Strimzi<'a> {
    cluster: &'a Cluster,
    account: Account<'a>,
    variables: Vec<(&'static str, &'static str)>,
}

impl<'a> Strimzi<'a> {
    pub fn install(cluster: &'a Cluster, namespaces: &'static str) -> Self {
        cluster.apply(&test_support::strimzi::crds());
        for namespace in ["kafka-a", "kafka-b", "locks"] {
            cluster.create_namespace(namespace);
        }
        let variables = vec![
            ("STRIMZI_NAMESPACE", namespaces),
            ("STRIMZI_OPERATOR_NAMESPACE", "strimzi"),
            ("STRIMZI_CUSTOM_RESOURCE_SELECTOR", "team=ours"),
            ("STRIMZI_LEADER_ELECTION_ENABLED", "true"),
            ("STRIMZI_LEADER_ELECTION_LEASE_NAME", "lock"),
            ("STRIMZI_LEADER_ELECTION_LEASE_NAMESPACE", "locks"),
            ("STRIMZI_LEADER_ELECTION_IDENTITY", "first_replica"),
        ];
        let strimzi =
            Self { cluster, account: Account::create(cluster, "strimzi", "strimzi-cluster-operator"), variables };
        let generated = strimzi.with_variables(Probe::new("gen-rbac")).run().exits(0);
        assert!(generated.stderr.contains("keep the ClusterRole strimzi-kafka-broker"), "{}", generated.stderr);
        cluster.apply_yaml(&generated.stdout);
        strimzi
    }

    /// Creates its Deployment, whose identity is the pod's name.
    pub fn deploy(&self) -> Value {
        let mut env: Vec<_> =
            self.variables.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        *env.last_mut().unwrap() = json!({"name": "STRIMZI_LEADER_ELECTION_IDENTITY", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
        let args = ["/opt/strimzi/bin/cluster_operator_run.sh"];
        let container = json!({"name": "main", "image": "operator:1.2.0", "args": args, "env": env});
        let labels = json!({"app": "strimzi"});
        let pod = json!({"serviceAccountName": self.account.name, "containers": [container]});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": "strimzi", "name": "operator"},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        self.cluster.apply(std::slice::from_ref(&deployment));
        deployment
    }

    /// Deletes the RoleBinding that `gen-rbac` made there.
    pub fn unbind(&self, namespace: &str) {
        let name = "strimzi-strimzi-cluster-operator-least-privilege";
        let [_, binding] = rbac::grant(Some(namespace), name, &[], &self.account.subject());
        self.cluster.delete(&[binding]);
    }

    fn with_variables(&self, probe: Probe) -> Probe {
        self.variables.iter().fold(probe.flag("--profile", "strimzi"), |probe, (name, value)| probe.env(name, value))
    }

    fn probe(&self, arguments: &str) -> Probe {
        self.with_variables(self.account.probe(arguments))
    }

    /// A port of the test's own stands in for the operator's.
    fn sidecar(&self, flags: &str) -> Sidecar {
        let port = http::serve(|_| http::Reply { status: 204, body: String::new() });
        self.probe(&format!("serve --operator-health http://{port}/healthy {flags}")).sidecar()
    }

    /// Renews the Lease as `holder` until the status meets the condition.
    fn lead_until(&self, holder: &str, sidecar: &Sidecar, what: &str, condition: impl Fn(&Report) -> bool) -> Report {
        sidecar.until(what, |status| {
            let now = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
            self.cluster.apply(&[json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"namespace": "locks", "name": "lock"},
                "spec": {"holderIdentity": holder, "renewTime": now, "leaseDurationSeconds": 60},
            })]);
            condition(status)
        })
    }
}

pub fn resource(kind: &str, namespace: &str, name: &str, team: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"team": team}});
    json!({"apiVersion": "kafka.strimzi.io/v1", "kind": kind, "metadata": metadata, "spec": {}})
}

#[test]
fn the_variables_say_where_to_check_and_a_flag_overrides_them() {
    let cluster = Cluster::start();
    let strimzi = Strimzi::install(&cluster, "kafka-a, kafka-b");
    let report = strimzi.probe("check-rbac").report(0);
    assert_eq!((report.warnings(), &report["restart"]["safe"]), (NONE.into(), &json!(true)));
    assert!(report.checks("allowed").contains(&"locks patch:leases.coordination.k8s.io lock".to_owned()), "{report}");

    strimzi.unbind("kafka-b");
    let report = strimzi.probe("check-rbac").report(1);
    assert_eq!(report.finding("Denied")["namespaces"], json!(["kafka-b"]));
    assert_eq!((&report["rollup"], &report["restart"]["safe"]), (&json!("PartiallyHealthy"), &json!(false)));
    assert!(!report.to_string().to_lowercase().contains("flink"), "{report}");
    assert_eq!(strimzi.probe("check-rbac -n kafka-a").report(0)["restart"]["safe"], false);

    let report = strimzi.probe("check-rbac").env("STRIMZI_NAMESPACE", "kafka-a,").report(1);
    assert_eq!(report.errors(), ["ConfigInvalid"]);
    let refused = strimzi.probe("gen-rbac").env("STRIMZI_NAMESPACE", "kafka-a,*").run().exits(1);
    assert_eq!(refused.stdout, "");
}

#[test]
fn a_lost_lease_harms_every_namespace_even_where_a_tenant_has_it() {
    let cluster = Cluster::start();
    let strimzi = Strimzi::install(&cluster, "kafka-a,locks");
    strimzi.unbind("locks");
    assert_eq!(strimzi.probe("check-rbac").report(1)["rollup"], "Unhealthy");
}

#[test]
fn routes_are_needed_only_where_they_are_served() {
    let cluster = Cluster::start();
    let strimzi = Strimzi::install(&cluster, "*");
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/strimzi-strimzi-cluster-operator-least-privilege";
    let mut rules = cluster.get(path)["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["apiGroups"][0] != "route.openshift.io");
    cluster.patch(path, &json!({"rules": rules}));
    assert_eq!(strimzi.probe("check-rbac").report(0).warnings(), NONE);

    cluster.apply(&[crd("route.openshift.io", "v1", "Route", &[])]);
    let report = test_support::eventually("the denial", || {
        test_support::require(strimzi.probe("check-rbac -o json").run().json(), |report| report.errors() == ["Denied"])
    });
    assert!(report.finding("Denied")["summary"].as_str().unwrap().contains("list routes"), "{report}");
}

#[test]
fn only_a_selected_kafka_with_no_status_is_a_stall_and_only_on_the_leader_an_error() {
    let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
    let strimzi = Strimzi::install(&cluster, "kafka-a,kafka-b");
    cluster
        .apply(&[resource("Kafka", "kafka-b", "theirs", "theirs"), resource("KafkaBridge", "kafka-b", "slow", "ours")]);
    let sidecar = strimzi.sidecar("--stall-after 1s");
    let is_watching = |status: &Report| status["operator"]["role"] == "standby" && status.watches("open") == 4;
    let status = strimzi.lead_until("another", &sidecar, "a standby", is_watching);
    assert_eq!(status["findings"], json!([]));

    let kafka = resource("Kafka", "kafka-a", "orders", "ours");
    cluster.apply(std::slice::from_ref(&kafka));
    strimzi.lead_until("another", &sidecar, "a warning", |status| status.warnings() == ["OperatorStalled"]);
    let status =
        strimzi.lead_until("first_replica", &sidecar, "an error", |status| status.errors() == ["OperatorStalled"]);
    assert_eq!(status.finding("OperatorStalled")["namespaces"], json!(["kafka-a"]));

    let creating = json!({"status": {"conditions": [{"type": "NotReady", "reason": "Creating"}]}});
    cluster.patch(&format!("{}/status", cluster.path_of(&kafka)), &creating);
    strimzi.lead_until("first_replica", &sidecar, "no finding", |status| status["findings"] == json!([]));
    let asked_for = |plural| strimzi.account.requests().iter().any(|request| request.uri.contains(plural));
    assert!(asked_for("/kafkas") && !asked_for("/secrets"));
}

#[test]
fn flags_that_do_not_fit_it_are_refused() {
    let refusals = [
        ("serve", "such as STRIMZI_NAMESPACE"),
        ("serve -A --workloads", "judges no resources"),
        ("gen-rbac -A --publish", "judges no resources"),
        ("check-rbac --operator-config /conf", "leave out --operator-config"),
    ];
    for (arguments, words) in refusals {
        let stderr = Probe::new(arguments).flag("--profile", "strimzi").run().exits(2).stderr;
        assert!(stderr.contains(words), "{arguments}: {stderr}");
    }
}

#[test]
fn with_none_of_its_variables_gen_rbac_does_not_take_it_to_watch_everything() {
    let generated = Probe::new("gen-rbac --profile strimzi --operator-namespace strimzi").run().exits(0).stdout;
    let objects = test_support::documents(&generated);
    let cluster_role = objects.iter().find(|object| object["kind"] == "ClusterRole").unwrap();
    assert!(generated.contains("secrets") && !cluster_role.to_string().contains("secrets"), "{generated}");
}
