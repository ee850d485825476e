//! The checks on an admission webhook in the operator's pod: that it works, and that no probe takes it down.

use std::{collections::BTreeMap, time::Instant};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::{
    Doctor,
    checklist::{Check, CheckStatus},
    configured::ConfiguredOperator,
    installation::Installation,
};
use crate::{
    health::{
        restart::RestartSafety,
        webhook::{describe, fix, summary},
    },
    input::nullable,
    k8s::{admission, api::Api, deployment::Metadata},
    spec::{
        names::{Namespace, WatchedNamespaces},
        webhook::{Webhook, WriteVerb, publish_unready_command},
    },
    state::{
        State,
        observation::Observation,
        webhook::{DryRun, DryRunResult, WebhookSample},
    },
};

/// The port on which admission webhooks usually listen.
const WEBHOOK_PORT: i32 = 9443;
/// A namespace can refuse the dry run for reasons of its own, so a few are tried.
const MOST_DRY_RUNS: usize = 5;
const FAILURES_TO_FAIL: u32 = 2;

#[derive(Deserialize)]
struct ServiceList {
    #[serde(deserialize_with = "nullable")]
    items: Vec<Service>,
}

/// The fields of a Service that we read.
#[derive(Deserialize)]
struct Service {
    metadata: Metadata,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    selector: BTreeMap<String, String>,
    ports: Vec<ServicePort>,
    publish_not_ready_addresses: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServicePort {
    target_port: Option<IntOrString>,
}

impl Doctor<'_> {
    /// Sends dry-run writes through admission, as the sidecar does.
    pub(super) async fn check_admission(
        &self,
        configured: &ConfiguredOperator<'_>,
        webhook: &Webhook,
        restart: Option<&RestartSafety>,
    ) -> Check {
        let installation = configured.installation;
        let title = "its webhook does not block writes";
        let namespaces: Vec<&Namespace> = match configured.scope() {
            Some(WatchedNamespaces::Named(names)) => names.iter().collect(),
            Some(WatchedNamespaces::All) => vec![&installation.namespace],
            None => return Check::skipped(title, "its config does not say where it works"),
        };
        let possible: Vec<_> =
            namespaces.into_iter().map(|name| DryRun { namespace: name.clone(), verb: WriteVerb::Create }).collect();
        let mut state = State::default();
        for _ in 0..MOST_DRY_RUNS.min(possible.len() + 1) {
            let Some(write) = state.webhook.choose(&possible) else { break };
            let outcome = self.dry_run_as_anyone(installation, webhook, write).await;
            if matches!(outcome, DryRunResult::Admitted | DryRunResult::Answered) {
                return Check::passed(format!("{title} (a dry run in {})", write.namespace));
            }
            let sample =
                WebhookSample { namespace: Some(write.namespace.clone()), result: outcome, answers_on_loopback: false };
            state.apply(Observation::WebhookSampled(sample), Instant::now());
            if let Some(failures) = state.webhook.failures.as_ref().filter(|run| run.count >= FAILURES_TO_FAIL) {
                let unknown = RestartSafety { safe: false, blockers: vec!["check its permissions".into()] };
                let fix = fix(failures.fault, webhook, &installation.namespace, restart.unwrap_or(&unknown));
                return Check::failed(title, format!("WebhookFailing: {}", summary(failures.fault)), fix);
            }
        }
        let Some(last) = &state.webhook.last else { return Check::skipped(title, "it watches no namespace") };
        let check = Check::skipped(title, describe(last));
        if matches!(last.result, DryRunResult::WebhookFailed(_)) {
            Check { status: CheckStatus::Warning, ..check }.with_fix("run this again, since only one dry run failed")
        } else {
            check
        }
    }

    /// Creates as the caller if that is allowed, and else writes as the operator with any verb that it has.
    async fn dry_run_as_anyone(&self, installation: &Installation, webhook: &Webhook, write: &DryRun) -> DryRunResult {
        let send = async |api: &Api, verb| {
            admission::dry_run(api, webhook, &installation.namespace, &DryRun { verb, ..write.clone() }).await
        };
        let mut result = send(self.api, WriteVerb::Create).await;
        if result != DryRunResult::NotAllowed {
            return result;
        }
        let Ok(api) = self.api_as(&installation.user()).await else { return result };
        for verb in WriteVerb::ALL {
            if result == DryRunResult::NotAllowed {
                result = send(&api, verb).await;
            }
        }
        result
    }

    /// Fails if a webhook's Service drops the pod when the probe of another container fails.
    pub(super) async fn check_webhook(&self, installation: &Installation) -> Check {
        let title = "an unready pod would not take the webhook down";
        let namespace = &installation.namespace;
        let path = format!("/api/v1/namespaces/{namespace}/services");
        let services = match self.api.get_if_exists::<ServiceList>(path).await {
            Ok(list) => list.map(|list| list.items).unwrap_or_default(),
            Err(error) => return Check::skipped(title, error),
        };
        let Some(service) = services.iter().find_map(|service| webhook_needing_readiness(service, installation)) else {
            return Check::passed(title);
        };
        let Some(container) = installation.container_gating_readiness() else {
            return Check::passed("no readiness probe can take the webhook down");
        };
        let detail = format!(
            "when a probe of the container {container} fails, the Service {service} drops the pod and every {} write \
             is refused",
            installation.operator.display_name()
        );
        Check::failed(title, detail, publish_unready_command(namespace, service))
    }
}

/// The Service's name, if it leads to a webhook in the operator's pod, and only while that pod is ready.
fn webhook_needing_readiness<'a>(service: &'a Service, installation: &Installation) -> Option<&'a str> {
    let name = service.metadata.name.as_str();
    let spec = &service.spec;
    let has_webhook_port = spec.ports.iter().any(|port| port.target_port == Some(IntOrString::Int(WEBHOOK_PORT)));
    let is_webhook = name.contains("webhook") || has_webhook_port;
    let drops_unready_pods = !spec.publish_not_ready_addresses;
    (is_webhook && drops_unready_pods && installation.is_selected_by(&spec.selector)).then_some(name)
}
