//! The admission webhook that runs in an operator's pod, as a profile describes it.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{
    api_resources::{collection_path, group_of},
    names::{Namespace, ResourceName, Target, Verb, object_name},
    profile::{Level, Requirement},
    rules::Permission,
};

/// The `webhook` section of a profile.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Webhook {
    /// Its names in the Mutating- and ValidatingWebhookConfiguration. The API server's errors give these.
    pub names: Vec<String>,
    /// The Service in the operator's namespace through which the API server calls it.
    pub service: String,
    /// Where it listens, as seen from inside the pod.
    pub address: SocketAddr,
    /// The plural of a namespaced kind whose writes it admits, such as `widgets`.
    pub plural: String,
    /// An object of that kind that it accepts. It is only ever created as a dry run.
    pub object: Arc<Value>,
}

/// The verbs by which a dry run can reach the webhook, the best first. Only a create needs no existing object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteVerb {
    Create,
    Patch,
    Update,
}

impl WriteVerb {
    pub const ALL: [Self; 3] = [Self::Create, Self::Patch, Self::Update];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Update => "update",
        }
    }
}

impl Webhook {
    pub(super) fn validate(&self) -> Result<()> {
        ensure!(!self.names.is_empty(), "`webhook` needs at least one of its `names`");
        for name in self.names.iter().chain([&self.service, &self.plural]) {
            object_name(name).map_err(anyhow::Error::msg)?;
        }
        let has_api_version = self.api_version().split('/').all(|part| object_name(part).is_ok());
        ensure!(has_api_version && self.object["kind"].is_string(), "`webhook.object` needs apiVersion and kind");
        Ok(())
    }

    fn api_version(&self) -> &str {
        self.object["apiVersion"].as_str().unwrap_or_default()
    }

    /// The objects of its kind in one namespace.
    pub fn collection_path(&self, namespace: &Namespace) -> String {
        collection_path(self.api_version(), &self.plural, &Target::In(namespace.clone()))
    }

    pub fn permission(&self, verb: WriteVerb) -> Permission {
        let group = group_of(self.api_version());
        Permission::new(verb.as_str(), group, &self.plural)
    }

    /// Has the reviews ask about each way to write, so that no dry run is sent without its permission.
    pub fn requirement(&self) -> Requirement {
        let Permission { group, resource, .. } = self.permission(WriteVerb::Create);
        Requirement {
            verbs: WriteVerb::ALL.map(|verb| Verb(verb.as_str().into())).into(),
            resources: vec![ResourceName { name: resource, group: Some(group), subresource: String::new() }],
            level: Level::Extra,
            why: "the sidecar tests the webhook with a dry run".into(),
            ..Requirement::default()
        }
    }

    /// The command that keeps the webhook in its Service while the pod is unready.
    pub fn patch_command(&self, operator_namespace: &Namespace) -> String {
        publish_unready_command(operator_namespace, &self.service)
    }
}

/// The command that has a Service keep its unready pods.
pub fn publish_unready_command(namespace: &Namespace, service: &str) -> String {
    let change = r#"'{"spec":{"publishNotReadyAddresses":true}}'"#;
    format!("kubectl -n {namespace} patch service {service} -p {change}")
}
