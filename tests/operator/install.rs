//! One installation of the operator: its account, one tenant, its RBAC and its settings.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Value, json};
use test_support::{Account, Kubeconfig, Probe, eventually_within, rbac, require, scratch};

use crate::audited_cluster::AuditedCluster;
use crate::objects::FINALIZER;
use crate::tested_operator::TestedOperator;

const ACCOUNT: &str = "flink-operator";
pub const LEASE: &str = "flink-operator-lease";

pub struct Install {
    pub tested: TestedOperator,
    pub cluster: Arc<AuditedCluster>,
    pub own: String,
    pub tenant: String,
    pub username: String,
    pub kubeconfig: Kubeconfig,
    /// Without their prefix, `kubernetes.operator.`.
    pub settings: BTreeMap<&'static str, String>,
    /// The Roles of the chart; for the stand-in, those of `gen-rbac`.
    stock: Vec<Value>,
    account: Value,
}

impl Install {
    pub fn stock(tested: &TestedOperator) -> Self {
        Self::unbound(tested, AuditedCluster::shared(tested)).bound()
    }

    pub fn unbound(tested: &TestedOperator, cluster: Arc<AuditedCluster>) -> Self {
        let (own, tenant) = (scratch::unique("system"), cluster.namespace());
        let account = Account::create(&cluster, &own, ACCOUNT);
        let (username, account, kubeconfig) = (account.username(), account.subject(), account.kubeconfig);
        let stock = tested.chart("namespaced.yaml").unwrap_or_else(|| {
            let generate = Probe::new("gen-rbac -n team-a --operator-namespace flink-system");
            generate.flag("--operator-version", &tested.version).report(0).list("items").to_vec()
        });
        let settings = BTreeMap::from([
            ("watched.namespaces", tenant.clone()),
            ("reconcile.interval", "15 s".into()),
            ("observer.progress-check.interval", "5 s".into()),
        ]);
        Self { tested: tested.clone(), cluster, own, tenant, username, kubeconfig, settings, stock, account }
    }

    pub fn bound(self) -> Self {
        self.bind(&self.own);
        self.bind(&self.tenant);
        self
    }

    pub fn with(mut self, key: &'static str, value: &str) -> Self {
        self.settings.insert(key, value.into());
        self
    }

    pub fn with_election(self) -> Self {
        let [duration, deadline, period] =
            if self.tested.real.is_some() { ["15 s", "10 s", "2 s"] } else { ["2 s", "1 s", "100 ms"] };
        self.with("leader-election.enabled", "true")
            .with("leader-election.lease-name", LEASE)
            .with("leader-election.lease-duration", duration)
            .with("leader-election.renew-deadline", deadline)
            .with("leader-election.retry-period", period)
    }

    pub fn bind(&self, namespace: &str) {
        self.cluster.apply(&self.grant(Some(namespace), None));
    }

    pub fn bind_without(&self, namespace: &str, verb: &str, resource: &str) {
        self.cluster.apply(&self.grant(Some(namespace), Some((verb, resource))));
    }

    pub fn bind_everywhere(&self) {
        self.cluster.apply(&self.grant(None, None));
    }

    pub fn unbind(&self, namespace: &str) {
        self.cluster.delete(&self.grant(Some(namespace), None)[1..]);
    }

    fn grant(&self, namespace: Option<&str>, withheld: Option<(&str, &str)>) -> [Value; 2] {
        let model = if namespace == Some(&self.own) { "flink-system" } else { "team-a" };
        let is_model = |role: &&Value| {
            let metadata = &role["metadata"];
            role["kind"] == "Role" && metadata["namespace"] == model && metadata["name"] != "flink"
        };
        let mut rules = Vec::new();
        for rule in self.stock.iter().filter(is_model).flat_map(|role| role["rules"].as_array().unwrap()) {
            for resource in rule["resources"].as_array().unwrap() {
                let verbs = rule["verbs"].as_array().unwrap().iter();
                let kept = verbs.filter(|verb| withheld != verb.as_str().zip(resource.as_str()));
                let rule = |verb| json!({"apiGroups": rule["apiGroups"], "resources": [resource], "verbs": [verb]});
                rules.extend(kept.map(rule));
            }
        }
        rbac::grant(namespace, &self.own, &rules, &self.account)
    }

    #[track_caller]
    pub fn eventually<T, E: Display>(&self, what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
        eventually_within(self.tested.wait_limit, what, attempt)
    }

    /// Waits until the object, which is null while absent, meets the condition.
    #[track_caller]
    pub fn until(&self, path: &str, what: &str, mut condition: impl FnMut(&Value) -> bool) -> Value {
        self.eventually(what, || require(self.cluster.read(path), &mut condition))
    }

    #[track_caller]
    pub fn until_touched(&self, path: &str) {
        self.until(path, "the operator's finalizer", |object| object["metadata"]["finalizers"] == json!([FINALIZER]));
    }

    /// Waits until the operator has been refused a request whose URI contains `target`.
    #[track_caller]
    pub fn until_refused(&self, target: &str) {
        self.eventually(&format!("a 403 on {target}"), || {
            let mut answers = self.cluster.answers_to(&self.username);
            answers.retain(|answer| !answer.contains("operator-probe/"));
            let refused = answers.iter().any(|answer| answer.starts_with("403") && answer.contains(target));
            refused.then_some(()).ok_or_else(|| answers.join("\n"))
        });
    }

    pub fn lease_path(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/{LEASE}", self.own)
    }

    pub fn job_manager_path(&self, job: &str) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/{job}", self.tenant)
    }
}
