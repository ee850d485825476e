//! Bad input gets exit 2 and a message that names the cause. A bad operator config is a finding instead.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::json;
use test_support::{Account, Cluster, Probe, flink, scratch};

/// Connected to a working cluster, so that only the input is wrong.
fn probe(arguments: &str) -> Probe {
    Cluster::shared().admin().probe(arguments)
}

#[track_caller]
fn assert_refused(probe: Probe, mentions: &[&str]) -> String {
    let outcome = probe.run().exits(2);
    assert!(outcome.stdout.is_empty(), "{outcome}");
    for mention in mentions {
        assert!(outcome.stderr.contains(mention), "no mention of {mention:?}: {outcome}");
    }
    outcome.stderr
}

#[track_caller]
fn assert_file_refused(flag: &str, contents: &str, line: usize, cause: &str) {
    let probe = probe("check-rbac -n default").flag(flag, scratch::file("input.yaml", contents));
    let message = assert_refused(probe, &["input.yaml", cause]);
    let places = [format!("input.yaml:{line}"), format!("line {line}")];
    assert!(places.iter().any(|place| message.contains(place)), "no line {line} in: {message}");
}

#[test]
fn a_bad_flag_value_is_named() {
    for (arguments, cause) in [
        ("--require gte:pods", "gte"),
        ("--require pods", "pods"),
        ("--require get:", "get:"),
        ("-n Team_A", "Team_A"),
        ("-n default -A", "--namespace"),
        ("--namespace-policy most", "most"),
        ("--profile spark", "spark"),
        ("--operator-version newest", "newest"),
        ("--wait soon", "soon"),
        ("--context nowhere", "nowhere"),
    ] {
        assert_refused(probe(&format!("check-rbac {arguments}")), &[cause]);
    }
}

#[test]
fn timings_that_would_spin_or_stall_are_refused() {
    for (flag, value) in [("--interval", "0s"), ("--review-rate", "0"), ("--review-rate", "NaN")] {
        assert_refused(probe("serve -n default --listen 127.0.0.1:0").flag(flag, value), &[flag]);
    }
}

#[test]
fn a_mistake_in_a_config_is_named_with_its_file_and_line() {
    assert_file_refused("--config", "namespaces: [a]\n\nrequirments: []\n", 3, "requirments");
    assert_file_refused("--config", "requirements:\n  - resources: [pods]\n    verbs: [gte]\n", 3, "gte");
    assert_file_refused("--config", "watches: [{resource: pods}]\nnamespaces: [Team_A]\n", 2, "Team_A");
}

#[test]
fn a_file_that_is_not_yaml_is_named_with_its_line() {
    assert_file_refused("--config", "namespaces: [a]\nnamespacePolicy: all: any\n", 2, "");
    assert_file_refused("--rbac", "kind: ConfigMap\n---\nkind: Role\nmetadata: name: x\n", 4, "");
}

#[test]
fn a_malformed_role_is_named_with_the_line_where_it_starts() {
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: odd}\nrules: everything\n";
    assert_file_refused("--rbac", &format!("kind: ConfigMap\n---\n{role}"), 3, "odd");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for flag in ["--rbac", "--config", "--kubeconfig"] {
        let absent = scratch::dir().join("absent.yaml");
        assert_refused(probe("check-rbac -n default").flag(flag, absent), &["absent.yaml"]);
        let binary = scratch::file("binary.yaml", [0x1f, 0x8b, 0x08, 0x00, 0xff, 0x80]);
        assert_refused(probe("check-rbac -n default").flag(flag, binary), &["binary.yaml"]);
    }
}

#[test]
fn a_file_over_the_limit_is_refused_with_the_limit() {
    let huge = scratch::file("huge.yaml", "");
    std::fs::File::options().write(true).open(&huge).unwrap().set_len((64 << 20) + 1).unwrap();
    for flag in ["--rbac", "--config"] {
        assert_refused(probe("check-rbac -n default").flag(flag, &huge), &["huge.yaml", "64 MiB"]);
    }
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(probe("serve -n default").flag("--listen", &address), &[&address, "in use"]);
}

#[test]
fn serve_does_not_guess_a_namespace() {
    assert_refused(probe("serve --require get:pods --listen 127.0.0.1:0"), &["namespace"]);
}

#[test]
fn with_no_kubeconfig_the_message_asks_for_one() {
    assert_refused(Probe::new("check-rbac -n default"), &["kubeconfig"]);
}

#[test]
fn a_value_that_stops_the_operator_is_invalid_and_makes_a_restart_unsafe() {
    // `doctor` looks at the whole cluster, so this test has its own.
    let cluster = Cluster::start();
    cluster.apply(&flink::crds());
    let account = Account::create(&cluster, "flink", "flink-operator");
    account.grant_everywhere(flink::OPERATOR_RULES);
    cluster.apply_yaml(OPERATOR_DEPLOYMENT);

    for (timeout, is_valid) in [("5 min", true), ("5 mins", false)] {
        let config = format!("kubernetes.operator.termination.timeout: {timeout}\n");
        cluster.apply(&[json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": "flink", "name": "config"},
            "data": {"flink-conf.yaml": config},
        })]);
        let file = scratch::file("flink-conf.yaml", config);
        let check_rbac = account.probe("check-rbac -o json").flag("--operator-config", file.parent().unwrap()).run();
        let doctor = cluster.admin().probe("doctor -o json").run();

        assert_eq!(check_rbac.json()["restart"]["safe"], is_valid, "{check_rbac}");
        assert_eq!(doctor.json()["operators"][0]["restart"]["safe"], is_valid, "{doctor}");
        for outcome in [check_rbac, doctor] {
            for mention in ["ConfigInvalid", "line 1: kubernetes.operator.termination.timeout is not a duration"] {
                assert_eq!(outcome.stdout.contains(mention), !is_valid, "{mention}: {outcome}");
            }
            assert!(is_valid || outcome.code == Some(1), "{outcome}");
        }
    }
}

const OPERATOR_DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: flink, name: flink-kubernetes-operator}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: flink-kubernetes-operator}}
  template:
    metadata: {labels: {app.kubernetes.io/name: flink-kubernetes-operator}}
    spec:
      serviceAccountName: flink-operator
      containers:
        - name: flink-kubernetes-operator
          image: flink-kubernetes-operator:1.15.0
          command: [/docker-entrypoint.sh, operator]
          env: [{name: FLINK_CONF_DIR, value: /opt/flink/conf}]
          volumeMounts: [{name: config, mountPath: /opt/flink/conf}]
      volumes: [{name: config, configMap: {name: config}}]
";
