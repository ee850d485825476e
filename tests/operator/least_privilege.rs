//! What `gen-rbac` prints is all that the operator needs.

use serde_json::{Value, json};

use crate::audited_cluster::AuditedCluster;
use crate::install::Install;
use crate::objects::job;
use crate::pod::Pod;
use crate::tested_operator::TestedOperator;

pub fn generated_rbac_is_enough(tested: &TestedOperator) {
    let install = Install::unbound(tested, AuditedCluster::shared(tested));
    create_upgrade_and_delete(&install, &format!("--operator-version {}", tested.version));
}

pub fn generated_rbac_is_enough_with_leader_election(tested: &TestedOperator) {
    create_upgrade_and_delete(&Install::unbound(tested, AuditedCluster::shared(tested)).with_election(), "");
}

fn create_upgrade_and_delete(install: &Install, flags: &str) {
    let generate = install.kubeconfig.probe(&format!("gen-rbac -n {} {flags}", install.tenant));
    install.cluster.apply_yaml(&generate.run().exits(0).stdout);
    let pod = Pod::ready(install, flags);

    let (object, job_manager) = (job(&install.tenant, "job"), install.job_manager_path("job"));
    let runs = |image: &str| {
        install.until(&job_manager, image, |deployment| {
            collect_garbage(install, deployment);
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] == image
        })
    };
    let path = install.cluster.create(&object);
    runs("flink:1.20");
    install.cluster.patch(&path, &json!({"spec": {"image": "flink:1.20.1"}}));
    runs("flink:1.20.1");
    install.cluster.delete(&[object]);
    install.until(&path, "the deletion", |object| {
        collect_garbage(install, &install.cluster.read(&job_manager));
        object.is_null()
    });
    assert!(install.cluster.read(&job_manager).is_null());

    let answers = install.cluster.answers_to(&install.username);
    assert!(answers.iter().any(|answer| answer.starts_with("201 create /apis/apps/")), "{answers:#?}");
    let refused: Vec<_> = answers.iter().filter(|answer| answer.starts_with("403")).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    pod.sidecar.assert_status("/readyz", 200);
    let election = if install.settings.contains_key("leader-election.enabled") { "on" } else { "off" };
    pod.print_row("rbac", &[election, &answers.len().to_string(), &refused.len().to_string()]);
}

/// The operator deletes in the foreground, and no garbage collector runs here.
fn collect_garbage(install: &Install, deployment: &Value) {
    if deployment["metadata"]["deletionTimestamp"].is_string() {
        for kind in ["services", "configmaps"] {
            let owned = format!("/api/v1/namespaces/{}/{kind}?labelSelector=app=job", install.tenant);
            assert_eq!(install.cluster.send("DELETE", &owned, "application/json", &Value::Null).status, 200);
        }
        install.cluster.patch(&install.job_manager_path("job"), &json!({"metadata": {"finalizers": null}}));
    }
}
