//! `PROBE_*` variables beside flags.

use std::collections::BTreeSet;

use test_support::{Cluster, Probe, scratch};

use crate::tenant;

/// Sets every variable that the help of any command names to the empty string.
fn with_empty_variables(probe: Probe) -> Probe {
    let help = ["serve", "check-rbac", "gen-rbac", "status", "doctor", "workloads"]
        .map(|command| Probe::new(&format!("{command} --help")).run().exits(0).stdout)
        .concat();
    let words = help.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let names: BTreeSet<_> = words.filter(|word| word.starts_with("PROBE_")).collect();
    assert!(names.len() > 25, "{names:?}");
    names.into_iter().fold(probe, |probe, name| probe.env(name, ""))
}

#[test]
fn an_empty_variable_is_unset() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let needs = format!("-n {team} --require get:pods");
    for command in [
        format!("check-rbac {needs}"),
        format!("gen-rbac {needs} --service-account x"),
        format!("workloads -n {team}"),
        format!("doctor -n {team}"),
    ] {
        let (unset, empty) = (account.probe(&command).run(), with_empty_variables(account.probe(&command)).run());
        assert_eq!((empty.code, &empty.stderr), (unset.code, &unset.stderr), "{command}");
    }

    let sidecar = with_empty_variables(account.probe(&format!("serve {needs}"))).sidecar();
    sidecar.until_ready();
    with_empty_variables(Probe::new(&format!("status --address {}", sidecar.address()))).run().exits(0);
}

#[test]
fn help_still_names_an_empty_variable() {
    let help = Probe::new("status --help").env("PROBE_TIMEOUT", "").run().exits(0);
    assert!(help.stdout.contains("PROBE_TIMEOUT"), "{help}");
}

#[test]
fn a_scope_flag_beats_the_opposite_variable() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let check = |flags: &str| account.probe(&format!("check-rbac --require get:pods {flags}"));

    check("").env("PROBE_NAMESPACE", &team).report(0);
    check("-A").env("PROBE_NAMESPACE", &team).report(1);
    check("").env("PROBE_ALL_NAMESPACES", "true").report(1);
    check(&format!("-n {team}")).env("PROBE_ALL_NAMESPACES", "true").report(0);
    check("").env("PROBE_NAMESPACE", &team).env("PROBE_ALL_NAMESPACES", "false").report(0);
}

#[test]
fn a_file_or_a_time_beats_the_variable_that_waits() {
    let file = scratch::file("none.json", r#"{"apiVersion": "v1", "kind": "List", "items": []}"#);
    Probe::new("workloads").flag("-f", file).env("PROBE_WAIT", "1m").run().exits(0);
    let as_of = format!("workloads -n {} --now 2026-09-01T12:00:00Z", Cluster::shared().namespace());
    Cluster::shared().admin().probe(&as_of).env("PROBE_WAIT", "1m").run().exits(0);
}

#[test]
fn two_flags_or_two_variables_that_conflict_are_refused() {
    let check = || Probe::new("check-rbac --require get:pods");
    for (probe, named) in [
        (Probe::new("check-rbac --require get:pods -n a -A").env("PROBE_NAMESPACE", "b"), "--all-namespaces"),
        (check().env("PROBE_NAMESPACE", "a").env("PROBE_ALL_NAMESPACES", "true"), "--all-namespaces"),
        (Probe::new("workloads -f - --wait 1m"), "--wait"),
    ] {
        let outcome = probe.run().exits(2);
        assert!(outcome.stderr.contains(named), "{outcome}");
    }
}
