use serde_json::json;

use super::*;
use crate::operators::{Operator, flink::Flink, job::JobRules};

/// The needs of a Flink 1.20 job in `team-a`. Both arguments are YAML maps.
fn needs(spec: &str, defaults: &str) -> JobNeeds {
    let mut spec: Value = serde_saphyr::from_str(spec).unwrap();
    spec["serviceAccount"] = "flink".into();
    spec["flinkVersion"] = "v1_20".into();
    let mut defaults: BTreeMap<String, String> = serde_saphyr::from_str(defaults).unwrap();
    defaults.retain(|key, _| is_job_default(key));
    let object = json!({"metadata": {"namespace": "team-a"}, "spec": spec});
    read(FlinkKind::Deployment, &object.to_string(), &defaults).unwrap()
}

#[test]
fn ha_is_found_however_it_is_set() {
    let scoped = |entries: &[(&str, &str)]| {
        let line = |(scope, value): &(&str, &str)| {
            format!("kubernetes.operator.default-configuration.{scope}.high-availability.type: {value}\n")
        };
        entries.iter().map(line).collect::<String>()
    };
    for (own, defaults, has_ha) in [
        ("{}", "{}", false),
        ("{high-availability.type: kubernetes}", "{}", true),
        ("{high-availability: KUBERNETES}", "{}", true),
        ("{high-availability: {type: kubernetes}}", "{}", true),
        (&format!("{{high-availability: {KUBERNETES_HA_FACTORY}}}"), "{}", true),
        ("{high-availability.type: zookeeper}", "{}", false),
        ("{}", "{high-availability: kubernetes}", true),
        ("{high-availability.type: NONE}", "{high-availability.type: kubernetes}", false),
        ("{high-availability: NONE}", "{high-availability.type: kubernetes}", true),
        ("{}", &scoped(&[("namespace.team-a", "kubernetes")]), true),
        ("{}", &scoped(&[("namespace.team-b", "kubernetes")]), false),
        ("{}", &scoped(&[("flink-version.v1_18+", "kubernetes"), ("namespace.team-a", "none")]), true),
        ("{}", &scoped(&[("flink-version.v1_18", "kubernetes"), ("flink-version.v2_0+", "kubernetes")]), false),
        ("{}", &scoped(&[("flink-version.v1_20+", "kubernetes"), ("flink-version.v1_20", "none")]), false),
    ] {
        let needs = needs(&format!("flinkConfiguration: {own}"), defaults);
        assert_eq!(needs.operator_features.contains("kubernetes-ha"), has_ha, "{own} over {defaults}");
        assert_eq!(needs.accounts["flink"].contains("kubernetes-ha"), has_ha, "{own} over {defaults}");
    }
}

#[test]
fn each_account_has_the_features_of_its_own_pods() {
    assert_eq!(needs("mode: standalone", "{}").accounts, [("flink".into(), [].into())].into());

    let own = "flinkConfiguration: {high-availability: kubernetes, kubernetes.jobmanager.service-account: manager}";
    let accounts = needs(own, "{}").accounts;
    let expected = [("manager", ["native", "kubernetes-ha"].into()), ("flink", ["kubernetes-ha-taskmanager"].into())];
    assert_eq!(accounts, expected.map(|(name, features)| (name.to_owned(), features)).into());
    let known = Flink.job_profile().unwrap().job_features;
    assert!(accounts.values().flatten().all(|feature| known.contains_key(*feature)));
}

#[test]
fn the_spec_shows_what_the_operator_needs() {
    let known = Flink.profile().unwrap().job_features;
    for (spec, feature) in [
        ("ingress: {template: a.example}", Some("ingress")),
        ("flinkConfiguration: {kubernetes.rest-service.exposed.type: NodePort}", Some("node-address")),
        ("flinkConfiguration: {kubernetes.rest-service.exposed.type: loadbalancer}", Some("node-address")),
        ("flinkConfiguration: {kubernetes.rest-service.exposed.type: ClusterIP}", None),
        ("flinkConfiguration: {security.kerberos.login: {keytab: /k, principal: p}}", Some("kerberos")),
        ("flinkConfiguration: {security.kerberos.login.principal: p}", None),
        ("{mode: standalone, flinkConfiguration: {scheduler-mode: reactive}}", Some("reactive")),
        ("flinkConfiguration: {scheduler-mode: reactive}", None),
    ] {
        assert_eq!(needs(spec, "{}").operator_features, feature.into_iter().collect(), "{spec}");
        assert!(feature.is_none_or(|feature| known.contains_key(feature)));
    }
}
