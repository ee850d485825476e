//! The tasks that test the operator's admission webhook: `webhook` by dry-run writes, `certificate` by a handshake.

use std::{rc::Rc, time::Duration};

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::{Sidecar, polls::ticker, task};
use crate::{
    k8s::admission,
    spec::{names::Namespace, webhook::Webhook},
    state::{
        observation::Observation,
        webhook::{DRY_RUN_PERIOD, DryRun, DryRunResult, WebhookSample, WebhookState},
    },
    tls_client,
};

const LOOPBACK_DEADLINE: Duration = Duration::from_secs(3);
/// More writes at once than the API server usually has open connections to the webhook.
const BURST: usize = 16;
const CERTIFICATE_PERIOD: Duration = Duration::from_mins(1);

pub(super) fn start(sidecar: &Rc<Sidecar>) {
    let Some(webhook) = sidecar.store.read().policy.webhook.clone() else { return };
    task::spawn("certificate", read_certificates(sidecar.clone(), webhook.clone()));
    task::spawn("webhook", take_samples(sidecar.clone(), webhook));
}

async fn take_samples(sidecar: Rc<Sidecar>, webhook: Webhook) {
    sidecar.store.wait_until(|state| state.history.has_result()).await;
    let mut ticks = ticker(DRY_RUN_PERIOD);
    loop {
        ticks.tick().await;
        let sample = Box::pin(take_sample(&sidecar, &webhook)).await;
        sidecar.store.observe(Observation::WebhookSampled(sample));
    }
}

async fn take_sample(sidecar: &Sidecar, webhook: &Webhook) -> WebhookSample {
    let (write, operator_namespace) = {
        let state = sidecar.store.read();
        let write = state.webhook.choose(&state.possible_dry_runs(webhook)).cloned();
        (write, state.access.plan.as_ref().map(|plan| plan.operator_namespace.clone()))
    };
    let (Some(write), Some(operator_namespace)) = (write, operator_namespace) else {
        return WebhookSample { namespace: None, result: DryRunResult::NotAllowed, answers_on_loopback: false };
    };
    let result = if sidecar.store.read().outage.is_some() {
        DryRunResult::Unanswered("requests to the API server fail".into())
    } else {
        send(sidecar, webhook, &operator_namespace, &write).await
    };
    // The webhook logs a request that is no review as an error, so it is asked only when the answer matters.
    let may_be_our_fault = result.may_be_lack_of_endpoints() && sidecar.store.read().history.had_errors;
    let answers_on_loopback = may_be_our_fault
        && matches!(timeout(LOOPBACK_DEADLINE, tls_client::expect_response(webhook.address)).await, Ok(Ok(())));
    WebhookSample { namespace: Some(write.namespace), result, answers_on_loopback }
}

/// Sends the dry run, and where an open connection may hide a fault, a burst of them. One that cannot connect counts.
async fn send(sidecar: &Sidecar, webhook: &Webhook, operator_namespace: &Namespace, write: &DryRun) -> DryRunResult {
    let dry_run = || admission::dry_run(&sidecar.api, webhook, operator_namespace, write);
    let first = dry_run().await;
    let got_through = matches!(first, DryRunResult::Admitted | DryRunResult::Answered | DryRunResult::Refused(_));
    // An unready pod can only take down a webhook that it serves.
    let wants_burst = |known: &WebhookState| known.certificate.is_some() && known.needs_new_connections();
    if !got_through || !wants_burst(&sidecar.store.read().webhook) {
        return first;
    }
    let burst = join_all((0..BURST).map(|_| dry_run())).await;
    burst.into_iter().find(DryRunResult::may_be_lack_of_endpoints).unwrap_or(first)
}

async fn read_certificates(sidecar: Rc<Sidecar>, webhook: Webhook) {
    loop {
        match timeout(LOOPBACK_DEADLINE, Box::pin(tls_client::certificate(webhook.address))).await {
            Ok(Ok(certificate)) => {
                sidecar.store.observe(Observation::CertificateRead(certificate));
            }
            // An install may have no webhook. One that is down shows in the dry runs.
            Ok(Err(error)) => debug!("no certificate at {}: {error}", webhook.address),
            Err(_) => debug!("no handshake at {} in time", webhook.address),
        }
        let is_in_order = sidecar.store.read().webhook.certificate.is_some_and(|known| !known.is_overdue());
        sleep(if is_in_order { CERTIFICATE_PERIOD } else { DRY_RUN_PERIOD }).await;
    }
}
