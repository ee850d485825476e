//! The roles and bindings that the Operator Lifecycle Manager makes from a ClusterServiceVersion.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::RbacObject;
use crate::input::nullable;

/// The kind of the object that describes an operator to OLM.
pub const KIND: &str = "ClusterServiceVersion";
/// What the Operator SDK writes as the namespace in a bundle, which is not installed anywhere yet.
const NO_NAMESPACE: &str = "placeholder";

/// The `spec.install.spec` of a ClusterServiceVersion.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Install {
    #[serde(deserialize_with = "nullable")]
    permissions: Vec<Permissions>,
    #[serde(deserialize_with = "nullable")]
    cluster_permissions: Vec<Permissions>,
}

/// The rules for one ServiceAccount.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Permissions {
    service_account_name: String,
    #[serde(default)]
    rules: Value,
}

/// A role and a binding for each entry of `permissions` and `clusterPermissions`.
pub fn rbac_objects(csv: &Value) -> Result<Vec<RbacObject>> {
    let install: Install = nullable(&csv["spec"]["install"]["spec"])?;
    let metadata = &csv["metadata"];
    let namespace = metadata["namespace"].as_str().filter(|namespace| *namespace != NO_NAMESPACE);
    // OLM copies the object into each namespace that the operator serves, and notes where the original is.
    let account_namespace = metadata["annotations"]["olm.operatorNamespace"].as_str().or(namespace);

    let mut objects = Vec::new();
    for (kind, entries) in [("Role", install.permissions), ("ClusterRole", install.cluster_permissions)] {
        for (number, Permissions { service_account_name: account, rules }) in (1..).zip(entries) {
            let name = format!("{}-{account}-{number}", metadata["name"].as_str().unwrap_or_default());
            let metadata = json!({"name": name, "namespace": namespace});
            let role = json!({"metadata": metadata, "rules": rules});
            let binding = json!({
                "metadata": metadata,
                "roleRef": {"kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": account_namespace}],
            });
            objects.push(RbacObject::parse(role, kind.into())?);
            objects.push(RbacObject::parse(binding, format!("{kind}Binding"))?);
        }
    }
    Ok(objects)
}
