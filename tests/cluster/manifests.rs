//! `--rbac`: manifests as people have them.

use serde_json::{Value, json};
use test_support::{Cluster, Probe, documents, eventually, rbac, require, scratch};

use crate::{NONE, tenant};

const HELM_HEADER: &str = "Release \"x\" does not exist. Installing it now.\nNAME: x\nSTATUS: pending-install\n";
const HELM_VALUES: &str = "USER-SUPPLIED VALUES:\nnull\n\nCOMPUTED VALUES:\nkind: Deployment\nkind: twice\n\n";
const HELM_NOTES: &str = "NOTES:\n1. Run: this: now\n\t* or apply\n---\nkind: Role\nmetadata: {name: example}\n";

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
    let rules = "[{apiGroups: [''], resources: [pods], verbs: [get, delete]}]";
    let flow = format!("{{kind: Role, metadata: {{name: x, namespace: {team}}}, rules: {rules}}}");
    let forms: [(&str, Vec<u8>); 14] = [
        ("flow style", flow.clone().into()),
        ("flow style with a quoted key", flow.replacen("kind", "\"kind\"", 1).into()),
        ("a flow-style list", format!("[{flow}]").into()),
        ("helm install --dry-run", format!("{HELM_HEADER}HOOKS:\nMANIFEST:\n---\n{yaml}\n{HELM_NOTES}").into()),
        (
            "helm get all",
            format!("{HELM_HEADER}{HELM_VALUES}HOOKS:\n---\n{other_kind}MANIFEST:\n---\n{yaml}{HELM_NOTES}").into(),
        ),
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

/// A role of this kind and a RoleBinding, neither with a namespace.
fn without_namespace(kind: &str, rules: &[&str], subject: &Value) -> Vec<Value> {
    let role = rbac::role((kind == "Role").then_some("x"), "local", &rbac::rules(rules));
    let binding = rbac::binding(Some("x"), &role, subject);
    let mut objects = vec![role, binding];
    for object in &mut objects {
        object["metadata"] = json!({"name": "local"});
    }
    objects
}

#[test]
fn a_role_binding_with_no_namespace_belongs_to_n_or_else_to_the_accounts() {
    let (account, team) = tenant();
    let everywhere = account.manifests(None, &["list:pods"]);
    Cluster::shared().apply(&everywhere);
    let elsewhere = account.kubeconfig.in_namespace("default");
    for kind in ["Role", "ClusterRole"] {
        let input = stream(&[&without_namespace(kind, &["get:secrets"], &account.subject()), &everywhere[..]].concat());
        for (flags, namespace) in [("", &account.namespace), ("-A", &account.namespace), (&format!("-n {team}"), &team)]
        {
            let probe = || elsewhere.probe(&format!("check-rbac {flags} --rbac -")).stdin(&input);
            assert_eq!(probe().report(1).checks("denied"), [format!("{namespace} get:secrets")], "{kind} {flags}");
            let fix = elsewhere.probe(&format!("check-rbac --fix {flags} --rbac -")).stdin(&input).run().exits(1);
            assert!(!fix.stdout.contains("ClusterRole"), "{fix}");
            assert!(fix.stderr.contains(&format!("{}, in {namespace}:\n- get secrets", account.username())), "{fix}");
        }
    }
}

#[test]
fn what_a_role_binding_cannot_grant_earns_no_cluster_role_binding() {
    let (account, _) = tenant();
    let input = stream(&without_namespace("ClusterRole", &["get:pods", "delete:nodes"], &account.subject()));
    for (command, code) in [("check-rbac --fix".into(), 1), (format!("gen-rbac --service-account {}", account.name), 0)]
    {
        let printed = account.probe(&format!("{command} --rbac -")).stdin(&input).run().exits(code);
        let kinds: Vec<_> = documents(&printed.stdout).iter().map(|object| object["kind"].clone()).collect();
        assert_eq!(kinds, ["Role", "RoleBinding"], "{printed}");
    }
}

#[test]
fn a_folder_or_a_glob_may_hold_other_files() {
    let (account, team) = tenant();
    let [role, binding] = account.manifests(Some(&team), &["get:pods"]);
    let folder = scratch::dir();
    let files = [
        ("role.yml", stream(&[role])),
        ("binding.json", binding.to_string()),
        ("kustomization.yaml", "resources: [role.yml]\n".into()),
        ("empty.yaml", String::new()),
    ];
    for (name, contents) in &files {
        std::fs::write(folder.join(name), contents).unwrap();
    }
    std::fs::write(folder.join("README.md"), "not: YAML: at all").unwrap();
    let glob = files.map(|(name, _)| folder.join(name).display().to_string());
    for paths in [folder.display().to_string(), glob.join(" ")] {
        let report = account.probe(&format!("check-rbac --rbac {paths}")).report(1);
        assert_eq!(report.checks("denied"), [format!("{team} get:pods")]);
    }
    for nothing in [folder.join("empty.yaml"), scratch::dir()] {
        let refused = account.probe("check-rbac").flag("--rbac", &folder).flag("--rbac", nothing).run().exits(2);
        assert!(refused.stderr.contains("holds no Role"), "{refused}");
    }
}

#[test]
fn a_cluster_service_version_gives_its_permissions_and_cluster_permissions() {
    let (account, _) = tenant();
    let entry = |name: &str, rule| json!({"serviceAccountName": name, "rules": [rbac::rule(rule)]});
    let install = json!({
        "permissions": [entry(&account.name, "get:secrets"), entry("another", "delete:pods")],
        "clusterPermissions": [entry(&account.name, "list:pods")],
    });
    let csv = json!({
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "ClusterServiceVersion",
        "metadata": {"name": "widgets.v1.0.0", "namespace": "placeholder"},
        "spec": {"install": {"strategy": "deployment", "spec": install}},
    });
    let denied = account.probe("check-rbac --rbac -").stdin(stream(&[csv])).report(1).checks("denied");
    assert_eq!(denied.len(), 2, "{denied:?}");
    assert!(denied.contains(&"list:pods".into()) && denied.contains(&format!("{} get:secrets", account.namespace)));
}

#[test]
fn every_kind_has_finalizers() {
    let (account, team) = tenant();
    let objects = account.manifests(Some(&team), &["update:*.batch/finalizers"]);
    Cluster::shared().apply(&objects);
    let expected = ["cronjobs", "jobs"].map(|kind| format!("{team} update:{kind}.batch/finalizers"));
    for flags in ["--rbac -".into(), format!("-n {team} --require update:*.batch/finalizers")] {
        let report = account.probe(&format!("check-rbac {flags}")).stdin(stream(&objects)).report(0);
        assert_eq!((report.checks("allowed"), report.warnings()), (expected.to_vec(), vec![]));
    }
}

#[test]
fn control_characters_in_names_reach_neither_a_probe_nor_the_log() {
    let (account, team) = tenant();
    let odd = |word: &str| format!("{word}\n[+]forged\u{1b}[2J");
    let rules = [
        json!({"verbs": [odd("get")], "apiGroups": [""], "resources": ["pods"], "resourceNames": [odd("name")]}),
        json!({"verbs": ["get"], "apiGroups": [odd("group")], "resources": [odd("things")]}),
        json!({"verbs": ["get"], "nonResourceURLs": [odd("/url")]}),
    ];
    let [role, binding] = rbac::grant(None, "odd", &rules, &account.subject());
    let unseen = rbac::binding(Some(&team), &rbac::role(Some(&team), &odd("role"), &[]), &account.subject());
    let entry = json!({"verbs": ["get"], "resources": ["pods"], "names": [odd("pod")], "why": odd("why")});
    let probe = account
        .probe(&format!("serve -n {team}"))
        .flag("--rbac", scratch::file("rbac.json", json!([role, binding, unseen]).to_string()))
        .flag("--config", scratch::file("profile.json", json!({"requirements": [entry]}).to_string()));
    let sidecar = probe.sidecar();
    let status = sidecar.until("the denials", |status| status.errors().contains(&"Denied"));
    let log = eventually("the log", || require(sidecar.logs(), |log| log.contains("Denied")));
    let details = status.list("findings").iter().flat_map(|finding| finding["details"].as_array().unwrap());
    let texts =
        details.chain(status["restart"]["blockers"].as_array().unwrap()).map(|text| text.as_str().unwrap().into());
    for text in texts.chain([sidecar.get("/readyz").body, log]) {
        assert!(!text.contains("\n[+]forged") && !text.contains('\u{1b}'), "{text}");
    }
    assert!(sidecar.get("/readyz").body.contains(r"pod\n[+]forged"));
}

#[test]
fn aliases_of_a_large_scalar_are_refused_in_every_file() {
    let aliases = |count| format!("[&a {}{}]", "x".repeat(100_000), ",*a".repeat(count));
    let in_one_document = format!("requirements: [{{names: {}}}]\n", aliases(200));
    let in_many_documents = format!("---\nrequirements: [{{names: {}}}]\n", aliases(50)).repeat(4);
    for text in [in_one_document, in_many_documents] {
        let file = scratch::file("config.yaml", text);
        for (command, flag) in [("check-rbac", "--rbac"), ("check-rbac", "--config"), ("workloads", "-f")] {
            let refused = Probe::new(command).flag(flag, &file).run().exits(2);
            assert!(refused.stderr.contains("aliases add more than the limit of 8 MiB"), "{refused}");
        }
        let refused = Probe::new("gen-rbac").flag("--operator-config", file.parent().unwrap()).run().exits(1);
        assert!(refused.stderr.contains("ConfigInvalid") && refused.stdout.is_empty(), "{refused}");
    }
}
