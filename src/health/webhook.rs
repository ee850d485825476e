//! The findings about the operator's admission webhook.

use super::{
    finding::{Finding, Reason, Severity},
    restart::RestartSafety,
};
use crate::{
    spec::{names::Namespace, webhook::Webhook},
    state::{
        State,
        webhook::{Certificate, DryRunResult, ReadinessSuspension, WebhookFault, WebhookSample},
    },
};

const NOWHERE_TO_WRITE: &str = "the account may not create an object for a dry run, and has none that it may edit";

pub(super) fn findings(state: &State, restart: &RestartSafety) -> Vec<Finding> {
    let (Some(webhook), Some(plan)) = (&state.policy.webhook, &state.access.plan) else { return Vec::new() };
    let namespace = &plan.operator_namespace;
    let fault = state.webhook.confirmed_fault();
    let mut findings = Vec::new();
    if let Some(fault) = fault {
        let answers_on_loopback = state.webhook.last.as_ref().is_some_and(|sample| sample.answers_on_loopback);
        let fix =
            if answers_on_loopback { fix_route(webhook, namespace) } else { fix(fault, webhook, namespace, restart) };
        findings.push(Finding::new(Reason::WebhookFailing, Severity::Error, summary(fault), fix));
    }
    if fault != Some(WebhookFault::CertificateExpired) {
        let overdue = state.webhook.certificate.filter(Certificate::is_overdue);
        findings.extend(overdue.map(|certificate| overdue_certificate(&certificate, namespace)));
    }
    findings.extend(suspended_readiness(state.webhook.suspension, webhook, namespace));
    findings
}

/// What the fault means for tenants.
pub fn summary(fault: WebhookFault) -> String {
    let cause = match fault {
        WebhookFault::NoConnection => "the API server cannot connect to the operator's webhook",
        WebhookFault::Timeout => "the operator's webhook does not answer the API server in time",
        WebhookFault::CertificateExpired => "the certificate of the operator's webhook has expired or is not valid yet",
        WebhookFault::CertificateUntrusted => "the API server does not trust the certificate of the operator's webhook",
        WebhookFault::BadResponse => "the operator's webhook answers the API server with an error",
    };
    format!("{cause}, so creates and edits are refused, and deletions hang")
}

/// How to end the fault.
pub fn fix(fault: WebhookFault, webhook: &Webhook, namespace: &Namespace, restart: &RestartSafety) -> String {
    let if_stuck = format!("If it is stuck, {}", restart.advice());
    match fault {
        WebhookFault::NoConnection => format!(
            "read the log of the webhook's container, which can be Running with nothing listening, and see whether \
             the Service {} has the pod as an endpoint. {if_stuck}",
            webhook.service
        ),
        WebhookFault::Timeout => format!(
            "read the log of the webhook's container, and look for a NetworkPolicy or firewall before port {}. {if_stuck}",
            webhook.address.port()
        ),
        WebhookFault::BadResponse => format!("read the log of the webhook's container. {if_stuck}"),
        WebhookFault::CertificateExpired => renew(namespace),
        WebhookFault::CertificateUntrusted => {
            "set the caBundle of its Mutating- and ValidatingWebhookConfiguration to the CA of its certificate. \
             With cert-manager, that is the job of the cainjector: see whether it runs"
                .into()
        }
    }
}

/// How to end a fault that lies between the API server and a webhook that works.
fn fix_route(webhook: &Webhook, namespace: &Namespace) -> String {
    format!(
        "it answers inside the pod. Keep an unready pod in its Service: {}. \
         If that is set already, look for a NetworkPolicy or firewall before port {}",
        webhook.patch_command(namespace),
        webhook.address.port()
    )
}

fn renew(namespace: &Namespace) -> String {
    format!(
        "renew it. With cert-manager, `kubectl -n {namespace} describe certificates` says why that has not happened. \
         If its Secret is new already, the webhook has not loaded it: read the webhook's log"
    )
}

fn overdue_certificate(certificate: &Certificate, namespace: &Namespace) -> Finding {
    let end = humantime::format_rfc3339_seconds(certificate.not_after);
    let summary = if certificate.has_expired() {
        format!("the webhook's certificate expired at {end}, so writes fail once the API server connects again")
    } else {
        format!("the webhook's certificate is overdue for renewal, and writes will fail from {end}")
    };
    Finding::new(Reason::WebhookCertificateExpiring, Severity::Warning, summary, renew(namespace))
}

fn suspended_readiness(suspension: ReadinessSuspension, webhook: &Webhook, namespace: &Namespace) -> Option<Finding> {
    let patch = webhook.patch_command(namespace);
    let (summary, fix) = match suspension {
        ReadinessSuspension::Off { .. } | ReadinessSuspension::TrialFailed { .. } => return None,
        ReadinessSuspension::Trial { .. } => {
            ("/readyz and /startupz pass for now, to see whether the unready pod is what cuts off the webhook", patch)
        }
        ReadinessSuspension::Permanent => (
            "/readyz and /startupz now always pass, because an unready pod cut off the webhook for every tenant",
            format!("{patch}. The probes follow the findings again from the pod's next start"),
        ),
    };
    Some(Finding::new(Reason::ReadinessSuspended, Severity::Warning, summary.into(), fix))
}

/// What one dry run has shown, in words.
pub fn describe(sample: &WebhookSample) -> String {
    let Some(namespace) = &sample.namespace else { return NOWHERE_TO_WRITE.into() };
    match &sample.result {
        DryRunResult::Admitted => format!("a dry-run write in {namespace} is admitted"),
        DryRunResult::Answered => format!("it answers a dry-run write in {namespace}"),
        DryRunResult::WebhookFailed(fault) => summary(*fault),
        DryRunResult::Refused(why) | DryRunResult::Unanswered(why) => {
            format!("a dry-run write in {namespace} shows nothing: {why}")
        }
        DryRunResult::NotAllowed | DryRunResult::NoObject => NOWHERE_TO_WRITE.into(),
    }
}
