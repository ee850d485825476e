//! `probe doctor`. It looks at the whole cluster, so each test has its own.

mod deleted_namespace;
mod deployment;
mod jobs;
mod strimzi;
mod upgrades;

use std::fs;

use serde_json::{Value, json};
use test_support::{Account, Cluster, Kubeconfig, Port, Report, documents, eventually, flink, rbac, require};

use crate::NONE;

const PERMISSIONS: &str = "has the permissions";
const STRAYS: &str = "every Flink resource";
const WEBHOOK: &str = "webhook";

/// The parts of an install that doctor reads.
struct Operator<'a> {
    cluster: &'a Cluster,
    account: Account<'a>,
}

impl<'a> Operator<'a> {
    fn install(cluster: &'a Cluster, namespace: &str, tenants: &[&str]) -> Self {
        let operator = Self { cluster, account: Account::create(cluster, namespace, "flink-operator") };
        operator.account.grant(namespace, flink::OWN_NAMESPACE_RULES);
        for tenant in tenants {
            cluster.create_namespace(tenant);
            operator.account.grant(tenant, flink::OPERATOR_RULES);
        }
        operator.watch(&tenants.join(","));
        operator.deploy(&[], &[]);
        operator
    }

    fn object(&self, api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
        body["apiVersion"] = api_version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"namespace": self.account.namespace, "name": name});
        self.cluster.apply(std::slice::from_ref(&body));
        body
    }

    fn watch(&self, namespaces: &str) -> Value {
        let config = format!("kubernetes.operator.watched.namespaces: {namespaces}\n");
        self.object("v1", "ConfigMap", "config", json!({"data": {"flink-conf.yaml": config}}))
    }

    fn deploy(&self, variables: &[Value], sidecars: &[Value]) {
        let env = [&[json!({"name": "FLINK_CONF_DIR", "value": "/conf"})], variables].concat();
        let operator = json!({
            "name": "main",
            "image": "flink-kubernetes-operator:1.12.1",
            "env": env,
            "volumeMounts": [{"name": "config", "mountPath": "/conf"}],
        });
        let containers = [&[operator], sidecars].concat();
        let pod = json!({
            "serviceAccountName": self.account.name,
            "containers": containers,
            "volumes": [{"name": "config", "configMap": {"name": "config"}}],
        });
        let labels = json!({"app": "operator"});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        report_available(self.cluster, &self.object("apps/v1", "Deployment", "operator", json!({"spec": spec})), 1);
    }
}

/// No controller runs to do it.
fn report_available(cluster: &Cluster, deployment: &Value, pods: u8) {
    let status = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": pods, "availableReplicas": pods});
    cluster.patch(&format!("{}/status", cluster.path_of(deployment)), &json!({"status": status}));
}

fn cluster_with_crds() -> Cluster {
    let cluster = Cluster::start();
    cluster.apply(&flink::crds());
    cluster
}

fn job(namespace: &str, account: &str) -> Value {
    let (metadata, spec) = (json!({"namespace": namespace, "name": "orders"}), json!({"serviceAccount": account}));
    json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata, "spec": spec})
}

/// One run in both formats.
struct Checklist {
    json: Report,
    text: String,
}

#[track_caller]
fn doctor(caller: &Kubeconfig, flags: &str, code: i32) -> Checklist {
    let probe = || caller.probe(&format!("doctor {flags}"));
    let text = probe().run().exits(code).stdout;
    println!("$ probe doctor {flags}\n{text}");
    Checklist { json: probe().report(code), text }
}

impl Checklist {
    fn titles(&self, status: &str) -> Vec<&str> {
        let checks = self.json.list("sections").iter().flat_map(|section| section["checks"].as_array().unwrap());
        checks.filter(|check| check["status"] == status).map(|check| check["title"].as_str().unwrap()).collect()
    }

    /// Asserts that the checks with this status are these, each given by a part of its title.
    #[track_caller]
    fn only(self, status: &str, parts: &[&str]) -> Self {
        let titles = self.titles(status);
        let matches = titles.len() == parts.len() && titles.iter().zip(parts).all(|(title, part)| title.contains(part));
        assert!(matches, "{status}: wanted {parts:?}, got {titles:?}");
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.text.contains(words), "no {words:?} in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn omits(self, words: &str) -> Self {
        assert!(!self.text.contains(words), "{words:?} in:\n{}", self.text);
        self
    }

    /// Asserts for each operator whether a restart is safe.
    #[track_caller]
    fn safe(self, expected: &[Option<bool>]) -> Self {
        let operators = self.json.list("operators").iter();
        assert_eq!(operators.map(|operator| operator["restart"]["safe"].as_bool()).collect::<Vec<_>>(), expected);
        self
    }
}

#[test]
fn a_lost_binding_is_one_failure_and_the_fix_repairs_it() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a", "team-b"]), cluster.admin());
    let healthy = doctor(&admin, "", 0).only("warning", &NONE).only("skipped", &NONE).safe(&[Some(true)]);
    assert!(healthy.text.ends_with("A restart of flink/operator is safe.\n"));
    assert_eq!(documents(&admin.probe("doctor --fix").run().exits(0).stdout).len(), 0);

    operator.account.revoke("team-b");
    let broken = doctor(&admin, "", 1).only("failed", &[PERMISSIONS]).safe(&[Some(false)]);
    broken.says(&operator.account.username()).says("in team-b").says("`--fix`").omits("check-rbac");

    let fix = documents(&admin.probe("doctor --fix").run().exits(1).stdout);
    assert!(fix.iter().all(|object| object["metadata"]["namespace"] == "team-b"), "{fix:?}");
    cluster.apply(&fix);
    doctor(&admin, "", 0).only("warning", &NONE).safe(&[Some(true)]);
}

#[test]
fn it_reads_the_config_as_the_operator_will() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a", "team-b"]), cluster.admin());

    operator.watch("team-a,taem-b");
    let mistyped = doctor(&admin, "", 1).only("failed", &["namespaces that it watches"]).safe(&[Some(false)]);
    mistyped.says("no such namespace: taem-b");
    let fix = admin.probe("doctor --fix").run().exits(1);
    assert!(documents(&fix.stdout).is_empty() && fix.stderr.contains("no such namespace: taem-b"), "{fix}");

    operator.deploy(&[json!({"name": "WATCH_NAMESPACES", "value": "team-b"})], &[]);
    doctor(&admin, "", 0).says("team-b").omits("team-a");

    let secret = json!({"secretKeyRef": {"name": "scope", "key": "namespaces"}});
    operator.deploy(&[json!({"name": "WATCH_NAMESPACES", "valueFrom": secret})], &[]);
    doctor(&admin, "", 3).says("WATCH_NAMESPACES comes from a Secret").safe(&[None]);

    operator.deploy(&[], &[]);
    // The second makes the operator watch every namespace, which is no reason to grant it that.
    for mistake in ["\"team-a,team-b\"", "team-a,,team-b"] {
        operator.watch(mistake);
        let invalid =
            doctor(&admin, "", 1).only("failed", &["config"]).only("skipped", &[PERMISSIONS, WEBHOOK, STRAYS]);
        invalid.says("ConfigInvalid").safe(&[Some(false)]);
        assert_eq!(documents(&admin.probe("doctor --fix").run().exits(1).stdout).len(), 0);
    }

    cluster.delete(&[operator.watch("team-a")]);
    doctor(&admin, "", 1).only("failed", &["config"]).says("restore the ConfigMap").safe(&[Some(false)]);
}

#[test]
fn it_says_what_a_newer_version_would_lack() {
    let cluster = Cluster::start();
    let [deployments, session_jobs, snapshots, blue_green] = flink::crds();
    cluster.apply(&[deployments, session_jobs, snapshots]);
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    let rules: Vec<_> = flink::OPERATOR_RULES.iter().copied().filter(|rule| !rule.contains("ingresses")).collect();
    operator.account.grant("team-a", &rules);
    doctor(&admin, "", 0).says("version 1.12").safe(&[Some(true)]);

    let upgrade = doctor(&admin, "--operator-version 1.15", 1).only("failed", &["CRDs", PERMISSIONS]);
    let upgrade = upgrade.says("flinkbluegreendeployments").says("ingresses").safe(&[Some(false)]);
    upgrade.says("A restart of flink/operator as version 1.15 is not");

    cluster.apply(&[blue_green]);
    cluster.apply_yaml(&admin.probe("doctor --operator-version 1.15 --fix").run().exits(1).stdout);
    doctor(&admin, "--operator-version 1.15", 0).safe(&[Some(true)]);
    admin.probe("doctor --operator-version banana").run().exits(2);
}

#[test]
fn it_finds_what_a_sidecar_cannot() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());

    cluster.apply(&[job("default", "flink")]);
    doctor(&admin, "", 1).only("failed", &[STRAYS]).says("default/orders").safe(&[Some(true)]);
    cluster.delete(&[job("default", "flink")]);

    cluster.apply(&[job("team-a", "flink")]);
    doctor(&admin, "", 1).only("failed", &["job's ServiceAccount"]).says("team-a/flink (used by orders)");
    Account::create(&cluster, "team-a", "flink").grant("team-a", flink::OPERATOR_RULES);

    let spec = json!({"selector": {"app": "operator"}, "ports": [{"port": 443, "targetPort": 9443}]});
    let service = operator.object("v1", "Service", "admission", json!({"spec": spec}));
    doctor(&admin, "", 0);
    let sidecar = json!({"name": "probe", "image": "probe", "readinessProbe": {"httpGet": {"port": 8086}}});
    operator.deploy(&[], &[sidecar]);
    let trapped = doctor(&admin, "", 1).only("failed", &[WEBHOOK]).says("kubectl -n flink patch service admission -p");
    let patch = trapped.text.split_once(" -p '").unwrap().1.split('\'').next().unwrap();
    cluster.patch(&cluster.path_of(&service), &serde_json::from_str(patch).unwrap());
    doctor(&admin, "", 0);
}

#[test]
fn an_operator_that_cannot_run_fails() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    report_available(&cluster, &cluster.get("/apis/apps/v1/namespaces/flink/deployments/operator"), 0);
    doctor(&admin, "", 1).only("failed", &["pods are available"]).safe(&[Some(true)]);

    operator.deploy(&[], &[]);
    cluster.delete(&[cluster.get("/api/v1/namespaces/flink/serviceaccounts/flink-operator")]);
    doctor(&admin, "", 1).only("failed", &["ServiceAccount flink-operator exists"]).safe(&[Some(false)]);
}

#[test]
fn a_webhook_that_blocks_writes_fails_and_another_ones_trouble_does_not() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a", "team-b"]);
    let closed = Port::reserve();
    let install_dead_webhook = |name: &str| {
        let webhook = json!({
            "name": name,
            "clientConfig": {"url": format!("https://{}/", closed.address)},
            "rules": [{"apiGroups": ["flink.apache.org"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        cluster.apply(&[
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "dead"}, "webhooks": [webhook]}),
        ]);
        let doctor = || cluster.admin().probe("doctor").run();
        eventually("the webhook to take effect", || require(doctor(), |run| !run.stdout.contains("(a dry run in")));
    };
    doctor(&cluster.admin(), "", 0).says("does not block writes (a dry run in team-a)");

    install_dead_webhook("check.example.com");
    doctor(&cluster.admin(), "", 0)
        .only("skipped", &["block writes"])
        .says("another webhook, check.example.com, fails");

    install_dead_webhook("validationwebhook.flink.apache.org");
    eventually("a failure", || require(cluster.admin().probe("doctor").run(), |run| run.code == Some(1)));
    doctor(&cluster.admin(), "", 1)
        .only("failed", &["block writes"])
        .says("WebhookFailing: the API server cannot connect");
    // A caller who may not write tests it as the operator.
    let caller = cluster.account();
    caller.grant("flink", &["list:deployments.apps", "get:configmaps", "impersonate:serviceaccounts"]);
    doctor(&caller.kubeconfig, "-n flink", 1).only("failed", &["block writes"]);
}

#[test]
fn what_the_caller_may_not_see_is_skipped_and_never_passed() {
    let cluster = cluster_with_crds();
    let operator = Operator::install(&cluster, "flink", &["team-a"]);
    let caller = cluster.account();
    let run = |flags, code| doctor(&caller.kubeconfig, flags, code).only("failed", &NONE);

    run("", 3).only("skipped", &["installed"]).only("passed", &NONE).says("with -n");
    run("-n flink", 3).only("skipped", &["installed"]).omits("with -n").says("list deployments");

    caller.grant("flink", &["list:deployments.apps"]);
    run("-n flink", 3).only("passed", &["version", "pods"]).safe(&[None]);

    let reads = ["list:deployments.apps", "get:configmaps"];
    caller.grant("flink", &reads);
    run("-n flink", 3).only("passed", &["version", "pods", "config"]).says("impersonate").safe(&[None]);
    let fix = caller.probe("doctor -n flink --fix").run().exits(3);
    assert!(documents(&fix.stdout).is_empty() && !fix.stderr.contains("lacks no permission"), "{fix}");

    caller.grant("flink", &[reads[0], reads[1], "impersonate:serviceaccounts"]);
    let skipped = ["flink-operator exists", "CRDs are as new", WEBHOOK, STRAYS];
    let skipped_for_jobs = ["ServiceAccount exists", "job needs", "a feature", "Degraded"];
    run("-n flink", 0).only("skipped", &[skipped, skipped_for_jobs].concat()).safe(&[Some(true)]).says("8 skipped");
    operator.account.revoke("team-a");
    doctor(&caller.kubeconfig, "-n flink", 1).only("failed", &[PERMISSIONS]).says("or the namespace does not exist");
}

#[test]
fn with_none_one_or_two_operators() {
    let cluster = cluster_with_crds();
    let admin = cluster.admin();
    doctor(&admin, "", 1).only("failed", &["installed"]).safe(&[]);
    assert!(admin.probe("doctor --fix").run().exits(1).stderr.contains("no Deployment"));

    Operator::install(&cluster, "east", &["team-a"]);
    doctor(&admin, "-n west", 1).only("failed", &["installed"]).says("east/operator");

    let west = Operator::install(&cluster, "west", &["team-b"]);
    cluster.apply(&[job("team-b", "flink")]);
    Account::create(&cluster, "team-b", "flink").grant("team-b", flink::OPERATOR_RULES);
    doctor(&admin, "", 0).safe(&[Some(true), Some(true)]);

    west.account.revoke("team-b");
    doctor(&admin, "", 1).only("failed", &[PERMISSIONS]).safe(&[Some(true), Some(false)]);
    doctor(&admin, "-n east", 0).only("skipped", &NONE).omits("west");
}

/// A Deployment of one container, which runs as the account `tenant`.
fn deployment(namespace: &str, name: &str, labels: &Value, container: &Value) -> Value {
    let pod = json!({"serviceAccountName": "tenant", "containers": [container]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

#[test]
fn what_only_shares_the_operators_image_is_no_operator() {
    let cluster = cluster_with_crds();
    Operator::install(&cluster, "flink", &["team-a"]);
    let (image, conf) = ("flink-kubernetes-operator/examples:1.15", json!([{"name": "FLINK_CONF_DIR", "value": "/c"}]));
    let (job_manager, other) = (json!({"component": "jobmanager"}), json!({"app": "other"}));
    for (name, labels, container) in [
        ("native", &job_manager, json!({"args": ["bash", "-c", "kubernetes-jobmanager.sh kubernetes-application"]})),
        ("standalone", &job_manager, json!({"env": conf, "args": ["standalone-job", "--mode", "operator"]})),
        ("toolbox", &other, json!({"env": conf, "command": ["sleep", "infinity"]})),
        ("webhook", &other, json!({"env": conf, "command": ["/docker-entrypoint.sh", "webhook"]})),
        ("bare", &other, json!({})),
    ] {
        let mut container = container;
        container["name"] = "main".into();
        container["image"] = image.into();
        cluster.apply(&[deployment("team-a", name, labels, &container)]);
    }
    doctor(&cluster.admin(), "", 0).safe(&[Some(true)]);
    assert_eq!(cluster.admin().probe("doctor --fix").run().exits(0).stdout, "");
}

#[test]
fn a_fix_is_for_one_operator_that_the_caller_chose_and_says_what_it_grants() {
    let cluster = cluster_with_crds();
    let (operator, admin) = (Operator::install(&cluster, "flink", &["team-a"]), cluster.admin());
    operator.account.revoke("team-a");
    let refused = |caller: &Kubeconfig, flags: &str, words: &[&str]| {
        let outcome = caller.probe(&format!("doctor --fix {flags}")).run().exits(2);
        assert!(outcome.stdout.is_empty() && words.iter().all(|word| outcome.stderr.contains(word)), "{outcome}");
    };
    let fixes_only_the_operator = |flags: &str| {
        let fix = admin.probe(&format!("doctor --fix {flags}")).run().exits(1);
        let kinds: Vec<_> = documents(&fix.stdout).iter().map(|object| object["kind"].clone()).collect();
        assert_eq!(kinds, ["Role", "RoleBinding"]);
        assert!(fix.stderr.contains(&format!("grants {}, in team-a:", operator.account.username())), "{fix}");
        assert!(fix.stderr.contains("- get,create,update secrets"), "{fix}");
    };
    fixes_only_the_operator("");

    let container = json!({"name": "main", "image": "flink-kubernetes-operator", "args": ["-c", "/start.sh operator"]});
    let copy_in = |namespace| cluster.apply(&[deployment(namespace, "copy", &json!({"app": "copy"}), &container)]);
    copy_in("team-a");
    refused(&admin, "", &["flink/operator", "team-a/copy", "-n"]);
    fixes_only_the_operator("-n flink");

    let tenant = Account::create(&cluster, "team-a", "tenant");
    tenant.grant("team-a", &["list:deployments.apps"]);
    refused(&tenant.kubeconfig, "", &["team-a/copy", "-n"]);

    copy_in("flink");
    refused(&admin, "-n flink", &["flink/operator", "flink/copy", "--deployment"]);
    fixes_only_the_operator("-n flink --deployment operator");
    doctor(&admin, "--deployment typo", 1).only("failed", &["installed"]).says("flink/operator");
}

#[test]
fn every_missing_permission_is_explained() {
    let cluster = cluster_with_crds();
    let operator = Operator::install(&cluster, "flink", &["team-a"]);
    operator.account.grant("team-a", &["get:pods"]);
    doctor(&cluster.admin(), "", 1).says("list events: looks for volume errors");
    let checked = operator.account.probe("check-rbac -n team-a --operator-version 1.12").run().exits(1);
    assert!(checked.stdout.contains("list events: looks for volume errors"), "{checked}");
}

#[test]
fn a_cluster_that_does_not_answer_is_undetermined() {
    let (closed, cluster) = (Port::reserve(), Cluster::shared());
    for caller in [cluster.admin().via(closed.address), cluster.kubeconfig("expired")] {
        doctor(&caller, "", 3).only("skipped", &["installed"]).only("passed", &NONE).says("fix:");
    }
}

fn stock_chart(version: &str, exit_as_1_15: i32) {
    let chart = flink::chart(version);
    let read = |file| documents(&fs::read_to_string(chart.join(file)).unwrap());
    let cluster = Cluster::start();
    let admin = cluster.admin();
    for namespace in ["flink-system", "team-a", "team-b"] {
        cluster.create_namespace(namespace);
    }
    cluster.apply(&read("crds.yaml"));
    for file in ["namespaced.yaml", "cluster-wide.yaml"] {
        let mut objects = read(file);
        objects.retain(|object| ["v1", "apps/v1", rbac::API_VERSION].iter().any(|api| object["apiVersion"] == *api));
        cluster.apply(&objects);
        report_available(&cluster, objects.iter().find(|object| object["kind"] == "Deployment").unwrap(), 1);
        let stock = doctor(&admin, "", 0).only("skipped", &NONE).safe(&[Some(true)]);
        stock.says(&format!("it is version {}", &version[.."1.15".len()])).says("half a minute");
        doctor(&admin, "--operator-version 1.15", exit_as_1_15);
        doctor(&admin, "--operator-version 1.16", exit_as_1_15).omits("ConfigInvalid").omits("that it ignores");

        let (binding, rest): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| {
            let in_team_b = object["metadata"]["namespace"] == "team-b";
            object["roleRef"]["name"] == "flink-operator" && (in_team_b || object["kind"] == "ClusterRoleBinding")
        });
        cluster.delete(&binding);
        doctor(&admin, "", 1).only("failed", &[PERMISSIONS]).safe(&[Some(false)]);
        let fix = documents(&admin.probe("doctor --fix").run().exits(1).stdout);
        cluster.apply(&fix);
        doctor(&admin, "", 0).safe(&[Some(true)]);
        cluster.delete(&[fix, rest].concat());
    }
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_10() {
    stock_chart("1.10.0", 1);
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_12() {
    stock_chart("1.12.1", 1);
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_15() {
    stock_chart("1.15.0", 0);
}

#[test]
#[ignore = "needs FLINK_CHARTS"]
fn chart_1_16() {
    stock_chart("1.16-snapshot", 0);
}
