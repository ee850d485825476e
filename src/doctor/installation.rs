//! What an operator's Deployment says about how it runs.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    operators::flink::config::{File, LEGACY_FILE, STANDARD_FILE},
    spec::names::{Namespace, Version},
};

/// A ConfigMap's `data`, by the ConfigMap's name. One that does not exist is `Null`.
pub type ConfigMaps = BTreeMap<String, Value>;

pub struct Installation {
    pub namespace: Namespace,
    pub name: String,
    deployment: Value,
    container: Value,
}

pub fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether Flink or the operator made this Deployment, for a JobManager or TaskManagers.
fn is_flink_cluster(deployment: &Value) -> bool {
    let labels = &deployment["spec"]["template"]["metadata"]["labels"];
    matches!(text(&labels["component"]), "jobmanager" | "taskmanager")
        || items(&deployment["metadata"]["ownerReferences"]).any(|owner| owner["kind"] == "FlinkDeployment")
}

/// No one sign is enough: the image also runs the webhook and tools, and names and images get overridden.
fn runs_operator(container: &Value) -> bool {
    let arguments = items(&container["command"]).chain(items(&container["args"]));
    let words: Vec<_> = arguments.flat_map(|argument| text(argument).split_whitespace()).collect();
    let has_conf = items(&container["env"]).any(|variable| variable["name"] == "FLINK_CONF_DIR");
    let named = ["image", "name"].iter().any(|field| text(&container[field]).contains("flink-kubernetes-operator"));
    if words.is_empty() {
        // The image's own entry point decides, and we cannot see it.
        return named && has_conf;
    }
    let starts_it = words.iter().any(|word| *word == "operator" || word.ends_with(".FlinkOperator"));
    starts_it && (named || has_conf)
}

impl Installation {
    /// The operator that a Deployment runs, if it runs one.
    pub fn recognize(json: &str) -> Option<Self> {
        let deployment: Value = json.contains("flink").then(|| serde_json::from_str(json).ok())??;
        if is_flink_cluster(&deployment) {
            return None;
        }
        let containers = &deployment["spec"]["template"]["spec"]["containers"];
        let container = items(containers).find(|container| runs_operator(container))?.clone();
        let metadata = &deployment["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]).parse().ok()?, text(&metadata["name"]).to_owned());
        Some(Self { namespace, name, deployment, container })
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn pod(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &str {
        self.pod()["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// The image's tag where it is a release that we know, since the label only gives the chart's version.
    pub fn version(&self, known: std::ops::RangeInclusive<Version>) -> Option<Version> {
        let image = text(&self.container["image"]).split('@').next().unwrap_or_default();
        let tag = image.rsplit_once(':').and_then(|(_, tag)| tag.parse().ok());
        let label = text(&self.deployment["metadata"]["labels"]["app.kubernetes.io/version"]).parse().ok();
        tag.filter(|tag| known.contains(tag)).or(label).or(tag.filter(|tag| tag.0 == known.end().0))
    }

    /// Wanted and available pods; `None` before a controller has reported.
    pub fn replicas(&self) -> Option<(u64, u64)> {
        let status = self.deployment.get("status").filter(|status| status["observedGeneration"].is_number())?;
        Some((
            self.deployment["spec"]["replicas"].as_u64().unwrap_or(1),
            status["availableReplicas"].as_u64().unwrap_or(0),
        ))
    }

    pub fn is_selected_by(&self, service: &Value) -> bool {
        let labels = &self.deployment["spec"]["template"]["metadata"]["labels"];
        service["spec"]["selector"]
            .as_object()
            .is_some_and(|wanted| wanted.iter().all(|(key, value)| labels[key] == *value))
    }

    /// A container that can make the pod unready while the webhook itself is fine.
    pub fn container_gating_readiness(&self) -> Option<&str> {
        let mut containers = items(&self.pod()["containers"]).chain(items(&self.pod()["initContainers"]));
        let gates = |container: &&Value| {
            let is_sidecar = container["name"] != self.container["name"];
            let probed = container["readinessProbe"].is_object() || is_sidecar && container["startupProbe"].is_object();
            probed && !text(&container["name"]).contains("webhook")
        };
        containers.find(gates).map(|container| text(&container["name"]))
    }

    /// Every ConfigMap that the environment or the mounts may draw on.
    pub fn config_map_names(&self) -> impl Iterator<Item = &str> {
        let mounted = items(&self.container["volumeMounts"]).map(|mount| &self.volume(mount)["configMap"]);
        let single = items(&self.container["env"]).map(|variable| &variable["valueFrom"]["configMapKeyRef"]);
        let whole = items(&self.container["envFrom"]).map(|source| &source["configMapRef"]);
        mounted.chain(single).chain(whole).filter_map(|reference| reference["name"].as_str())
    }

    fn volume(&self, mount: &Value) -> &Value {
        items(&self.pod()["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap_or(&Value::Null)
    }

    /// An error says why the value cannot be known.
    pub fn variable(&self, name: &str, maps: &ConfigMaps) -> Result<Option<String>, String> {
        let lookup =
            |reference: &Value, key: &str| maps.get(text(&reference["name"]))?[key].as_str().map(str::to_owned);
        let Some(variable) = items(&self.container["env"]).rfind(|variable| variable["name"] == name) else {
            let imported =
                |source: &Value| lookup(&source["configMapRef"], name.strip_prefix(text(&source["prefix"]))?);
            return Ok(items(&self.container["envFrom"]).rev().find_map(imported));
        };
        let source = &variable["valueFrom"];
        let field = text(&source["fieldRef"]["fieldPath"]);
        if source.is_null() && !text(&variable["value"]).contains("$(") {
            Ok(Some(text(&variable["value"]).into()))
        } else if let Some(reference) = source.get("configMapKeyRef") {
            Ok(lookup(reference, text(&reference["key"])))
        } else if field == "metadata.namespace" {
            Ok(Some(self.namespace.to_string()))
        } else if let Some(key) = field.strip_prefix("metadata.annotations['").and_then(|rest| rest.strip_suffix("']"))
        {
            Ok(Some(text(&self.deployment["spec"]["template"]["metadata"]["annotations"][key]).into()))
        } else {
            Err(format!("{name} comes from a Secret or another variable, which doctor does not read"))
        }
    }

    /// The file that the operator reads in `directory`, with the name of its ConfigMap.
    pub fn config_file<'a>(&'a self, directory: &str, maps: &ConfigMaps) -> Option<(File, &'a str)> {
        let directory = directory.trim_end_matches('/');
        let mounted = |name: &'static str, mount: &Value| {
            let path = match text(&mount["mountPath"]).trim_end_matches('/') {
                at if at == directory => name,
                at if at == format!("{directory}/{name}") => text(&mount["subPath"]),
                _ => return None,
            };
            let source = &self.volume(mount)["configMap"];
            let key = if source["items"].is_array() {
                text(&items(&source["items"]).find(|item| item["path"] == path)?["key"])
            } else {
                path
            };
            let map = text(&source["name"]);
            Some((File { name, text: maps.get(map)?[key].as_str()?.into() }, map))
        };
        let find = |name| items(&self.container["volumeMounts"]).rev().find_map(|mount| mounted(name, mount));
        find(LEGACY_FILE).or_else(|| find(STANDARD_FILE))
    }

    /// A ConfigMap that is mounted at `directory` but does not exist.
    pub fn absent_config_map(&self, directory: &str, maps: &ConfigMaps) -> Option<&str> {
        let there =
            items(&self.container["volumeMounts"]).filter(|mount| text(&mount["mountPath"]).starts_with(directory));
        there
            .map(|mount| text(&self.volume(mount)["configMap"]["name"]))
            .find(|name| maps.get(*name).is_some_and(Value::is_null))
    }
}
