//! The check that a failing probe does not take down an admission webhook in the operator's pod.

use k8s_openapi::{List, api::core::v1::Service, apimachinery::pkg::util::intstr::IntOrString};

use super::{Doctor, checklist::Check, installation::Installation};

/// The port on which admission webhooks usually listen.
const WEBHOOK_PORT: i32 = 9443;

impl Doctor<'_> {
    /// Fails if a webhook's Service drops the pod when the probe of another container fails.
    pub(super) async fn check_webhook(&self, installation: &Installation) -> Check {
        let title = "an unready pod would not take the webhook down";
        let namespace = &installation.namespace;
        let path = format!("/api/v1/namespaces/{namespace}/services");
        let services = match self.api.get_if_exists::<List<Service>>(path).await {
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
        let change = r#"'{"spec":{"publishNotReadyAddresses":true}}'"#;
        Check::failed(title, detail, format!("kubectl -n {namespace} patch service {service} -p {change}"))
    }
}

/// The Service's name, if it leads to a webhook in the operator's pod, and only while that pod is ready.
fn webhook_needing_readiness<'a>(service: &'a Service, installation: &Installation) -> Option<&'a str> {
    let name = service.metadata.name.as_deref()?;
    let spec = service.spec.as_ref()?;
    let has_webhook_port =
        spec.ports.iter().flatten().any(|port| port.target_port == Some(IntOrString::Int(WEBHOOK_PORT)));
    let is_webhook = name.contains("webhook") || has_webhook_port;
    let drops_unready_pods = spec.publish_not_ready_addresses != Some(true);
    (is_webhook && drops_unready_pods && installation.is_selected_by(spec)).then_some(name)
}
