//! `probe check-rbac`: verdicts, exit codes and output.

use serde_json::json;
use test_support::{Cluster, Probe, Process, eventually, flink, rbac, require, scratch};

use crate::{NONE, tenant};

#[test]
fn granted_permissions_exit_0_with_one_result_each() {
    let (account, team) = tenant();
    account.grant(&team, &["get,list:pods", "update:deployments.apps/scale"]);
    let command = format!("check-rbac -n {team} --require get,list:pods --require update:deployments.apps/scale");
    let report = account.probe(&command).report(0);

    assert_eq!(report["identity"], account.username());
    assert_eq!(report["rollup"], "FullyHealthy");
    assert_eq!(report["findings"], json!([]));
    let expected = ["get:pods", "list:pods", "update:deployments.apps/scale"].map(|check| format!("{team} {check}"));
    assert_eq!(report.checks("allowed"), expected);
    assert!(report.list("results").iter().all(|result| result["required"] == true));
}

#[test]
fn a_missing_verb_exits_1_and_is_the_only_denial() {
    let (account, team) = tenant();
    account.grant(&team, &["get:pods"]);
    let report = account.probe(&format!("check-rbac -n {team} --require get,delete:pods")).report(1);

    assert_eq!(report.checks("denied"), [format!("{team} delete:pods")]);
    let finding = report.finding("Denied");
    assert_eq!(finding["identity"], account.username());
    assert_eq!(finding["namespaces"], json!([team]));
    assert!(finding["fix"].as_str().is_some_and(|fix| !fix.is_empty()), "{finding}");
}

#[test]
fn a_binding_whose_role_is_gone_is_named_in_the_authorizers_words() {
    let (account, team) = tenant();
    let [_, binding] = account.manifests(Some(&team), &[]);
    Cluster::shared().apply(&[binding]);
    let report = account.probe(&format!("check-rbac -n {team} --require get,list,delete:pods")).report(1);

    assert_eq!(report.checks("denied").len(), 3);
    let details = report.finding("Denied")["details"].to_string();
    assert!(details.contains("the authorizer says") && details.contains("not found"), "{details}");
}

#[test]
fn output_has_kubectls_short_flag() {
    let (account, team) = tenant();
    let outcome = account.probe(&format!("check-rbac -n {team} --require get:pods -o json")).run();
    assert_eq!(outcome.exits(1).json().errors(), ["Denied"]);
}

#[test]
fn a_resource_does_not_cover_its_subresource() {
    let (account, team) = tenant();
    account.grant(&team, &["*:deployments.apps"]);
    let command = format!("check-rbac -n {team} --require get:deployments.apps --require get:deployments.apps/scale");
    assert_eq!(account.probe(&command).report(1).checks("denied"), [format!("{team} get:deployments.apps/scale")]);
}

#[test]
fn a_role_binding_does_not_grant_a_cluster_scoped_resource() {
    let (account, team) = tenant();
    account.grant(&team, &["list:nodes"]);
    let command = format!("check-rbac -n {team} --require list:nodes");
    assert_eq!(account.probe(&command).report(1).checks("denied"), ["list:nodes"]);

    account.grant_everywhere(&["list:nodes"]);
    assert_eq!(account.probe(&command).report(0).checks("allowed"), ["list:nodes"]);
}

#[test]
fn all_namespaces_needs_a_cluster_wide_grant() {
    let (account, _) = tenant();
    account.grant(&account.namespace, &["list:pods"]);
    assert_eq!(account.probe("check-rbac -A --require list:pods").report(1).checks("denied"), ["list:pods"]);

    account.grant_everywhere(&["list:pods"]);
    account.probe("check-rbac -A --require list:pods").report(0);
}

#[test]
fn a_watch_implies_list_and_watch() {
    let (account, team) = tenant();
    let report = account.probe(&format!("check-rbac -n {team} --watch pods")).report(1);
    assert_eq!(report.checks("denied"), [format!("{team} list:pods"), format!("{team} watch:pods")]);
}

#[test]
fn a_wildcard_verb_is_met_by_the_verbs_it_stands_for() {
    let (account, team) = tenant();
    let command = format!("check-rbac -n {team} --require *:configmaps");
    account.grant(&team, &["get,list,watch,create,update,patch,deletecollection:configmaps"]);
    assert_eq!(account.probe(&command).report(1).checks("denied"), [format!("{team} delete:configmaps")]);

    account.grant(&team, &["get,list,watch,create,update,patch,delete,deletecollection:configmaps"]);
    account.probe(&command).report(0);
}

#[test]
fn a_config_gives_names_scopes_and_optional_requirements() {
    let (account, team) = tenant();
    let mut named = rbac::rule("get:configmaps");
    named["resourceNames"] = json!(["settings"]);
    Cluster::shared().apply(&rbac::grant(Some(&team), "named", &[named], &account.subject()));
    account.grant(&account.namespace, &["create:leases.coordination.k8s.io"]);
    let config = format!(
        "namespaces: [{team}]
requirements:
  - {{verbs: [get], resources: [configmaps], names: [settings]}}
  - {{verbs: [get], resources: [configmaps], names: [extras], level: optional, without: extras are ignored}}
  - {{verbs: [create], resources: [leases.coordination.k8s.io], scope: own}}
"
    );
    let report = account.probe("check-rbac").flag("--config", scratch::file("profile.yaml", config)).report(0);

    let own = format!("{} create:leases.coordination.k8s.io", account.namespace);
    assert_eq!(report.checks("allowed"), [own, format!("{team} get:configmaps settings")]);
    assert_eq!(report.checks("denied"), [format!("{team} get:configmaps extras")]);
    assert_eq!((report.errors(), report.warnings()), (vec![], vec!["Denied"]));
}

#[test]
fn flags_can_come_from_the_environment() {
    let (account, team) = tenant();
    let probe = account.probe("check-rbac").env("PROBE_NAMESPACE", &team).env("PROBE_REQUIRE", "get,list:pods");
    assert_eq!(probe.report(1).checks("denied"), [format!("{team} get:pods"), format!("{team} list:pods")]);
}

#[test]
fn the_flink_profile_is_the_default_and_a_lost_binding_is_one_finding() {
    let (account, team) = tenant();
    account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
    account.grant(&team, flink::OPERATOR_RULES);
    let command = format!("check-rbac -n {team}");
    assert_eq!(account.probe(&command).report(0).errors(), NONE);

    account.revoke(&team);
    let report = account.probe(&command).report(1);
    assert_eq!(report.errors(), ["Denied"]);
    assert!(report.checks("denied").contains(&format!("{team} update:flinkdeployments.flink.apache.org/status")));
}

#[test]
fn text_output_starts_with_the_identity_and_groups_namespaces() {
    let cluster = Cluster::shared();
    let account = cluster.account();
    let teams: Vec<_> = (0..100).map(|_| cluster.namespace()).collect();
    let grants = teams[1..].iter().flat_map(|team| account.manifests(Some(team), &["get,list:pods"]));
    cluster.apply(&grants.collect::<Vec<_>>());
    let command = format!("check-rbac -n {} --require get,list:pods", teams.join(","));
    let outcome = account.probe(&command).run().exits(1);

    assert!(outcome.stdout.lines().next().unwrap().contains(&account.username()), "{outcome}");
    assert!(outcome.stdout.contains(&teams[0]), "{outcome}");
    assert!(outcome.stdout.lines().count() < 40, "{outcome}");
    assert!(!format!("{outcome}").contains('\x1b'), "escape codes in a pipe: {outcome}");
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let (account, team) = tenant();
    let coloured = |no_color: &str| {
        let mut terminal = Process::command("python3");
        terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(Probe::binary());
        terminal.args(["check-rbac", "-n", &team, "--require", "get:pods"]);
        terminal.env("KUBECONFIG", &account.kubeconfig.path).env("TERM", "xterm").env("NO_COLOR", no_color);
        let screen = Process::spawn(&mut terminal).wait().stdout;
        assert!(screen.contains("Denied"), "{screen}");
        screen.contains("[31m")
    };
    assert!(coloured(""));
    assert!(!coloured("1"));
}

#[test]
fn wait_ends_when_the_permission_arrives() {
    let (account, team) = tenant();
    let mut waiting =
        account.probe(&format!("check-rbac -n {team} --require get:pods --wait 1h --output json")).spawn();
    eventually("a refused first pass", || {
        let asked = account.requests().iter().filter(|event| event.resource == "selfsubjectaccessreviews").count();
        require(asked, |asked| *asked > 0)
    });
    waiting.assert_running();

    account.grant(&team, &["get:pods"]);
    assert_eq!(waiting.wait().exits(0).json().checks("allowed"), [format!("{team} get:pods")]);
}

#[test]
fn wait_gives_up_with_the_last_verdict() {
    let (account, team) = tenant();
    let report = account.probe(&format!("check-rbac -n {team} --require get:pods --wait 500ms")).report(1);
    assert_eq!(report.errors(), ["Denied"]);
}

#[test]
fn adding_an_entry_never_makes_a_restart_safer() {
    let (account, team) = tenant();
    account.grant(&team, &["list,watch:pods"]);
    let is_safe = |flags: &str, profile: &str| {
        let profile = scratch::file("profile.yaml", profile);
        let report = account.probe(&format!("check-rbac -n {team} {flags}")).flag("--config", profile).report(1);
        report["restart"]["safe"] == true
    };
    for added in ["", "--watch pods"] {
        assert!(!is_safe(&format!("--require list,watch:secrets {added}"), "{}"), "{added}");
        assert!(!is_safe(&format!("--require get:secrets {added}"), "{}"), "{added}");
        assert!(!is_safe(added, "requirements: [{verbs: [list], resources: [secrets]}]"), "{added}");
        assert!(is_safe(added, "requirements: [{verbs: [list], resources: [secrets], startup: false}]"), "{added}");
    }
    let optional = "{verbs: [list], resources: [leases.coordination.k8s.io], level: optional}";
    assert!(!is_safe("--watch pods", &format!("operator: {{lease: lock}}\nrequirements: [{optional}]")));
}

#[test]
fn the_flink_operator_starts_without_pods_and_events() {
    let (account, team) = tenant();
    let rules = flink::OPERATOR_RULES.iter().copied().filter(|rule| !["*:pods", "*:events"].contains(rule));
    account.grant(&team, &rules.collect::<Vec<_>>());
    let report = account.probe(&format!("check-rbac -n {team} --operator-version 1.15")).report(1);
    assert_eq!(report["restart"]["safe"], true);
}

#[test]
fn an_aggregated_api_that_is_down_cannot_be_told_from_one_that_serves_the_kind() {
    let cluster = Cluster::start();
    let service = json!({"namespace": "default", "name": "absent"});
    let spec = json!({"group": "down.example.com", "version": "v1", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1});
    let metadata = json!({"name": "v1.down.example.com"});
    cluster.post("/apis/apiregistration.k8s.io/v1/apiservices", &json!({"metadata": metadata, "spec": spec}));
    let check = |flags: &str| cluster.admin().probe(&format!("check-rbac -n default {flags}"));
    let required = "--require get:things.down.example.com";
    eventually("discovery to list the API", || require(check(required).run(), |outcome| outcome.code == Some(3)));

    let report = check(required).report(3);
    assert!(report.finding("Unreachable")["summary"].as_str().unwrap().contains("v1.down.example.com"));
    assert_eq!(report["restart"]["safe"], false);
    let optional = "requirements: [{verbs: [get], resources: [things.down.example.com], level: optional}]";
    assert_eq!(
        check("").flag("--config", scratch::file("profile.yaml", optional)).report(0).warnings(),
        ["Unreachable"]
    );
    assert_eq!(check("--require get:things.absent.example.com").report(1).errors(), ["ResourceNotServed"]);
}

#[test]
fn beside_another_profile_only_a_flink_operators_config_is_read() {
    let generate = |flags: &str, profile: &str, config: &str| {
        let profile = format!("{profile}\nrequirements: [{{verbs: [get], resources: [secrets]}}]");
        Probe::new(&format!("gen-rbac --service-account x {flags}"))
            .flag("--config", scratch::file("profile.yaml", profile))
            .flag("--operator-config", scratch::file("config.yaml", config).parent().unwrap())
            .run()
    };
    let watches_all = "kubernetes.operator.health.probe.enabled: true";
    for (profile, config) in
        [("", "logLevel: info"), ("namespaces: [a]", "logLevel: info"), ("namespaces: [a]", watches_all)]
    {
        let refused = generate("", profile, config).exits(2);
        assert!(refused.stdout.is_empty() && refused.stderr.contains("-n"), "{refused}");
    }
    for (flags, config) in [
        ("", "kubernetes.operator.watched.namespaces: b"),
        ("", "kubernetes: {operator: {watched.namespaces: b}}"),
        ("-n b", watches_all),
    ] {
        let printed = generate(flags, "namespaces: [a]", config).exits(0);
        assert!(printed.stdout.contains("namespace: b") && !printed.stdout.contains("ClusterRole"), "{printed}");
    }
}
