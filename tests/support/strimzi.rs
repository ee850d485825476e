//! Stand-ins for Strimzi's CRDs.

use serde_json::Value;

use crate::crd;

const KINDS: [&str; 9] = [
    "Kafka",
    "KafkaNodePool",
    "KafkaConnect",
    "KafkaConnector",
    "KafkaMirrorMaker2",
    "KafkaBridge",
    "KafkaRebalance",
    "KafkaTopic",
    "KafkaUser",
];

pub fn crds() -> Vec<Value> {
    let pod_sets = crd("core.strimzi.io", "v1", "StrimziPodSet", &[]);
    KINDS.into_iter().map(|kind| crd("kafka.strimzi.io", "v1", kind, &[])).chain([pod_sets]).collect()
}
