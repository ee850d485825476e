//! Granting and taking away permissions.

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::scratch;

use crate::install::{Install, OTHER_TENANT, SYSTEM, TENANT};

pub const OPERATOR_ACCOUNT: &str = "system:serviceaccount:flink-system:flink-operator";
pub const JOB_ACCOUNT: &str = "system:serviceaccount:team-a:flink";

impl Install {
    /// `probe ARGUMENTS | kubectl apply -f -`, whatever `probe`'s exit code.
    #[track_caller]
    pub fn apply_output_of(&self, arguments: &str) {
        let printed = self.probe(arguments);
        let file = scratch::file("rbac.yaml", &printed.stdout);
        let applied = run(self.node.command("kubectl").args(["apply", "-f"]).arg(file));
        assert_eq!(applied.code, Some(0), "{printed}\n{applied}");
    }

    /// What replaces the chart's RBAC, for the operator's account and the jobs'.
    pub fn apply_generated_rbac(&self) {
        let (tenants, version) = (format!("-n {TENANT},{OTHER_TENANT}"), &self.supplied.version);
        self.apply_output_of(&format!("gen-rbac {tenants} --operator-namespace {SYSTEM} --operator-version {version}"));
        self.apply_output_of(&format!("gen-rbac --profile flink-job --service-account flink -n {TENANT}"));
    }

    /// Gives a job's account the chart's Role for jobs, by a binding of the account's name.
    pub fn bind_job_account(&self, account: &str) {
        let create = format!("create rolebinding {account} --role flink --serviceaccount {TENANT}:{account}");
        self.kubectl(TENANT, &create).exits(0);
    }

    /// Deletes the chart's binding for the operator.
    pub fn unbind_operator(&self, namespace: &str) {
        self.kubectl(namespace, "delete rolebinding flink-operator-role-binding").exits(0);
    }

    /// Takes one verb on one resource out of the chart's Role for the operator. Returns the rules that it had.
    pub fn revoke_from_operator(&self, namespace: &str, verb: &str, resource: &str) -> Value {
        let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles/flink-operator");
        let before = self.node.get(&path).unwrap()["rules"].clone();
        let mut rules = Vec::new();
        for rule in before.as_array().unwrap() {
            for name in rule["resources"].as_array().unwrap() {
                let verbs = rule["verbs"].as_array().unwrap().iter();
                let kept: Vec<_> = verbs.filter(|granted| !(*granted == verb && name == resource)).collect();
                if !kept.is_empty() {
                    rules.push(json!({"apiGroups": rule["apiGroups"], "resources": [name], "verbs": kept}));
                }
            }
        }
        self.set_operator_rules(namespace, &rules.into());
        before
    }

    pub fn set_operator_rules(&self, namespace: &str, rules: &Value) {
        self.kubectl(namespace, &format!("patch role flink-operator -p {}", json!({"rules": rules}))).exits(0);
    }
}
