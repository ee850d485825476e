//! Whether a namespace exists, which no review says.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Call, decode};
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

/// A missing namespace is refused before any webhook is asked, so a longer wait would tell us nothing more.
const ADMISSION_TIMEOUT: &str = "3s";

/// A request whose answer shows whether a namespace exists.
#[derive(Clone)]
pub enum Inquiry {
    Get(Call),
    /// It passes the namespace's admission webhooks, which can hang, so nothing else may wait for it.
    DryRun(Call),
}

/// The way to find out that these rights leave open, if any.
pub fn inquiry(namespace: &Namespace, standing: &Standing, rules: &Rules) -> Option<Inquiry> {
    if rules.grant(&Permission { name: namespace.to_string(), ..Permission::new("get", "", "namespaces") }) {
        return Some(Inquiry::Get(Call::get(format!("/api/v1/namespaces/{namespace}"))));
    }
    // Admission refuses a missing or terminating namespace before validation refuses an object with no name.
    let dry_run = |path: String, api_version: &str, kind: &str| {
        let create = Call::send(Method::POST, path, &json!({"apiVersion": api_version, "kind": kind}));
        Inquiry::DryRun(create.query("dryRun", "All").query("timeout", ADMISSION_TIMEOUT))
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

pub async fn ask(api: &Api, namespace: &Namespace, inquiry: &Inquiry) -> Result<Presence, Trouble> {
    let response = match inquiry {
        Inquiry::Get(call) => api.fetch(call).await,
        Inquiry::DryRun(call) => api.fetch_once(call).await,
    };
    match response.and_then(|response| decode::<Value>(response.body())) {
        Ok(object) if object["status"]["phase"] == "Terminating" => Ok(Presence::Terminating),
        Ok(_) => Ok(Presence::Exists),
        Err(trouble) if !trouble.is_refusal() || trouble.status >= Some(500) => Err(trouble),
        Err(Trouble { status, message, .. }) => Ok(match status {
            Some(404) if message.contains(&format!("namespaces \"{namespace}\"")) => Presence::Missing,
            Some(403) if message.contains("being terminated") => Presence::Terminating,
            Some(400 | 422) => Presence::Exists,
            _ => Presence::Unknown,
        }),
    }
}
