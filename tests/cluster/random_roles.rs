//! Over random roles and bindings, the quick verdicts equal `--exhaustive`'s and the API server's own.

use fastrand::Rng;
use serde_json::{Value, json};
use test_support::{Account, Cluster, rbac, scratch};

const SEEDS: u64 = 25;

const PROFILE: &str = "
requirements:
  - verbs: [get, list, update]
    resources: [pods, configmaps, deployments.apps, nodes]
  - verbs: [get, update]
    resources: [pods/status, deployments.apps/status, deployments.apps/scale]
  - verbs: [get, update]
    resources: [configmaps, deployments.apps/scale, nodes]
    names: [a, b]
";

// With the lookalikes that RBAC does not treat as wildcards.
const VERBS: &[&str] = &["get", "list", "update", "watch", "GET", "*"];
const GROUPS: &[&str] = &["", "apps", "batch", "*"];
const RESOURCES: &[&str] =
    &["pods", "pods/status", "pods/*", "configmaps", "deployments", "deployments/scale", "*/scale", "nodes", "*"];
const NAMES: &[&str] = &["a", "b", "*"];

fn some_of(rng: &mut Rng, choices: &[&'static str]) -> Vec<&'static str> {
    let count = rng.usize(1..=3);
    rng.choose_multiple(choices.iter().copied(), count)
}

fn random_rule(rng: &mut Rng) -> Value {
    let names = if rng.usize(..3) == 0 { some_of(rng, NAMES) } else { Vec::new() };
    let (verbs, groups, resources) = (some_of(rng, VERBS), some_of(rng, GROUPS), some_of(rng, RESOURCES));
    json!({"verbs": verbs, "apiGroups": groups, "resources": resources, "resourceNames": names})
}

fn group_of(account: &Account) -> String {
    format!("system:serviceaccounts:{}", account.namespace)
}

fn random_grant(rng: &mut Rng, account: &Account, teams: &[String]) -> Vec<Value> {
    let subjects = [
        account.subject(),
        json!({"kind": "User", "name": account.username()}),
        json!({"kind": "Group", "name": group_of(account)}),
        json!({"kind": "User", "name": "stranger"}),
    ];
    let team = Some(rng.choice(teams).unwrap().as_str());
    let (role_scope, binding_scope) = rng.choice([(team, team), (None, team), (None, None)]).unwrap();
    let rules: Vec<_> = (0..rng.usize(1..=3)).map(|_| random_rule(rng)).collect();
    let role = rbac::role(role_scope, &scratch::unique("random"), &rules);
    let binding = rbac::binding(binding_scope, &role, &rng.choice(subjects).unwrap());
    // Now and then a binding whose role is missing.
    if rng.usize(..8) == 0 { vec![binding] } else { vec![role, binding] }
}

#[test]
fn verdicts_equal_the_exhaustive_ones() {
    let cluster = Cluster::shared();
    let profile = scratch::file("profile.yaml", PROFILE);
    let (mut allowed, mut denied) = (0, 0);
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (account, teams) = (cluster.account(), [cluster.namespace(), cluster.namespace()]);
        let objects: Vec<_> = (0..rng.usize(1..=6)).flat_map(|_| random_grant(&mut rng, &account, &teams)).collect();
        cluster.apply(&objects);
        let context = format!("seed {seed}: {}", json!(objects));

        let [quick, exhaustive] = ["", "--exhaustive"].map(|mode| {
            let probe = account.probe(&format!("check-rbac --output json -n {} {mode}", teams.join(",")));
            probe.flag("--config", &profile).run().json()
        });
        for verdict in ["allowed", "denied", "unknown"] {
            assert_eq!(quick.checks(verdict), exhaustive.checks(verdict), "{verdict}, {context}");
        }
        for result in quick.list("results") {
            let spec =
                json!({"user": account.username(), "groups": [group_of(&account)], "resourceAttributes": result});
            assert_eq!(
                result["verdict"],
                if cluster.allows(&spec) { "allowed" } else { "denied" },
                "{result}, {context}"
            );
        }
        allowed += quick.checks("allowed").len();
        denied += quick.checks("denied").len();
        cluster.delete(&objects);
    }
    assert!(allowed > 100 && denied > 100, "a lopsided sample: {allowed} allowed, {denied} denied");
}
