//! Whether a namespace exists, which no review says.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Call};
use crate::{
    judge::{
        ledger::{Presence, Standing, Verdict},
        trouble::Trouble,
    },
    requirements::{
        names::{Namespace, Place},
        rules::{Permission, Rules},
    },
};

/// The way to find out that these rights leave open, if any.
pub fn inquiry(namespace: &Namespace, standing: &Standing, rules: &Rules) -> Option<Call> {
    if rules.grant(&Permission { name: namespace.to_string(), ..Permission::new("get", "", "namespaces") }) {
        return Some(Call::get(format!("/api/v1/namespaces/{namespace}")));
    }
    // Admission refuses a missing or terminating namespace before validation refuses an object with no name.
    let dry_run = |path: String, api_version: &str, kind: &str| {
        Call::send(Method::POST, path, &json!({"apiVersion": api_version, "kind": kind})).query("dryRun", "All")
    };
    if rules.grant(&Permission::new("create", "", "configmaps")) {
        return Some(dry_run(format!("/api/v1/namespaces/{namespace}/configmaps"), "v1", "ConfigMap"));
    }
    let creatable = standing.needs().filter(|(need, verdict)| {
        *verdict == Verdict::Allowed && need.permission.verb == "create" && need.permission.subresource.is_empty()
    });
    let kind = creatable.filter_map(|(need, _)| need.kind.as_ref()).find(|kind| !kind.cluster_scoped)?;
    Some(dry_run(kind.path(&Place::In(namespace.clone())), &kind.api_version(), &kind.name))
}

pub async fn ask(api: &Api, namespace: &Namespace, inquiry: Call) -> Result<Presence, Trouble> {
    match api.json::<Value>(inquiry).await {
        Ok(object) if object["status"]["phase"] == "Terminating" => Ok(Presence::Terminating),
        Ok(_) => Ok(Presence::Exists),
        Err(trouble) if !trouble.is_refusal() => Err(trouble),
        Err(Trouble { status, message, .. }) => Ok(match status {
            Some(404) if message.contains(&format!("namespaces \"{namespace}\"")) => Presence::Missing,
            Some(403) if message.contains("being terminated") => Presence::Terminating,
            Some(400 | 422) => Presence::Exists,
            _ => Presence::Unknown,
        }),
    }
}
