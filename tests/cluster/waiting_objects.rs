//! An object that the operator does not take up has its namespace reviewed ahead of its turn.

use serde_json::{Value, json};
use test_support::{Account, Cluster, Sidecar, crd, eventually, flink, require, scratch};

/// The round reviews nothing within a test's wait limit, so every review after the first pass has an object or a
/// denial as its cause.
const NO_ROUND: &str = "--interval 24h";
const FINALIZER: &str = "flinkdeployments.flink.apache.org/finalizer";

/// A sidecar for the Flink profile, whose account has a Role in each of two namespaces.
struct Tenants {
    account: Account<'static>,
    teams: [String; 2],
    sidecar: Sidecar,
}

impl Tenants {
    fn start() -> Self {
        let cluster = Cluster::shared();
        let (account, teams) = (cluster.account(), [cluster.namespace(), cluster.namespace()]);
        account.grant(&account.namespace, flink::OWN_NAMESPACE_RULES);
        for team in &teams {
            account.grant(team, flink::OPERATOR_RULES);
        }
        let sidecar = account.probe(&format!("serve -n {} {NO_ROUND}", teams.join(","))).sidecar();
        sidecar.until_watching(12);
        Self { account, teams, sidecar }
    }

    fn rules_reviews(&self) -> usize {
        self.account.requests().iter().filter(|event| event.resource == "selfsubjectrulesreviews").count()
    }
}

fn create_job(namespace: &str, finalizers: &[&str]) -> String {
    let metadata = json!({"namespace": namespace, "name": scratch::unique("job"), "finalizers": finalizers});
    let job = json!({"apiVersion": "flink.apache.org/v1beta1", "kind": "FlinkDeployment", "metadata": metadata});
    Cluster::shared().create(&job)
}

fn edit(path: &str) -> Value {
    Cluster::shared().patch(path, &json!({"spec": {"image": scratch::unique("image")}}))
}

fn write_status(path: &str, observed_generation: i64) {
    Cluster::shared().patch(&format!("{path}/status"), &json!({"status": {"observedGeneration": observed_generation}}));
}

#[test]
fn a_new_object_reveals_a_denial_with_one_review_and_settled_objects_cost_none() {
    let tenants = Tenants::start();
    let [busy, revoked] = &tenants.teams;
    let before = tenants.rules_reviews();
    for _ in 0..10 {
        write_status(&create_job(busy, &[FINALIZER]), 1);
    }
    tenants.account.revoke(revoked);
    create_job(revoked, &[]);

    assert_eq!(tenants.sidecar.until_unready("Denied").finding("Denied")["namespaces"], json!([revoked]));
    assert_eq!(tenants.rules_reviews(), before + 1);
}

#[test]
fn an_edit_reveals_a_denial_and_its_repair_needs_no_round_either() {
    let tenants = Tenants::start();
    let job = create_job(&tenants.teams[0], &[FINALIZER]);
    write_status(&job, 1);
    tenants.account.revoke(&tenants.teams[0]);
    edit(&job);
    tenants.sidecar.until_unready("Denied");

    // The object no longer waits, so only the denial can bring another review.
    write_status(&job, 2);
    tenants.account.grant(&tenants.teams[0], flink::OPERATOR_RULES);
    tenants.sidecar.until_watching(12);
}

#[test]
fn an_object_that_was_waiting_already_reveals_a_later_denial() {
    let tenants = Tenants::start();
    let before = tenants.rules_reviews();
    create_job(&tenants.teams[0], &[]);
    eventually("a review that finds nothing", || require(tenants.rules_reviews(), |now| *now > before));
    tenants.sidecar.assert_status("/readyz", 200);

    tenants.account.revoke(&tenants.teams[0]);
    tenants.sidecar.until_unready("Denied");
}

#[test]
fn an_edit_reveals_a_denial_through_a_metadata_only_watch_under_a_cluster_wide_grant() {
    let cluster = Cluster::shared();
    let (account, team) = crate::tenant();
    let group = format!("{}.example.com", scratch::unique("group"));
    cluster.apply(&[crd(&group, "v1", "Widget", &[])]);
    account.grant_everywhere(&[&format!("list,watch:widgets.{group}")]);
    let metadata = json!({"namespace": team, "name": "one"});
    let widget =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": metadata, "spec": {"image": "a"}});
    let widget = cluster.create(&widget);
    write_status(&widget, 1);
    let profile =
        scratch::file("profile.yaml", format!("watches: [{{resource: widgets.{group}, writesStatus: true}}]"));
    let sidecar = account.probe(&format!("serve -n {team} {NO_ROUND}")).flag("--config", profile).sidecar();
    sidecar.until_watching(1);

    account.grant_everywhere(&["get:pods"]);
    // The times of writes are whole seconds, so the first edit may tie with the status.
    eventually("an edit that is later than the status", || {
        require(edit(&widget)["metadata"]["managedFields"].clone(), |writes| writes[0]["time"] != writes[1]["time"])
    });
    sidecar.until_unready("Denied");
}
