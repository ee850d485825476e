//! What dry-run writes have shown of the operator's admission webhook, and where to send the next.

mod suspension;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    time::{Duration, Instant, SystemTime},
};

pub use self::suspension::ReadinessSuspension;
use super::{State, access::AccessDecision, watches::WatchId};
use crate::spec::{
    names::{Namespace, Target, WatchedNamespaces},
    webhook::{Webhook, WriteVerb},
};

/// The time between two dry runs. Three that each wait 10 s for a frozen webhook then end within 40 s.
pub const DRY_RUN_PERIOD: Duration = Duration::from_secs(10);
const FAILURES_TO_BE_FAILING: u32 = 3;
/// In a new pod the webhook may still be starting, which takes about 25 s.
const FAILURES_TO_BE_FAILING_AT_START: u32 = 4;

/// By then the kubelet has taken a failing probe in, and the Service has dropped the pod.
const SAMPLES_UNTIL_POD_IS_UNREADY: u32 = 4;
/// The API server closes a connection that has been idle for 90 s.
const SAMPLES_UNTIL_CONNECTIONS_CLOSE: u32 = 12;

/// A certificate is overdue for renewal in the last sixth of its life, where cert-manager renews at a third.
const OVERDUE_FRACTION: u32 = 6;
/// A long-lived certificate is often renewed only weeks before its end.
const OVERDUE_AT_MOST: Duration = Duration::from_hours(14 * 24);

/// One write to send as a dry run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DryRun {
    pub namespace: Namespace,
    pub verb: WriteVerb,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DryRunResult {
    Admitted,
    /// The operator's webhook refused this one object, and so it works.
    Answered,
    WebhookFailed(WebhookFault),
    /// Something else stopped the write, for this reason.
    Refused(String),
    /// The API server gave no verdict, for this reason.
    Unanswered(String),
    /// The account may not write.
    NotAllowed,
    /// The account may only change an object, and the namespace has none.
    NoObject,
}

impl DryRunResult {
    /// Whether a Service with no ready pod can be the cause. Some networks refuse its connections, and some drop them.
    pub fn may_be_lack_of_endpoints(&self) -> bool {
        matches!(self, Self::WebhookFailed(WebhookFault::NoConnection | WebhookFault::Timeout))
    }
}

/// Why the API server cannot use the webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookFault {
    NoConnection,
    Timeout,
    CertificateExpired,
    CertificateUntrusted,
    BadResponse,
}

impl WebhookFault {
    /// Whether something in one namespace can be the cause, such as a policy that changes the object on its way.
    pub fn may_be_local(self) -> bool {
        matches!(self, Self::Timeout | Self::BadResponse)
    }
}

/// The dates of the certificate that the webhook serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub not_before: SystemTime,
    pub not_after: SystemTime,
    pub read_at: SystemTime,
}

impl Certificate {
    pub fn is_overdue(&self) -> bool {
        let lifetime = self.not_after.duration_since(self.not_before).unwrap_or_default();
        self.read_at + (lifetime / OVERDUE_FRACTION).min(OVERDUE_AT_MOST) > self.not_after
    }

    pub fn has_expired(&self) -> bool {
        self.read_at > self.not_after
    }
}

/// An unbroken run of dry runs whose answers blame the webhook.
#[derive(Clone, Debug)]
pub struct WebhookFailures {
    /// The latest fault.
    pub fault: WebhookFault,
    /// Where it was seen.
    namespace: Namespace,
    pub count: u32,
}

/// One dry run and its result.
pub struct WebhookSample {
    /// `None` if there was nowhere to send one.
    pub namespace: Option<Namespace>,
    pub result: DryRunResult,
    /// Whether the webhook answered on loopback. It is asked only where the pod's unreadiness may be the fault.
    pub answers_on_loopback: bool,
}

#[derive(Default)]
pub struct WebhookState {
    pub last: Option<WebhookSample>,
    pub failures: Option<WebhookFailures>,
    pub certificate: Option<Certificate>,
    pub suspension: ReadinessSuspension,
    has_worked: bool,
    /// How many samples in a row were taken while a finding failed `/readyz`.
    unready_samples: u32,
    /// Namespaces whose last dry run said nothing about the webhook. They are used only when no other is left.
    avoided: BTreeSet<Namespace>,
    /// Namespaces in which an object of the webhook's kind has been seen.
    populated: BTreeSet<Namespace>,
}

impl WebhookState {
    /// The fault, once enough samples in a row have shown one.
    pub fn confirmed_fault(&self) -> Option<WebhookFault> {
        let needed = if self.has_worked { FAILURES_TO_BE_FAILING } else { FAILURES_TO_BE_FAILING_AT_START };
        self.failures.as_ref().filter(|failures| failures.count >= needed).map(|failures| failures.fault)
    }

    /// Whether a dry run that succeeds must be repeated many times at once, so that the API server has to connect anew.
    ///
    /// It looks at a Service's endpoints only when it connects, and our own dry runs keep one connection open. An
    /// unready pod would thus refuse only the writes that come together, and we would never see it.
    pub fn needs_new_connections(&self) -> bool {
        match self.suspension {
            ReadinessSuspension::Off { samples: 0 } => {
                (1..=SAMPLES_UNTIL_POD_IS_UNREADY).contains(&self.unready_samples)
                    || self.unready_samples % SAMPLES_UNTIL_CONNECTIONS_CLOSE == SAMPLES_UNTIL_POD_IS_UNREADY
            }
            ReadinessSuspension::Permanent => false,
            _ => true,
        }
    }

    /// Updates the run of failures. Returns whether the API server is known to have reached the webhook.
    fn record(&mut self, sample: &WebhookSample) -> bool {
        let Some(namespace) = &sample.namespace else {
            self.failures = None;
            return false;
        };
        self.avoided.remove(namespace);
        match sample.result {
            DryRunResult::Admitted | DryRunResult::Answered => {
                self.failures = None;
                self.has_worked = true;
                true
            }
            DryRunResult::WebhookFailed(fault) => {
                let count = self.failures.as_ref().map_or(1, |failures| failures.count.saturating_add(1));
                self.failures = Some(WebhookFailures { fault, namespace: namespace.clone(), count });
                !sample.result.may_be_lack_of_endpoints()
            }
            DryRunResult::Refused(_) => {
                self.avoided.insert(namespace.clone());
                // Where the webhook used to stop the write, a later step of admission does so now.
                self.failures.take_if(|failures| failures.namespace == *namespace).is_some()
            }
            DryRunResult::Unanswered(_) | DryRunResult::NotAllowed => {
                self.avoided.insert(namespace.clone());
                false
            }
            DryRunResult::NoObject => {
                self.populated.remove(namespace);
                false
            }
        }
    }

    /// Picks among the possible writes, which are sorted by namespace.
    ///
    /// It goes round the namespaces, so that neither a failure nor a success rests on one tenant. It stays in one to
    /// confirm a fault that no tenant can cause, and to see a confirmed fault end.
    pub fn choose<'a>(&self, possible: &'a [DryRun]) -> Option<&'a DryRun> {
        if let Some(failures) = &self.failures
            && (!failures.fault.may_be_local() || self.confirmed_fault().is_some())
            && !self.avoided.contains(&failures.namespace)
            && let Some(same) = possible.iter().find(|write| write.namespace == failures.namespace)
        {
            return Some(same);
        }
        let last = self.last.as_ref().and_then(|sample| sample.namespace.as_ref());
        let (visited, next) = possible.split_at(possible.partition_point(|write| Some(&write.namespace) <= last));
        let mut in_turn = next.iter().chain(visited);
        in_turn.clone().find(|write| !self.avoided.contains(&write.namespace)).or(in_turn.next())
    }
}

impl State {
    pub(super) fn record_webhook_sample(&mut self, sample: WebhookSample, now: Instant) {
        let was_reached = self.webhook.record(&sample);
        self.webhook.unready_samples = if self.history.had_errors { self.webhook.unready_samples + 1 } else { 0 };
        // The webhook starts together with the operator, and gets as much time.
        if !self.webhook.has_worked && self.operator_is_starting() {
            self.webhook.failures = None;
        }
        let operator_is_up = self.operator_is_up();
        self.webhook.suspension.record(&sample, was_reached, operator_is_up, now);
        self.webhook.last = Some(sample);
    }

    /// Notes that a watch has shown an object in this namespace, which a dry run may be able to edit.
    pub(super) fn record_webhook_object(&mut self, watch: &WatchId, namespace: &Namespace) {
        let plural = watch.resource.split('.').next();
        if self.policy.webhook.as_ref().is_some_and(|webhook| Some(webhook.plural.as_str()) == plural) {
            self.webhook.populated.insert(namespace.clone());
        }
    }

    /// The dry runs that the reviews allow, one for each namespace, sorted by namespace.
    pub fn possible_dry_runs(&self, webhook: &Webhook) -> Vec<DryRun> {
        let Some(plan) = &self.access.plan else { return Vec::new() };
        let watches_all = plan.scope == WatchedNamespaces::All;
        let mut namespaces: BTreeSet<_> = plan.tenants.iter().collect();
        if watches_all {
            namespaces.insert(&plan.operator_namespace);
            namespaces.extend(&self.webhook.populated);
        }
        let permissions = WriteVerb::ALL.map(|verb| (verb, webhook.permission(verb)));
        let best_write = |namespace: &Namespace| {
            let target = if watches_all { Target::Cluster } else { Target::In(namespace.clone()) };
            let access = self.access.targets.get(&target)?;
            if !access.phase.allows_new_objects() {
                return None;
            }
            let (verb, _) = permissions.iter().find(|(_, check)| access.decision(check) == AccessDecision::Allowed)?;
            let has_object = *verb == WriteVerb::Create || self.webhook.populated.contains(namespace);
            has_object.then(|| DryRun { namespace: namespace.clone(), verb: *verb })
        };
        namespaces.into_iter().filter_map(best_write).collect()
    }
}
