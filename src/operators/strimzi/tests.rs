use std::{path::Path, time::Duration};

use anyhow::bail;
use serde_json::json;

use super::*;
use crate::{
    operators::pod::{Pod, PodFile},
    spec::names::{Version, WatchedNamespaces},
};

const ELECTION: &str = "LEADER_ELECTION_ENABLED=TRUE;LEADER_ELECTION_LEASE_NAME=lock;\
                        LEADER_ELECTION_LEASE_NAMESPACE=locks;LEADER_ELECTION_IDENTITY=one";

/// `NAME=VALUE;NAME=VALUE`, without `STRIMZI_`. The last value counts.
/// `?` cannot be known, and `~` seems unset but may come from a Secret in `envFrom`.
struct Environment<'a>(&'a str);

impl Pod for Environment<'_> {
    fn variable(&self, name: &str) -> Result<Option<String>> {
        assert!(config::VARIABLES.contains(&name), "a sidecar would not get {name}");
        let prefix = format!("{}=", name.trim_start_matches("STRIMZI_"));
        match self.0.rsplit(';').find_map(|entry| entry.strip_prefix(&prefix)) {
            Some("?") => bail!("{name} comes from a Secret"),
            Some("~") => Ok(None),
            value => Ok(value.map(str::to_owned)),
        }
    }

    fn may_be_hidden(&self, name: &str) -> bool {
        self.0.contains(&format!("{}=~", name.trim_start_matches("STRIMZI_")))
    }

    fn read_first(&self, _directory: &Path, _names: &[&'static str]) -> Result<PodFile> {
        bail!("it reads no file")
    }
}

fn read_as(version: Option<Version>, variables: &str) -> Result<ParsedConfig> {
    Strimzi.read_config(&ConfigSource { pod: &Environment(variables), directory: None, own_namespace: None, version })
}

fn read(variables: &str) -> ParsedConfig {
    read_as(Some(Version(1, 2)), variables).unwrap()
}

fn container(fields: &serde_json::Value) -> Container {
    serde_json::from_value(fields.clone()).unwrap()
}

#[test]
fn the_profile_is_valid_and_has_the_switches_that_the_variables_set() {
    let profile = Strimzi.profile().unwrap();
    profile.validate().unwrap();
    assert_eq!(profile.switches, read("").settings.switches);
    let off =
        read("POD_SET_RECONCILIATION_ONLY=true;NETWORK_POLICY_GENERATION=False;POD_DISRUPTION_BUDGET_GENERATION=false");
    assert!(off.settings.switches.values().all(|is_on| !is_on));
}

#[test]
fn no_list_of_namespaces_means_all_of_them() {
    for variables in ["", "NAMESPACE=", "NAMESPACE=*", "NAMESPACE= *\n"] {
        assert_eq!(read(variables).settings.scope, Some(WatchedNamespaces::All), "{variables}");
    }
    let named = WatchedNamespaces::Named(["a", "b"].map(|name| name.parse().unwrap()).into());
    for variables in ["NAMESPACE= a ,\nb,a\n", "NAMESPACE=a,b,*"] {
        assert_eq!(read(variables).settings.scope.as_ref(), Some(&named), "{variables}");
    }
}

#[test]
fn the_selector_is_read_as_java_splits_it() {
    for (text, expected) in
        [(" b = 2 ,a=1,", Some("a=1,b=2")), ("a=1,a=2", Some("a=2")), ("a=1=2", Some("a=1")), (",", None)]
    {
        let parsed = read(&format!("CUSTOM_RESOURCE_SELECTOR={text}"));
        assert_eq!((parsed.settings.selector.as_deref(), parsed.errors), (expected, Vec::new()), "{text}");
    }
}

#[test]
fn the_lease_counts_only_with_the_election_on() {
    let settings = read(&format!("{ELECTION};LEADER_ELECTION_LEASE_DURATION_MS=30000")).settings;
    assert_eq!((settings.lease.as_deref(), settings.lease_identity.as_deref()), (Some("lock"), Some("one")));
    assert_eq!(
        (settings.lease_namespace, settings.lease_duration),
        ("locks".parse().ok(), Some(Duration::from_secs(30)))
    );
    let off = read(&format!("{ELECTION};LEADER_ELECTION_ENABLED=;LEADER_ELECTION_LEASE_DURATION_MS=0"));
    assert_eq!((off.settings.lease, off.errors), (None, Vec::new()));
}

#[test]
fn each_mistake_is_one_error_that_names_its_variable() {
    let mistakes = [
        "NAMESPACE=a,",
        "NAMESPACE=a,*",
        "NAMESPACE=Team",
        "NAMESPACE= ",
        "NAMESPACE=a.b",
        "CUSTOM_RESOURCE_SELECTOR=a",
        "CUSTOM_RESOURCE_SELECTOR=a=",
        "CUSTOM_RESOURCE_SELECTOR=a!=b",
        "CUSTOM_RESOURCE_SELECTOR=a==b",
        "CUSTOM_RESOURCE_SELECTOR=a in (b)",
        "NETWORK_POLICY_GENERATION=yes",
        "LEADER_ELECTION_ENABLED=true ",
        "LEADER_ELECTION_LEASE_NAME=",
        "LEADER_ELECTION_LEASE_NAME=Lock",
        "LEADER_ELECTION_LEASE_DURATION_MS=15s",
        "LEADER_ELECTION_LEASE_DURATION_MS=10000",
        "LEADER_ELECTION_RENEW_DEADLINE_MS=4400",
        "FULL_RECONCILIATION_INTERVAL_MS=0",
        "OPERATION_TIMEOUT_MS=1.2e+06",
        "DNS_CACHE_TTL=2147483648",
        "IMAGE_PULL_POLICY=sometimes",
        "IMAGE_PULL_SECRETS=[a]",
        "FEATURE_GATES=UseBackgroundPodDeletion",
        "FEATURE_GATES=+UseBackgroundPodDeletion,-UseBackgroundPodDeletion",
        "FEATURE_GATES=+UseKRaft",
    ];
    for mistake in mistakes {
        let errors = read(&format!("{ELECTION};{mistake}")).errors;
        let (name, _) = mistake.split_once('=').unwrap();
        assert!(errors.len() == 1 && errors[0].summary.contains(name), "{mistake}: {errors:?}");
    }
    assert_eq!(read("LEADER_ELECTION_ENABLED=true").errors.len(), 3);
}

#[test]
fn what_the_operator_accepts_is_no_error() {
    let accepted = [
        "LEADER_ELECTION_RENEW_DEADLINE_MS=4401",
        "OPERATION_TIMEOUT_MS=+5",
        "IMAGE_PULL_POLICY= ALWAYS",
        "IMAGE_PULL_SECRETS=a, b.c",
        "FEATURE_GATES= ",
        "FEATURE_GATES=+UseBackgroundPodDeletion, -UseConnectBuildWithBuildah",
    ];
    for variable in accepted {
        assert_eq!(read(&format!("{ELECTION};{variable}")).errors, [], "{variable}");
    }
    for version in [None, Some(Version(1, 1)), Some(Version(1, 3))] {
        assert_eq!(read_as(version, "FEATURE_GATES=+OfAnotherRelease").unwrap().errors, []);
    }
}

#[test]
fn an_unknown_value_matters_only_if_it_decides_what_is_checked() {
    assert_eq!(read(&format!("{ELECTION};LEADER_ELECTION_IDENTITY=?;IMAGE_PULL_SECRETS=?")).errors, []);
    assert_eq!(read(&format!("{ELECTION};LEADER_ELECTION_IDENTITY=~")).errors, []);
    for variable in ["NAMESPACE=?", "NAMESPACE=~", "LEADER_ELECTION_LEASE_NAME=~", "LEADER_ELECTION_LEASE_NAMESPACE=~"]
    {
        assert!(read_as(None, &format!("{ELECTION};{variable}")).is_err(), "{variable}");
    }
}

#[test]
fn only_the_command_makes_a_container_the_cluster_operator() {
    for (script, expected) in [("cluster_operator_run.sh", true), ("topic_operator_run.sh", false)] {
        let mut deployment = Deployment::default();
        let fields = json!({"image": "strimzi/operator:1.2.0", "args": [format!("/opt/strimzi/bin/{script}")]});
        deployment.spec.template.spec.containers.push(container(&fields));
        assert_eq!(Strimzi.find_container(&deployment).is_some(), expected);
    }
}

#[test]
fn a_sidecar_is_told_of_all_namespaces_only_if_nothing_can_name_some() {
    let settings = |fields| Strimzi.sidecar_inputs(&container(&fields)).settings;
    let profile = ("PROBE_PROFILE", "strimzi".to_owned());
    assert_eq!(settings(json!({})), [profile.clone(), ("STRIMZI_NAMESPACE", "*".into())]);
    for fields in [json!({"env": [{"name": "STRIMZI_NAMESPACE"}]}), json!({"envFrom": [{}]})] {
        assert_eq!(settings(fields), std::slice::from_ref(&profile));
    }
}
