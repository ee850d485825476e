//! A webhook authorizer ahead of RBAC, which makes every rules review incomplete.

use test_support::{Authorizer, Cluster, Decision, Options, Question};

use crate::NONE;

fn on_pods(verb: &'static str, decision: Decision) -> impl Fn(&Question) -> Decision {
    move |question| if question.verb == verb && question.resource == "pods" { decision } else { Decision::NoOpinion }
}

fn cluster_with(authorizer: &Authorizer) -> Cluster {
    Cluster::start_with(Options { authorizer: Some(authorizer), ..Options::default() })
}

#[test]
fn a_webhook_grants_what_rbac_lacks() {
    let authorizer = Authorizer::start(on_pods("delete", Decision::Allow));
    let cluster = cluster_with(&authorizer);
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["get:pods"]);
    let arguments = format!("-n {team} --require get,delete:pods");

    assert_eq!(account.probe(&format!("check-rbac {arguments}")).report(0).checks("allowed").len(), 2);
    let sidecar = account.probe(&format!("serve {arguments}")).sidecar();
    sidecar.until_ready();

    // No rules review shows these changes.
    authorizer.set_policy(|_| Decision::NoOpinion);
    sidecar.until_unready("Denied");
    authorizer.set_policy(on_pods("delete", Decision::Allow));
    sidecar.until_ready();
}

#[test]
fn a_webhook_refuses_what_rbac_grants() {
    let authorizer = Authorizer::start(on_pods("delete", Decision::Deny));
    let cluster = cluster_with(&authorizer);
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["get,delete:pods"]);
    let arguments = format!("-n {team} --require get,delete:pods");

    let report = account.probe(&format!("check-rbac {arguments}")).report(1);
    assert_eq!(report.checks("denied"), [format!("{team} delete:pods")]);
    let sidecar = account.probe(&format!("serve {arguments}")).sidecar();
    sidecar.until_unready("Denied");

    authorizer.set_policy(|_| Decision::NoOpinion);
    sidecar.until_ready();
    authorizer.set_policy(on_pods("get", Decision::Deny));
    sidecar.until_unready("Denied");
}

#[test]
fn a_failing_webhook_leaves_the_verdict_unknown() {
    let authorizer = Authorizer::start(on_pods("delete", Decision::Fail));
    let cluster = cluster_with(&authorizer);
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["get:pods"]);

    let report = account.probe(&format!("check-rbac -n {team} --require get,delete:pods")).report(3);
    assert_eq!(report.checks("unknown"), [format!("{team} delete:pods")]);
    assert_eq!(report.checks("denied"), NONE);
}

#[test]
fn a_watch_that_only_the_webhook_refuses_holds_back_startup() {
    let authorizer = Authorizer::start(on_pods("watch", Decision::Deny));
    let cluster = cluster_with(&authorizer);
    let (account, team) = (cluster.account(), cluster.namespace());
    account.grant(&team, &["list,watch:pods"]);
    let sidecar = account.probe(&format!("serve -n {team} --watch pods")).sidecar();
    assert_eq!(sidecar.until_unready("Denied").watches("open"), 0);
    sidecar.assert_status("/startupz", 500);

    authorizer.set_policy(|_| Decision::NoOpinion);
    sidecar.until_watching(1);
}
