//! Cases that look idle and must raise nothing.

use serde_json::{Value, json};
use test_support::require;

use crate::install::Install;
use crate::objects::{CANARY, FINALIZER, flink, has_error, has_finalizer, job};
use crate::pod::Pod;
use crate::tested_operator::TestedOperator;

pub fn quiet_objects_raise_nothing(tested: &TestedOperator) {
    let install = Install::stock(tested).with("label.selector", "shard=a");
    let tenant = &install.tenant;
    refuse_finalizer(&install, "refused");
    let pod = Pod::ready(&install, "");

    let edited = |name: &str, edit: fn(&mut Value)| {
        let mut object = job(tenant, name);
        edit(&mut object);
        object
    };
    let mut canary = flink("FlinkDeployment", tenant, "canary", &json!({}));
    canary["metadata"]["labels"][CANARY] = "true".into();
    let orphan = json!({"deploymentName": "absent", "job": {"jarURI": "https://example.invalid/job.jar"}});
    let cases = [
        ("created suspended", edited("suspended", |job| job["spec"]["job"]["state"] = "suspended".into()), true),
        ("an invalid spec", edited("invalid", |job| job["spec"]["job"]["parallelism"] = 0.into()), true),
        ("a session job with no cluster", flink("FlinkSessionJob", tenant, "orphan", &orphan), true),
        ("a job whose ServiceAccount is missing", job(tenant, "no-account"), true),
        ("a canary resource", canary, true),
        ("a resource outside the selector", job(tenant, "elsewhere"), false),
        ("a policy that refuses one object's finalizer", job(tenant, "refused"), false),
    ];
    let cases = cases.map(|(case, mut object, touched)| {
        let shard = if object["metadata"]["name"] == "elsewhere" { "b" } else { "a" };
        object["metadata"]["labels"]["shard"] = shard.into();
        (case, install.cluster.create(&object), touched)
    });
    fail_to_create_pods(&install, "no-account");
    for (_, path, _) in cases.iter().filter(|(.., touched)| *touched) {
        install.until(path, "a finalizer", has_finalizer);
    }

    let probes = pod.stays_quiet();
    for (case, path, touched) in cases {
        let object = install.cluster.read(&path);
        assert_eq!(has_finalizer(&object), touched, "{case}");
        let trace = match (touched, object["status"].is_object()) {
            (false, _) => "nothing",
            (true, false) => "finalizer, no status",
            (true, true) if has_error(&object) => "finalizer, `status.error`",
            (true, true) => "finalizer, status",
        };
        pod.print_row("healthy", &[case, trace, &probes]);
    }
}

fn refuse_finalizer(install: &Install, name: &str) {
    let object = |kind, spec| {
        let metadata = json!({"name": install.tenant});
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let rule =
        json!({"apiGroups": ["flink.apache.org"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": install.tenant}});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector},
        "validations": [{"expression": format!("object.metadata.name != '{name}' || !has(object.metadata.finalizers)")}],
    });
    let binding = json!({"policyName": install.tenant, "validationActions": ["Deny"]});
    install
        .cluster
        .apply(&[object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)]);

    let mut trial = job(&install.tenant, name);
    trial["metadata"]["finalizers"] = json!([FINALIZER]);
    let path = install.cluster.path_of(&trial).replace(&format!("/{name}"), "?dryRun=All");
    install.eventually("the policy to take effect", || {
        require(install.cluster.send("POST", &path, "application/json", &trial), |reply| reply.status == 422)
    });
}

/// What the Deployment controller reports when the pod's ServiceAccount is missing.
fn fail_to_create_pods(install: &Install, job: &str) {
    let path = install.job_manager_path(job);
    install.until(&path, "the JobManager", Value::is_object);
    let message = r#"pods is forbidden: serviceaccount "flink" not found"#;
    let condition = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
    install.cluster.patch(&format!("{path}/status"), &json!({"status": {"conditions": [condition]}}));
}

pub fn a_standby_and_a_leader_change_raise_nothing(tested: &TestedOperator) {
    let install = Install::stock(tested).with_election();
    let holds_lease = |pod: &Pod| {
        install.until(&install.lease_path(), "a leader", |lease| lease["spec"]["holderIdentity"] == pod.launch.identity)
    };
    // An object there stays untouched, which is the leader's fault alone.
    let ignored = install.cluster.namespace();
    install.bind(&ignored);
    let flags = format!("-n {},{ignored}", install.tenant);
    let leader = Pod::ready(&install, &flags);
    holds_lease(&leader);
    let standby = Pod::ready(&install, &flags);
    let untouched = job(&ignored, "job");
    install.cluster.create(&untouched);
    let probes = standby.stays_quiet();
    leader.sidecar.until_unready("OperatorStalled");
    standby.sidecar.assert_status("/readyz", 200);
    standby.print_row("healthy", &["a standby, while the leader leaves an object untouched", "nothing", &probes]);

    install.cluster.delete(&[untouched]);
    drop(leader);
    let path = install.cluster.create(&job(&install.tenant, "job"));
    let probes = standby.stays_quiet();
    holds_lease(&standby);
    install.until_touched(&path);
    standby.print_row("healthy", &["a leader change, with an object created in the gap", "finalizer", &probes]);
}
