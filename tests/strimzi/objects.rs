//! Small Strimzi resources.

use serde_json::{Value, json};

fn strimzi(kind: &str, namespace: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "kafka.strimzi.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn kafka(namespace: &str, name: &str) -> Value {
    let listener = json!({"name": "plain", "port": 9092, "type": "internal", "tls": false});
    strimzi("Kafka", namespace, name, &json!({"kafka": {"listeners": [listener]}}))
}

/// One node for the Kafka named `cluster`.
pub fn node_pool(namespace: &str, cluster: &str) -> Value {
    let storage = json!({"type": "persistent-claim", "size": "1Gi"});
    let spec = json!({"replicas": 1, "roles": ["controller", "broker"], "storage": storage});
    let mut pool = strimzi("KafkaNodePool", namespace, &format!("{cluster}-pool"), &spec);
    pool["metadata"]["labels"] = json!({"strimzi.io/cluster": cluster});
    pool
}

pub fn bridge(namespace: &str, name: &str) -> Value {
    let spec = json!({"replicas": 1, "bootstrapServers": "kafka:9092", "http": {"port": 8080}});
    strimzi("KafkaBridge", namespace, name, &spec)
}

pub fn connect(namespace: &str, name: &str) -> Value {
    let spec = json!({
        "replicas": 1,
        "bootstrapServers": "kafka:9092",
        "groupId": name,
        "configStorageTopic": "configs",
        "statusStorageTopic": "status",
        "offsetStorageTopic": "offsets",
    });
    strimzi("KafkaConnect", namespace, name, &spec)
}

/// The type of the first condition in the object's status, such as `Ready`.
pub fn condition(object: &Value) -> Option<&str> {
    object["status"]["conditions"][0]["type"].as_str()
}
