//! What `gen-rbac` prints is all that the operator needs.

use serde_json::Value;
use test_support::{Probe, eventually, require};

use crate::install::{Install, OWN};
use crate::objects::{bridge, condition, kafka, node_pool};
use crate::pod::{MARGIN, Pod};
use crate::supplied::Supplied;

const TENANT: &str = "team-a";

pub fn generated_rbac_is_enough(supplied: &Supplied) {
    let mut install = Install::without_rbac(supplied);
    install.cluster.create_namespace(TENANT);
    install.set("STRIMZI_NAMESPACE", TENANT);
    // As on a laptop, which has none of the operator's variables.
    let generate = Probe::new(&format!("gen-rbac --profile strimzi -n {TENANT} --operator-namespace {OWN}"));
    install.cluster.apply_yaml(&generate.run().exits(0).stdout);
    let pod = Pod::ready(&install);

    let bridge = bridge(TENANT, "http");
    let path = install.cluster.create(&bridge);
    install.make_available(TENANT, "http-bridge");
    let reconciled = install.until(&path, "a status", |bridge| condition(bridge).is_some());
    assert_eq!(condition(&reconciled), Some("Ready"), "{reconciled:#}");
    install.cluster.delete(&[bridge]);
    eventually("the operator to handle the deletion", || {
        // A reconciliation that is under way may have changed the Deployment, and the deletion waits for it.
        install.make_available(TENANT, "http-bridge");
        require(pod.operator.stdout(), |log| log.contains("or some parts of it will be deleted"))
    });

    // A Kafka turns ready only once its brokers answer, so this one goes as far as its pod.
    install.cluster.create(&node_pool(TENANT, "events"));
    install.cluster.create(&kafka(TENANT, "events"));
    install.until(&format!("/api/v1/namespaces/{TENANT}/pods/events-events-pool-0"), "a broker", Value::is_object);
    pod.stays_quiet(MARGIN);

    let answers = install.answers();
    let refused: Vec<_> = answers.iter().filter(|answer| answer.status == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    println!("rbac | {} | {} |", answers.len(), refused.len());
}
