//! With the right to watch RBAC objects, a change is seen without waiting for its turn.

use serde_json::json;
use test_support::{Cluster, rbac};

use crate::tenant;

/// Polling would take an hour, far beyond any test's wait_limit.
const SLOW: &str = "--interval 1h --require get:pods";

fn watch_rules() -> Vec<String> {
    let kinds = ["roles", "rolebindings", "clusterroles", "clusterrolebindings"];
    kinds.map(|kind| format!("list,watch:{kind}.rbac.authorization.k8s.io")).into()
}

#[test]
fn every_kind_of_change_that_concerns_us_is_seen_and_no_other_costs_a_review() {
    let cluster = Cluster::shared();
    let (account, namespace) = tenant();
    account.grant_everywhere(&watch_rules().iter().map(String::as_str).collect::<Vec<_>>());
    account.grant(&namespace, &["get:pods"]);
    let sidecar = account.probe(&format!("serve -n {namespace} {SLOW}")).sidecar();
    sidecar.until("four RBAC watches", |status| status["ready"] == true && status.list("rbacWatches").len() == 4);

    let reviews = || account.requests().iter().filter(|request| request.resource == "selfsubjectrulesreviews").count();
    let before = reviews();
    let stranger = json!({"kind": "User", "name": "stranger"});
    for index in 0..20 {
        cluster.apply(&rbac::grant(
            Some(&namespace),
            &format!("other-{index}"),
            &rbac::rules(&["get:pods"]),
            &stranger,
        ));
    }
    account.grant(&namespace, &["list:pods"]);
    sidecar.until_unready("Denied");
    assert!(reviews() <= before + 2, "only our own Role's change is reviewed");

    let shared_role = |rule| rbac::role(None, &namespace, &rbac::rules(&[rule]));
    let bindings = [Some(namespace.as_str()), None].map(|place| {
        let mut binding = rbac::binding(place, &shared_role("get:pods"), &account.subject());
        binding["metadata"]["name"] = format!("{namespace}-shared").into();
        [binding]
    });
    for binding in &bindings {
        cluster.apply(&[shared_role("get:pods"), binding[0].clone()]);
        sidecar.until_ready();
        cluster.apply(&[shared_role("list:pods")]);
        sidecar.until_unready("Denied");
        cluster.apply(&[shared_role("get:pods")]);
        sidecar.until_ready();
        cluster.delete(binding);
        sidecar.until_unready("Denied");
    }
}

#[test]
fn without_those_rights_nothing_is_tried_and_nothing_is_said() {
    let (account, namespace) = tenant();
    account.grant(&namespace, &["get:pods"]);
    let sidecar = account.probe(&format!("serve -n {namespace} {SLOW}")).sidecar();
    let status = sidecar.until_ready();
    assert_eq!((&status["rbacWatches"], &status["findings"]), (&json!([]), &json!([])));
    assert!(account.requests().iter().all(|request| !request.resource.contains("role")));
    assert!(sidecar.logs().lines().all(|line| line.contains(" INFO ")), "{}", sidecar.logs());
}
