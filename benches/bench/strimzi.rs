//! The one-shot commands for Strimzi's cluster operator.

use std::fs;

use serde_json::json;
use test_support::{Account, Options};

use crate::doctor::deploy_operator;
use crate::measure::Run;
use crate::table::row;
use crate::tenant_cluster::{TenantCluster, tenants};

pub fn commands() {
    let cluster = TenantCluster::start(Options::default());
    cluster.apply(&test_support::strimzi::crds());
    let account = Account::create(&cluster, "strimzi", "strimzi-cluster-operator");

    for count in [2, 200] {
        cluster.grow_tenants(count);
        let namespaces = tenants(count).join(",");
        let variables =
            [("STRIMZI_NAMESPACE", namespaces.as_str()), ("STRIMZI_OPERATOR_NAMESPACE", &account.namespace)];
        let probe = |command: &str| {
            let run = Run::probe(&format!("{command} --profile strimzi"));
            variables.iter().fold(run, |run, (name, value)| run.env(name, value))
        };
        cluster.apply_yaml(&fs::read_to_string(probe("gen-rbac").output()).unwrap());
        let container = json!({
            "name": "operator",
            "image": "strimzi/operator:1.2.0",
            "args": ["/opt/strimzi/bin/cluster_operator_run.sh"],
            "env": variables.map(|(name, value)| json!({"name": name, "value": value})),
        });
        deploy_operator(&cluster, &account, json!({"containers": [container]}));

        let runs = [
            ("gen-rbac", probe("gen-rbac")),
            ("check-rbac", probe("check-rbac").connected(&account.kubeconfig)),
            ("doctor", Run::probe("doctor").connected(&cluster.admin())),
        ];
        for (command, run) in runs {
            row(format!("`{command}` for Strimzi, {count} namespaces"), run.median()).print();
        }
    }
}
