//! RBAC objects in few words. A namespace of `None` makes the cluster-wide kind.

use serde_json::{Value, json};

pub const API_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// A rule from `VERBS:RESOURCE[.GROUP][/SUBRESOURCE]`, as `--require` takes it.
pub fn rule(text: &str) -> Value {
    let (verbs, target) = text.split_once(':').unwrap();
    let (kind, subresource) = target.split_at(target.find('/').unwrap_or(target.len()));
    let (resource, group) = kind.split_once('.').unwrap_or((kind, ""));
    let verbs: Vec<_> = verbs.split(',').collect();
    json!({"verbs": verbs, "apiGroups": [group], "resources": [format!("{resource}{subresource}")]})
}

pub fn rules(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| rule(text)).collect()
}

pub fn role(namespace: Option<&str>, name: &str, rules: &[Value]) -> Value {
    let mut role = object("Role", namespace, name);
    role["rules"] = rules.into();
    role
}

/// A binding with the name of its `role`.
pub fn binding(namespace: Option<&str>, role: &Value, subject: &Value) -> Value {
    let name = role["metadata"]["name"].as_str().unwrap();
    let mut binding = object("RoleBinding", namespace, name);
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": name});
    binding["subjects"] = json!([subject]);
    binding
}

/// A role and its binding.
pub fn grant(namespace: Option<&str>, name: &str, rules: &[Value], subject: &Value) -> [Value; 2] {
    let role = role(namespace, name, rules);
    let binding = binding(namespace, &role, subject);
    [role, binding]
}

fn object(kind: &str, namespace: Option<&str>, name: &str) -> Value {
    let (kind, metadata) = match namespace {
        Some(namespace) => (kind.to_owned(), json!({"name": name, "namespace": namespace})),
        None => (format!("Cluster{kind}"), json!({"name": name})),
    };
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata})
}
