//! Reads from a job's spec which accounts it runs as, and which features of the two profiles it uses.

mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use self::settings::JobSettings;
pub use self::settings::is_job_default;
use super::{FlinkKind, kind::CANARY_LABEL};
use crate::operators::job::{JobFeatures, JobNeeds};

const KUBERNETES_HA_FACTORY: &str = "org.apache.flink.kubernetes.highavailability.KubernetesHaServicesFactory";

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// The spec of a FlinkDeployment, or that of a blue/green deployment, which has only `template` and `ingress`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account: Option<String>,
    mode: Option<String>,
    flink_version: Option<String>,
    flink_configuration: Value,
    ingress: Option<serde::de::IgnoredAny>,
    job: Option<Job>,
    template: Option<Template>,
}

#[derive(Deserialize)]
struct Job {
    state: Option<String>,
}

#[derive(Deserialize)]
struct Template {
    spec: Option<Box<Spec>>,
}

/// What a FlinkDeployment or a blue/green deployment needs, or `None` if it does not have the shape of its kind.
/// `defaults` are the keys of the operator's config for which [`is_job_default`] holds.
pub fn read(kind: FlinkKind, json: &str, defaults: &BTreeMap<String, String>) -> Option<JobNeeds> {
    let Object { metadata, spec } = serde_json::from_str(json).ok()?;
    let spec = spec.unwrap_or_default();
    if kind == FlinkKind::BlueGreen {
        let template = spec.template.and_then(|template| template.spec).unwrap_or_default();
        let mut needs = needs_of(&template, &metadata.namespace, defaults);
        needs.operator_features.extend(used([("blue-green", true), ("ingress", spec.ingress.is_some())]));
        return Some(needs);
    }
    if metadata.labels.get(CANARY_LABEL).is_some_and(|label| label.eq_ignore_ascii_case("true")) {
        // A canary is never deployed.
        return Some(JobNeeds { operator_features: ["canary"].into(), ..JobNeeds::default() });
    }
    Some(needs_of(&spec, &metadata.namespace, defaults))
}

fn needs_of(spec: &Spec, namespace: &str, defaults: &BTreeMap<String, String>) -> JobNeeds {
    let settings = JobSettings::new(defaults, namespace, spec.flink_version.as_deref(), &spec.flink_configuration);
    let is_standalone = spec.mode.as_deref() == Some("standalone");
    let has_ha = settings.is_any(settings::HA_TYPE, &["kubernetes", KUBERNETES_HA_FACTORY]);

    let mut accounts = BTreeMap::<_, JobFeatures>::new();
    // The operator refuses a spec without this field, whatever the configuration or the pod template say.
    if let Some(account) = &spec.service_account {
        for (key, features) in [
            (settings::JOB_MANAGER_ACCOUNT, used([("native", !is_standalone), ("kubernetes-ha", has_ha)])),
            (settings::TASK_MANAGER_ACCOUNT, used([("kubernetes-ha-taskmanager", has_ha)])),
        ] {
            accounts.entry(settings.get(key).unwrap_or(account).to_owned()).or_default().extend(features);
        }
    }
    let is_set = |key| settings.get(key).is_some_and(|value| !value.trim().is_empty());
    let operator_features = used([
        ("kubernetes-ha", has_ha),
        ("ingress", spec.ingress.is_some()),
        ("kerberos", is_set(settings::KEYTAB) && is_set(settings::PRINCIPAL)),
        ("node-address", settings.is_any(settings::REST_SERVICE_TYPE, &["NodePort", "LoadBalancer"])),
        ("reactive", is_standalone && settings.is_any(settings::SCHEDULER_MODE, &["reactive"])),
    ]);
    let is_suspended = spec.job.as_ref().is_some_and(|job| job.state.as_deref() == Some("suspended"));
    JobNeeds { accounts, names_no_account: spec.service_account.is_none(), operator_features, is_suspended }
}

/// The features that are marked as used.
fn used<const N: usize>(features: [(&'static str, bool); N]) -> JobFeatures {
    features.into_iter().filter(|(_, is_used)| *is_used).map(|(name, _)| name).collect()
}
