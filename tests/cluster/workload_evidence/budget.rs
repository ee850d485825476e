//! What evidence costs the API server, according to the audit log.

use std::collections::BTreeSet;
use std::time::Instant;

use test_support::job::{Job, evidence, item, verdict};
use test_support::{Account, AuditEvent, Cluster, flink};

use super::{between_restarts, without_node};
use crate::workloads::operator;

fn looks(account: &Account) -> Vec<AuditEvent> {
    let is_look = |request: &AuditEvent| ["pods", "events", "services"].contains(&request.resource.as_str());
    account.requests().into_iter().filter(|request| is_look(request) && !request.uri.contains("dryRun")).collect()
}

fn watched(account: &Account) -> BTreeSet<String> {
    account.requests().into_iter().filter(|request| request.verb == "watch").map(|request| request.resource).collect()
}

#[test]
fn healthy_jobs_cost_no_request_of_their_own_and_no_new_watch() {
    let (account, namespace) = operator();
    for name in ["a", "b", "c"] {
        Job::running(Cluster::shared(), &namespace, name);
    }
    let report = account.probe(&format!("workloads -n {namespace}")).report(0);
    assert!(report["rollup"] == "FullyHealthy" && looks(&account).is_empty(), "{:#?}", looks(&account));

    let without = account.probe(&format!("serve -n {namespace}")).sidecar();
    let watches = without.until_ready().list("watches").len();
    without.until_watching(watches);
    drop(without);
    let watched_before = watched(&account);

    // It sorts last, so a look at any of the others would have come before its own.
    without_node(Cluster::shared(), &namespace, "z");
    let sidecar = account.probe(&format!("serve -n {namespace} --workloads")).sidecar();
    let status = sidecar.until("the look", |status| item(&status["workloads"]["items"], "z")["verdict"] == "Degraded");
    assert_eq!((status.list("watches").len(), watched(&account)), (watches, watched_before));
    let looks = looks(&account);
    assert!(
        !looks.is_empty() && looks.iter().all(|look| look.verb == "list" && look.uri.contains("%3Dz")),
        "{looks:#?}"
    );
}

#[test]
fn many_broken_jobs_in_many_namespaces_stay_in_the_sidecars_budget_and_starve_nobody() {
    let cluster = Cluster::shared();
    let (account, first) = operator();
    // More namespaces than one round has looks, and they sort before the victim's.
    let mut namespaces = vec![first];
    namespaces.extend((0..4).map(|_| cluster.namespace()));
    for namespace in &namespaces[1..] {
        account.grant(namespace, flink::OPERATOR_RULES);
    }
    let (victim, noisy) = namespaces.split_last().unwrap();
    for (namespace, number) in noisy.iter().flat_map(|namespace| (0..10).map(move |number| (namespace, number))) {
        Job::create(cluster, namespace, &format!("job-{number}")).report("FAILED");
    }
    without_node(cluster, victim, "victim");

    let start = Instant::now();
    let sidecar = account.probe(&format!("serve -n {} --workloads", namespaces.join(","))).sidecar();
    sidecar.until("the look", |status| verdict(item(&status["workloads"]["items"], "victim")) == "Degraded cluster");
    let looks = looks(&account);
    let before_victim = looks.iter().take_while(|look| look.namespace != *victim).count();
    // Two requests a look, and at most two rounds of four, since the first may begin before every watch is open.
    assert!(before_victim <= 16, "{looks:#?}");
    // A slow machine only lowers the rate.
    assert!(looks.len() as u64 <= start.elapsed().as_secs() + 3, "{} in {:?}", looks.len(), start.elapsed());
}

#[test]
fn the_command_looks_at_100_jobs_shares_those_among_namespaces_and_names_the_rest() {
    let cluster = Cluster::shared();
    let (account, noisy) = operator();
    let victim = cluster.namespace();
    account.grant(&victim, flink::OPERATOR_RULES);
    for number in 0..110 {
        Job::create(cluster, &noisy, &format!("job-{number}")).report("FAILED");
    }
    without_node(cluster, &victim, "victim");
    let crashing = between_restarts(cluster, &noisy, "crashing");
    crashing.report("FAILED");
    crashing.add_event_about("FlinkSessionJob", "job-0", "JobException", "of another kind", 1);

    let outcome = account.probe(&format!("workloads -n {noisy},{victim} -o json")).run().exits(1);
    let report = outcome.json();
    assert_eq!(verdict(item(&report["items"], "victim")), "Degraded cluster");
    // The pods of each, and the Events of each namespace.
    assert_eq!(looks(&account).len(), 102);
    for (name, shown) in [("crashing", "Events: JobException (5 times)"), ("job-0", "Events: none reports")] {
        assert!(evidence(item(&report["items"], name), true).contains(shown), "{:#}", item(&report["items"], name));
    }
    let left_out = report.list("items").iter().filter(|item| evidence(item, false).contains("narrow it"));
    assert_eq!((left_out.count(), outcome.stderr.matches("narrow it").count()), (12, 1), "{}", outcome.stderr);
}
