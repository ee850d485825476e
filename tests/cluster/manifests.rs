//! `--rbac`: manifests as people have them.

use serde_json::{Value, json};

use crate::support::{Cluster, rbac, scratch};
use crate::{NONE, tenant};

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect::<Vec<_>>().join("---\n")
}

#[test]
fn every_form_of_the_same_role_gives_the_same_checks() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let objects = account.manifests(Some(&team), &["get,delete:pods"]);
    let yaml = stream(&objects);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let other_kind =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\ndata:\n  rules: |\n    ---\n    kind: Role\n";
    let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [(&str, Vec<u8>); 9] = [
        ("documents", yaml.clone().into()),
        ("a role alone", stream(&objects[..1]).into()),
        ("helm template", format!("---\n# Source: a.yaml\n---\n\n---\n{other_kind}---\n# b\n{yaml}---\n").into()),
        ("YAML list", serde_saphyr::to_string(&list).unwrap().into()),
        ("JSON list", format!("{list:#}").into()),
        ("CRLF", yaml.replace('\n', "\r\n").into()),
        ("BOM", format!("\u{feff}{yaml}").into()),
        ("PowerShell redirection", utf16),
        ("thousands of documents", format!("{}{yaml}", format!("{other_kind}---\n").repeat(2000)).into()),
    ];
    for (form, contents) in forms {
        println!("{form}");
        let report = account.probe("check-rbac").flag("--rbac", scratch::file("rbac.yaml", contents)).report(1);
        assert_eq!(report.checks("allowed"), [format!("{team} get:pods")]);
        assert_eq!(report.checks("denied"), [format!("{team} delete:pods")]);
    }
}

#[test]
fn the_api_servers_own_list_of_roles_is_read_from_stdin() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    // The items of a RoleList carry no `kind`.
    let roles = Cluster::shared().get(&format!("/apis/{}/namespaces/{team}/roles", rbac::API_VERSION));
    let report = account.probe("check-rbac --rbac -").stdin(roles.to_string()).report(0);
    assert_eq!(report.checks("allowed"), [format!("{team} get:pods")]);
}

#[test]
fn each_role_is_checked_in_its_own_namespace_across_files() {
    let (account, first) = tenant();
    let second = Cluster::shared().namespace();
    let file = |team, rule| scratch::file("rbac.yaml", stream(&account.manifests(Some(team), &[rule])));
    let probe = account.probe("check-rbac").flag("--rbac", file(&first, "get:pods"));
    let report = probe.flag("--rbac", file(&second, "get:services")).report(1);
    assert_eq!(report.checks("denied"), [format!("{first} get:pods"), format!("{second} get:services")]);
}

#[test]
fn only_roles_bound_to_the_identity_count() {
    let (account, team) = tenant();
    let ours = account.manifests(Some(&team), &["get:pods"]);
    let stranger = json!({"kind": "ServiceAccount", "namespace": team, "name": account.name});
    let theirs = rbac::grant(Some(&team), "jobs", &rbac::rules(&["delete:secrets"]), &stranger);
    let group = json!({"kind": "Group", "name": format!("system:serviceaccounts:{}", account.namespace)});
    let our_groups = rbac::grant(Some(&team), "group", &rbac::rules(&["get:services"]), &group);
    let objects = [ours, theirs, our_groups].concat();
    Cluster::shared().apply(&objects);

    let report = account.probe("check-rbac --rbac -").stdin(stream(&objects)).report(0);
    assert_eq!(report.checks("allowed"), [format!("{team} get:pods"), format!("{team} get:services")]);
    assert_eq!(report.checks("denied"), NONE);
}

#[test]
fn a_cluster_role_is_checked_where_its_binding_applies() {
    let (account, team) = tenant();
    let [role, everywhere] = account.manifests(None, &["list:pods"]);
    let in_team = rbac::binding(Some(&team), &role, &account.subject());
    let denied = |binding| {
        let probe = account.probe("check-rbac --rbac -").stdin(stream(&[role.clone(), binding]));
        probe.report(1).checks("denied")
    };
    assert_eq!(denied(everywhere), ["list:pods"]);
    assert_eq!(denied(in_team), [format!("{team} list:pods")]);
}

#[test]
fn applied_manifests_pass_with_wildcards_names_and_unserved_kinds() {
    let (account, team) = tenant();
    let mut rules = rbac::rules(&["*:*.batch", "get:ingresses.extensions", "update:deployments.apps/finalizers"]);
    rules.push(json!({"verbs": ["get"], "apiGroups": [""], "resources": ["secrets"], "resourceNames": ["tls"]}));
    let objects = rbac::grant(Some(&team), "operator", &rules, &account.subject());
    Cluster::shared().apply(&objects);

    let allowed = account.probe("check-rbac --rbac -").stdin(stream(&objects)).report(0).checks("allowed");
    for check in ["delete:jobs.batch", "watch:cronjobs.batch", "get:secrets tls"] {
        assert!(allowed.contains(&format!("{team} {check}")), "no {check} in {allowed:#?}");
    }
}

#[test]
fn a_missing_crd_that_only_the_manifests_name_is_a_warning() {
    let (account, team) = tenant();
    let objects = account.manifests(Some(&team), &["get:pods", "get:gadgets.absent.example.com"]);
    Cluster::shared().apply(&objects);
    let report = account.probe("check-rbac --rbac -").stdin(stream(&objects)).report(0);
    assert_eq!(report.warnings(), ["ResourceNotServed"]);
}

#[test]
fn manifests_that_require_nothing_never_pass() {
    let (account, team) = tenant();
    let stranger = json!({"kind": "User", "name": "stranger"});
    let inputs = [
        String::new(),
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n".to_owned(),
        stream(&account.manifests(Some(&team), &[])),
        stream(&rbac::grant(Some(&team), "theirs", &rbac::rules(&["get:pods"]), &stranger)),
        stream(&account.manifests(Some(&team), &["get:gadgets.absent.example.com"])),
    ];
    for input in inputs {
        let outcome = account.probe("check-rbac --rbac -").stdin(&input).run();
        assert!(matches!(outcome.code, Some(1..=3)), "{input}\n{outcome}");
    }
}
