//! Following the operator's mounted configuration.

use std::net::SocketAddr;

use serde_json::json;
use test_support::{Account, Cluster, ConfigVolume, Port, Probe, flink, http, scratch};

use crate::{NONE, tenant};

pub const NO_PORT: &str = "kubernetes.operator.health.probe.enabled: false";

/// The operator's config: its namespaces, and more lines.
pub struct Mount(pub ConfigVolume);

impl Mount {
    pub fn new(namespaces: &str, more: &str) -> Self {
        let mount = Self(ConfigVolume::empty());
        mount.set(namespaces, more);
        mount
    }

    pub fn set(&self, namespaces: &str, more: &str) {
        self.0.write(&format!("kubernetes.operator.watched.namespaces: {namespaces}\n{more}\n"));
    }

    pub fn probe(&self, account: &Account, command: &str) -> Probe {
        account.probe(command).flag("--operator-config", self.0.directory())
    }
}

pub fn bound_tenant() -> (Account<'static>, String) {
    let (account, namespace) = tenant();
    account.grant(&namespace, flink::OPERATOR_RULES);
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    (account, namespace)
}

#[test]
fn a_new_tenant_is_told_to_add_its_binding_and_only_then_to_restart() {
    let (account, old) = bound_tenant();
    let new = Cluster::shared().namespace();
    let mount = Mount::new(&old, NO_PORT);
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until_watching(6);
    let watches_in_old = || account.requests().iter().filter(|r| r.verb == "watch" && r.uri.contains(&old)).count();
    let opened = test_support::eventually("the audit log", || test_support::require(watches_in_old(), |n| *n == 6));

    mount.set(&format!("{old},{new}"), NO_PORT);
    let status = sidecar.until("the denial", |status| status.errors() == ["Denied", "ConfigDrift"]);
    let fix = status.finding("ConfigDrift")["fix"].as_str().unwrap();
    assert!(fix.starts_with("add this binding first") && !fix.contains("restart"), "{fix}");
    assert_eq!((&status["restart"]["safe"], &status["rollup"]), (&json!(false), &json!("PartiallyHealthy")));
    sidecar.assert_status("/livez", 200);

    account.grant(&new, flink::OPERATOR_RULES);
    let status =
        sidecar.until("a safe restart", |status| status["restart"]["safe"] == true && status.watches("open") == 12);
    assert_eq!(status.errors(), ["ConfigDrift"]);
    assert!(status.finding("ConfigDrift")["fix"].as_str().unwrap().starts_with("restart"));
    assert_eq!(watches_in_old(), opened, "the untouched namespace kept its watches");
}

#[test]
fn drift_ends_when_the_operator_has_restarted_even_on_another_port() {
    let (account, old) = bound_tenant();
    let new = Cluster::shared().namespace();
    account.grant(&new, flink::OPERATOR_RULES);
    let on = |port: SocketAddr| format!("kubernetes.operator.health.probe.port: {}", port.port());
    // Another sidecar stands in for the operator's port, since it can be stopped.
    let mut operator = account.probe(&format!("serve -n {old} --require get:pods")).sidecar();
    let mount = Mount::new(&old, &on(operator.address()));
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until("the port to be sampled", |status| status["operator"]["port"] == "down");

    let restarted = http::serve(|_| http::Reply { status: 200, body: "OK".into() });
    mount.set(&format!("{old},{new}"), &on(restarted));
    sidecar.until_unready("ConfigDrift");
    operator.process.signal("TERM");
    assert_eq!(sidecar.until_watching(12).list("findings"), &[] as &[serde_json::Value]);
}

#[test]
fn dynamic_namespaces_are_no_drift_and_a_dropped_namespace_is_only_a_warning() {
    let (account, old) = bound_tenant();
    let new = Cluster::shared().namespace();
    account.grant(&new, flink::OPERATOR_RULES);
    let mount = Mount::new(&old, NO_PORT);
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until_watching(6);

    mount.set(&format!("{old},{new}"), &format!("{NO_PORT}\nkubernetes.operator.dynamic.namespaces.enabled: true"));
    assert_eq!(sidecar.until_watching(12).warnings(), NONE);
    mount.set(&new, NO_PORT);
    assert_eq!(sidecar.until_watching(6).warnings(), ["ConfigDrift"]);
}

#[test]
fn a_bad_or_unreadable_file_keeps_the_last_good_settings() {
    let (account, namespace) = bound_tenant();
    let mount = Mount::new(&namespace, NO_PORT);
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until_watching(6);

    mount.0.make_unreadable();
    let status = sidecar.until("a warning", |status| status.warnings() == ["ConfigUnreadable"]);
    assert_eq!(
        (status.watches("open"), &status["ready"], &status["restart"]["safe"]),
        (6, &json!(true), &json!(false))
    );

    mount.set(&format!("\"{namespace}\""), NO_PORT);
    let status = sidecar.until_unready("ConfigInvalid");
    assert_eq!((status.watches("open"), status.errors()), (6, vec!["ConfigInvalid"]));
    let report = mount.probe(&account, "check-rbac").report(1);
    assert!(report.finding("ConfigInvalid")["fix"].as_str().unwrap().contains("remove the quotes"));

    mount.set(&namespace, NO_PORT);
    assert_eq!(sidecar.until_ready().warnings(), NONE);
}

#[test]
fn the_config_and_the_environment_decide_what_is_required() {
    let (account, namespace) = tenant();
    let required = |probe: Probe| {
        let report = probe.report(1);
        let results = report.list("results").iter().filter(|result| result["required"] == true);
        results
            .map(|r| format!("{} {} {}", r["namespace"], r["resource"], r["name"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    let check = |mount: &Mount| mount.probe(&account, "check-rbac --operator-version 1.15");
    let ingress = format!("{namespace} ingresses ");
    let lease = format!("{} leases lock", account.namespace);

    let plain = required(check(&Mount::new(&namespace, "")));
    assert!(plain.contains(&ingress) && !plain.contains(&lease), "{plain:?}");
    let mount = Mount::new(
        "elsewhere",
        "kubernetes.operator.ingress.manage: False
         kubernetes.operator.leader-election.enabled: true
         kubernetes.operator.leader-election.lease-name: lock",
    );
    let tuned = required(check(&mount).env("WATCH_NAMESPACES", &namespace));
    assert!(!tuned.contains(&ingress) && tuned.contains(&lease), "{tuned:?}");
    assert!(!tuned.iter().any(|check| check.starts_with("elsewhere")), "{tuned:?}");

    let overrides = scratch::file("config.yaml", "kubernetes: {operator: {watched.namespaces: overridden}}");
    let overridden = required(check(&mount).env("CONF_OVERRIDE_DIR", overrides.parent().unwrap()));
    assert!(overridden.iter().any(|check| check.starts_with("overridden")), "{overridden:?}");
}

#[test]
fn an_operator_that_tolerates_an_unbound_namespace_may_restart() {
    let (account, bound) = bound_tenant();
    let both = format!("{bound},{}", Cluster::shared().namespace());
    let safe = |more| Mount::new(&both, more).probe(&account, "check-rbac").report(1)["restart"]["safe"].clone();
    assert_eq!([safe(""), safe("kubernetes.operator.startup.stop-on-informer-error: false")], [false, true]);
}

#[test]
fn a_directory_with_no_config_is_bad_input_for_a_command_that_exits() {
    let (account, _) = tenant();
    let outcome = account.probe("check-rbac").flag("--operator-config", scratch::dir()).run();
    assert!(outcome.exits(2).stderr.contains("flink-conf.yaml or config.yaml"));
}

#[test]
fn an_operator_that_restarted_under_a_misread_config_has_drifted_once_that_is_fixed() {
    let (account, namespace) = bound_tenant();
    let closed = Port::reserve();
    let on = |port: SocketAddr| format!("kubernetes.operator.health.probe.port: {}", port.port());
    let mount = Mount::new(&namespace, &on(closed.address));
    let sidecar = mount.probe(&account, "serve --start-timeout 1s").sidecar();
    sidecar.until_unready("OperatorDown");

    let restarted = http::serve(|_| http::Reply { status: 200, body: "OK".into() });
    mount.set(&format!("'{namespace}'"), &on(restarted));
    sidecar.until("the restart", |status| status["operator"]["port"] == "up" && status.errors() == ["ConfigInvalid"]);
    mount.set(&namespace, &on(restarted));
    sidecar.until_unready("ConfigDrift");
}

#[test]
fn a_feature_that_is_turned_on_later_must_be_granted_before_a_restart() {
    let (account, namespace) = tenant();
    let no_ingress: Vec<_> = flink::OPERATOR_RULES.iter().copied().filter(|rule| !rule.contains("ingresses")).collect();
    account.grant(&namespace, &no_ingress);
    let port = http::serve(|_| http::Reply { status: 200, body: "OK".into() }).port();
    let config =
        |on| format!("kubernetes.operator.health.probe.port: {port}\nkubernetes.operator.ingress.manage: {on}");
    let mount = Mount::new(&namespace, &config(false));
    let sidecar = mount.probe(&account, "serve").sidecar();
    sidecar.until("a safe restart", |status| status["ready"] == true && status["restart"]["safe"] == true);
    mount.set(&namespace, &config(true));
    sidecar.until("a blocker", |status| status["restart"]["blockers"].to_string().contains("ingresses"));
}

#[test]
fn no_restart_is_safe_on_a_partial_view_and_no_typo_earns_a_cluster_role() {
    let (account, namespace) = bound_tenant();
    let wider = Mount::new(&format!("{namespace},elsewhere"), "");
    assert_eq!(wider.probe(&account, &format!("check-rbac -n {namespace}")).report(0)["restart"]["safe"], false);
    let unbound = account.probe("check-rbac -n elsewhere --require update:pods").report(1);
    assert_eq!(unbound["restart"]["safe"], false);
    assert_eq!(Mount::new("a,,b", "").probe(&account, "check-rbac --fix").run().exits(1).stdout, "");
}

#[test]
fn a_tenant_cannot_stall_the_pod_with_a_kind_whose_status_is_not_granted() {
    let (account, namespace) = tenant();
    let flags = format!("-n {namespace} --operator-version 1.15");
    let grants = Probe::new(&format!("gen-rbac {flags} --required-only --as {}", account.username())).run().exits(0);
    Cluster::shared().apply_yaml(&grants.stdout);
    let sidecar = account.probe(&format!("serve {flags} --stall-after 1s")).sidecar();
    sidecar.until_ready();
    // The FlinkDeployment is younger, so by the time that it is reported, the other would have been.
    let object = |kind| json!({"apiVersion": "flink.apache.org/v1beta1", "kind": kind, "metadata": {"namespace": namespace, "name": "x"}});
    Cluster::shared().apply(&[object("FlinkBlueGreenDeployment")]);
    Cluster::shared().apply(&[object("FlinkDeployment")]);
    let summary = sidecar.until_unready("OperatorStalled").finding("OperatorStalled")["summary"].to_string();
    assert!(summary.contains("flinkdeployments") && !summary.contains("bluegreen"), "{summary}");
}
