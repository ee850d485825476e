//! Cases that must raise nothing.

use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::install::{Install, NAME, OWN, POD};
use crate::objects::{bridge, condition, connect, kafka, node_pool};
use crate::pod::{MARGIN, Pod};
use crate::supplied::Supplied;

/// Longer than a stall takes to show.
const PAST_A_STALL: Duration = Duration::from_secs(205);
/// Longer than an outage or a missing leader takes to show.
const PAST_AN_OUTAGE: Duration = Duration::from_secs(85);

pub fn stock_install_in_its_own_namespace(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let mut pod = assert_no_finding(&install, "its own namespace", &[OWN]);
    pod.operator.signal("TERM");
    pod.operator.wait();
    pod.assert_restart_is_safe();
    install.assert_served(OWN);
    let probes = pod.stays_quiet(MARGIN);
    pod.assert_no_error_logged();
    println!("healthy | an ordinary restart, once it is over | a status | {probes} |");
}

pub fn stock_install_in_several_namespaces(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    let tenants = ["team-a", "team-b"];
    for tenant in tenants {
        install.cluster.create_namespace(tenant);
        install.bind_in(Some(tenant));
    }
    install.set("STRIMZI_NAMESPACE", &tenants.join(", "));
    assert_no_finding(&install, "two other namespaces", &tenants);
}

pub fn stock_install_in_every_namespace(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    install.bind_in(None);
    install.set("STRIMZI_NAMESPACE", "*");
    assert_no_finding(&install, "`*`", &[&install.cluster.namespace()]);
}

/// Starts the pod, and asserts that the operator serves these namespaces and that neither we nor `doctor` object.
fn assert_no_finding<'a>(install: &'a Install, scope: &str, namespaces: &[&str]) -> Pod<'a> {
    let pod = Pod::ready(install);
    for namespace in namespaces {
        install.assert_served(namespace);
    }
    let probes = pod.stays_quiet(MARGIN);
    pod.assert_no_error_logged();

    install.make_available(OWN, NAME);
    let report = install.cluster.admin().probe("doctor").report(0);
    let checks = report.list("sections").iter().flat_map(|section| section["checks"].as_array().unwrap());
    let objections: Vec<_> = checks.filter(|check| check["status"] != "passed").collect();
    assert!(objections.is_empty(), "{:#}", json!(objections));
    assert_eq!(report["operators"][0]["restart"]["safe"], true, "{report}");
    println!("healthy | the stock install, watching {scope} | a status | {probes} |");
    pod
}

pub fn quiet_objects_raise_nothing(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    install.set("STRIMZI_CUSTOM_RESOURCE_SELECTOR", "shard=a");
    let pod = Pod::ready(&install);
    install.cluster.create(&node_pool(OWN, "pending"));
    let mut paused = kafka(OWN, "paused");
    paused["metadata"]["annotations"] = json!({"strimzi.io/pause-reconciliation": "true"});
    let cases = [
        ("a Kafka whose pods never come up", kafka(OWN, "pending"), Some("NotReady")),
        ("a KafkaBridge whose pods never come up", bridge(OWN, "pending"), None),
        ("a KafkaConnect whose pods never come up", connect(OWN, "pending"), None),
        ("a Kafka with no node pool", kafka(OWN, "no-pool"), Some("NotReady")),
        ("a node pool with no Kafka", node_pool(OWN, "absent"), None),
        ("a paused Kafka", paused, Some("ReconciliationPaused")),
        ("a Kafka outside the selector", kafka(OWN, "elsewhere"), None),
    ];
    let cases = cases.map(|(case, mut object, expected)| {
        let shard = if object["metadata"]["name"] == "elsewhere" { "b" } else { "a" };
        object["metadata"]["labels"]["shard"] = shard.into();
        (case, install.cluster.create(&object), expected)
    });

    let probes = pod.stays_quiet(PAST_A_STALL);
    let pods = install.cluster.get(&format!("/api/v1/namespaces/{OWN}/pods"));
    assert_eq!(pods["items"].as_array().unwrap().len(), 2, "wanted the pods of the Kafka and the KafkaConnect");
    for (case, path, expected) in cases {
        assert_eq!(condition(&install.cluster.read(&path)), expected, "{case}");
        let trace = expected.map_or("nothing".into(), |condition| format!("`{condition}`"));
        println!("healthy | {case} | {trace} | {probes} |");
    }
}

/// A second operator could not have port 8080, so the test is the leader: it renews the Lease and does nothing else.
pub fn a_standby_and_a_leader_change_raise_nothing(supplied: &Supplied) {
    let install = Install::stock(supplied);
    let renew = || install.lease_to_another_pod(&humantime::format_rfc3339_micros(SystemTime::now()).to_string());
    let lease = install.cluster.path_of(&renew());
    let pod = Pod::start(&install);
    let sidecar = &pod.sidecar;
    thread::scope(|scope| {
        let standby = scope.spawn(|| {
            sidecar.until_ready();
            pod.stays_quiet(PAST_AN_OUTAGE)
        });
        while !standby.is_finished() {
            renew();
            thread::sleep(Duration::from_secs(2));
        }
        println!("healthy | a standby | no object | {} |", standby.join().unwrap());
    });
    assert_eq!(sidecar.statusz()["operator"]["role"], "standby");

    let path = install.cluster.create(&kafka(OWN, "in-the-gap"));
    let probes = pod.stays_quiet(PAST_A_STALL);
    assert_eq!(install.cluster.get(&lease)["spec"]["holderIdentity"], POD);
    assert_eq!(sidecar.statusz()["operator"]["role"], "leader");
    install.until_reconciled(&path);
    println!("healthy | a leader change, with a Kafka created in the gap | a status | {probes} |");
}

pub fn an_api_server_restart_raises_nothing(supplied: &Supplied) {
    let mut install = Install::stock(supplied);
    // A leader exits if the outage passes its renew deadline, and on a busy machine a restart takes more than 10 s.
    install.set("STRIMZI_LEADER_ELECTION_LEASE_DURATION_MS", "90000");
    install.set("STRIMZI_LEADER_ELECTION_RENEW_DEADLINE_MS", "80000");
    let pod = Pod::ready(&install);
    install.cluster.stop_api_server();
    let probes = thread::scope(|scope| {
        scope.spawn(|| {
            install.cluster.start_api_server();
            install.assert_served(OWN);
        });
        pod.stays_quiet(PAST_AN_OUTAGE)
    });
    pod.assert_no_error_logged();
    println!("healthy | an API server restart, and then a Kafka created | a status | {probes} |");
}
