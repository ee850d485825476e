//! Nothing in one tenant's namespace stops the shared sidecar, or makes it blame the operator.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use serde_json::{Value, json};
use test_support::{Account, Cluster, Report, Sidecar, eventually, http, require, scratch};

use crate::{NONE, tenant};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const JOBS: &str = "*:*.flink.apache.org";

fn profile(more: &str) -> PathBuf {
    let watches = "watches:
  - {resource: flinkdeployments.flink.apache.org, finalizer: example.com/seen}
  - {resource: flinkbluegreendeployments.flink.apache.org, writesStatus: true}";
    scratch::file("profile.yaml", format!("{watches}\n{more}"))
}

fn object(kind: &str, namespace: &str) -> Value {
    json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": {"namespace": namespace, "name": "new"}})
}

fn in_namespace(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

fn dry_runs(account: &Account, uri_part: &str) -> usize {
    account.requests().iter().filter(|request| request.uri.contains("dryRun") && request.uri.contains(uri_part)).count()
}

#[test]
fn a_webhook_that_hangs_in_one_namespace_stops_no_review() {
    let cluster = Cluster::shared();
    let (account, slow) = tenant();
    let other = cluster.namespace();
    for namespace in [&slow, &other] {
        account.grant(namespace, &["create:configmaps"]);
    }
    // It takes connections and never answers.
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let webhook = json!({
        "name": "hangs.example.com",
        "clientConfig": {"url": format!("https://{}/", silent.local_addr().unwrap())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
        "namespaceSelector": in_namespace(&slow),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    });
    let kind = "MutatingWebhookConfiguration";
    cluster.apply(&[json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": slow}, "webhooks": [webhook]})]);
    let create = format!("/api/v1/namespaces/{slow}/configmaps?dryRun=All&timeout=1s");
    eventually("the webhook to take effect", || {
        require(cluster.send("POST", &create, "application/json", &json!({})), |reply| reply.status != 422)
    });

    let flags = format!("-n {slow},{other} --require create:configmaps --request-timeout 5s");
    assert_eq!(account.probe(&format!("check-rbac {flags}")).report(0).warnings(), NONE);
    let sidecar = account.probe(&format!("serve {flags}")).sidecar();
    sidecar.until_ready();
    eventually("two more tries", || require(dry_runs(&account, &slow), |count| *count >= 4));
    account.revoke(&other);
    assert_eq!(sidecar.until_unready("Denied").errors(), ["Denied"]);
    assert!(!sidecar.logs().contains("Unreachable"), "{}", sidecar.logs());
}

#[test]
fn stalls_in_150_namespaces_are_checked_side_by_side() {
    let cluster = Cluster::shared();
    let account = cluster.account();
    let label = format!("owner={}", account.namespace);
    account.grant_everywhere(&[JOBS]);
    let watch =
        format!("watches: [{{resource: flinkdeployments, finalizer: example.com/seen, labelSelector: {label}}}]");
    let serve = account.probe("serve -A --stall-after 2s --interval 2s");
    let sidecar = serve.flag("--config", scratch::file("profile.yaml", watch)).sidecar();
    sidecar.until_ready();
    for _ in 0..150 {
        let mut job = object("FlinkDeployment", &cluster.namespace());
        job["metadata"]["labels"]["owner"] = account.namespace.as_str().into();
        cluster.apply(&[job]);
    }
    // One at a time, the 300 reads would take ten minutes, far beyond a test's wait_limit.
    test_support::eventually_within(std::time::Duration::from_mins(3), "every stall", || {
        let named = sidecar.statusz()["findings"][0]["namespaces"].as_array().map_or(0, Vec::len);
        require(named, |named| *named == 150)
    });
}

#[test]
fn a_policy_that_refuses_status_writes_is_no_stall() {
    let cluster = Cluster::shared();
    let (account, strict) = tenant();
    let other = cluster.namespace();
    for namespace in [&strict, &other] {
        account.grant(namespace, &[JOBS]);
    }
    let admission =
        |kind, spec| json!({"apiVersion": ADMISSION, "kind": kind, "metadata": {"name": strict}, "spec": spec});
    // One group only: a namespace selector lets every cluster-scoped object through, other tests' CRDs among them.
    let rule = json!({
        "apiGroups": ["flink.apache.org"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*/status"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": in_namespace(&strict)},
        "validations": [{"expression": "false"}],
    });
    let refused = object("FlinkBlueGreenDeployment", &strict);
    cluster.apply(&[
        admission("ValidatingAdmissionPolicy", policy),
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": strict, "validationActions": ["Deny"]})),
        refused.clone(),
    ]);
    let status = format!("{}/status?dryRun=All", cluster.path_of(&refused));
    eventually("the policy to take effect", || {
        let reply = cluster.send("PATCH", &status, "application/merge-patch+json", &json!({"status": {}}));
        require(reply, |reply| reply.status == 422)
    });

    let serve = account.probe(&format!("serve -n {strict},{other} --stall-after 1s"));
    let sidecar = serve.flag("--config", profile("")).sidecar();
    eventually("two dry runs", || require(dry_runs(&account, "/new/status"), |count| *count >= 2));
    assert_eq!(sidecar.until_ready().warnings(), NONE);
    cluster.apply(&[object("FlinkBlueGreenDeployment", &other)]);
    assert_eq!(sidecar.until_unready("OperatorStalled").finding("OperatorStalled")["namespaces"], json!([other]));
}

/// Renews the Lease as `holder` until the sidecar's status meets the condition.
fn lead_until(account: &Account, holder: &str, sidecar: &Sidecar, condition: impl Fn(&Report) -> bool) -> Report {
    sidecar.until("the status", |status| {
        let renewed = humantime::format_rfc3339_micros(std::time::SystemTime::now()).to_string();
        Cluster::shared().apply(&[json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": account.namespace, "name": "lock"},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": 60, "renewTime": renewed},
        })]);
        condition(status)
    })
}

#[test]
fn a_holder_that_is_not_named_like_this_pod_is_reported_and_stalls_still_show() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &[JOBS]);
    account.grant(&account.namespace, &["get:leases.coordination.k8s.io"]);
    let port = http::serve(|_| http::Reply { status: 200, body: "OK".into() });
    let serve = account.probe(&format!("serve -n {namespace} --stall-after 1s --operator-health {port}"));
    let sidecar = serve.flag("--config", profile("operator: {lease: lock}")).env("HOSTNAME", "node-7").sidecar();
    Cluster::shared().apply(&[object("FlinkDeployment", &namespace)]);

    let status = lead_until(&account, "operator-0", &sidecar, |status| status.warnings().len() == 2);
    assert_eq!((status.warnings(), status.errors()), (vec!["OperatorStalled", "LeaderUnknown"], vec![]));
    assert!(status.finding("LeaderUnknown")["summary"].as_str().unwrap().contains("node-7"), "{status}");
    let status = lead_until(&account, "node-7", &sidecar, |status| status.errors() == ["OperatorStalled"]);
    assert_eq!(status.warnings(), NONE);
}
