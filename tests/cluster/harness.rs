//! The harness's own promises, on which the other tests rest.

use std::net::TcpStream;

use serde_json::json;
use test_support::{Authorizer, Cluster, Decision, Options, crd};

#[test]
fn a_write_to_rbac_is_in_force_when_it_returns() {
    let cluster = Cluster::shared();
    let (account, team) = (cluster.account(), cluster.namespace());
    let question = json!({"namespace": team, "verb": "get", "resource": "pods"});
    let spec = json!({"user": account.username(), "resourceAttributes": question});
    for _ in 0..10 {
        account.grant(&team, &["get:pods"]);
        assert!(cluster.allows(&spec));
        account.revoke(&team);
        assert!(!cluster.allows(&spec));
    }
}

#[test]
fn a_control_plane_restarts_with_its_data_and_ends_on_drop() {
    let authorizer = Authorizer::start(|question| match question.user.as_str() {
        "friend" => Decision::Allow,
        _ => Decision::NoOpinion,
    });
    let cluster = Cluster::start_with(Options { authorizer: Some(&authorizer), ..Options::default() });
    let widgets = [crd("example.com", "v1", "Widget", &[])];
    cluster.apply(&widgets);
    cluster.stop_api_server();
    assert!(TcpStream::connect(cluster.address()).is_err());
    cluster.start_api_server();
    cluster.delete(&widgets);

    let allows =
        |user| cluster.allows(&json!({"user": user, "resourceAttributes": {"verb": "get", "resource": "pods"}}));
    assert!(allows("friend") && !allows("stranger"));
}
