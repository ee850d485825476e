//! What `gen-rbac` prints is all that the operator needs.

use serde_json::{Value, json};

use crate::install::Install;
use crate::objects::job;
use crate::pod::Pod;
use crate::site::Site;
use crate::subject::Subject;

pub fn generated_rbac_is_enough(subject: &Subject) {
    let install = Install::unbound(subject, Site::shared(subject));
    create_upgrade_and_delete(&install, &format!("--operator-version {}", subject.version));
}

pub fn generated_rbac_is_enough_with_leader_election(subject: &Subject) {
    create_upgrade_and_delete(&Install::unbound(subject, Site::shared(subject)).with_election(), "");
}

fn create_upgrade_and_delete(install: &Install, flags: &str) {
    let generate = install.kubeconfig.probe(&format!("gen-rbac -n {} {flags}", install.tenant));
    install.site.apply_yaml(&generate.run().exits(0).stdout);
    let pod = Pod::ready(install, flags);

    let (object, job_manager) = (job(&install.tenant, "job"), install.job_manager_path("job"));
    let runs = |image: &str| {
        install.until(&job_manager, image, |deployment| {
            collect_garbage(install, deployment);
            deployment["spec"]["template"]["spec"]["containers"][0]["image"] == image
        })
    };
    let path = install.create(&object);
    runs("flink:1.20");
    install.site.patch(&path, &json!({"spec": {"image": "flink:1.20.1"}}));
    runs("flink:1.20.1");
    install.site.delete(&[object]);
    install.until(&path, "the deletion", |object| {
        collect_garbage(install, &install.read(&job_manager));
        object.is_null()
    });
    assert!(install.read(&job_manager).is_null());

    let answers = install.site.answers_to(&install.username);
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
            assert_eq!(install.site.send("DELETE", &owned, "application/json", &Value::Null).status, 200);
        }
        install.site.patch(&install.job_manager_path("job"), &json!({"metadata": {"finalizers": null}}));
    }
}
