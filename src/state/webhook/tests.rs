use super::{DryRunResult::*, WebhookFault::*, *};

/// Sends dry runs to a cluster with the namespaces `a`, `b` and `c`, one each period.
struct Samples {
    state: State,
    now: Instant,
}

impl Samples {
    fn after_a_success() -> Self {
        let mut samples = Self { state: State::default(), now: Instant::now() };
        samples.take(1, false, |_| Admitted);
        samples
    }

    fn take(&mut self, count: u32, answers_on_loopback: bool, answer: impl Fn(&str) -> DryRunResult) {
        let possible = ["a", "b", "c"].map(|name| DryRun { namespace: name.parse().unwrap(), verb: WriteVerb::Create });
        for _ in 0..count {
            self.now += DRY_RUN_PERIOD;
            let namespace = self.state.webhook.choose(&possible).unwrap().namespace.clone();
            let result = answer(namespace.as_str());
            let sample = WebhookSample { namespace: Some(namespace), result, answers_on_loopback };
            self.state.record_webhook_sample(sample, self.now);
        }
    }

    fn fault(&self) -> Option<WebhookFault> {
        self.state.webhook.confirmed_fault()
    }

    fn is_suspended(&self) -> bool {
        self.state.webhook.suspension.is_active()
    }
}

fn refused() -> DryRunResult {
    Refused(String::new())
}

#[test]
fn three_failures_confirm_a_fault_and_one_answer_ends_it() {
    for fault in [NoConnection, Timeout, CertificateExpired, CertificateUntrusted, BadResponse] {
        for answer in [Admitted, Answered, refused()] {
            let mut samples = Samples::after_a_success();
            samples.take(2, false, |_| WebhookFailed(fault));
            assert_eq!(samples.fault(), None);
            samples.take(1, false, |_| WebhookFailed(fault));
            assert_eq!(samples.fault(), Some(fault));
            samples.take(1, false, |_| answer.clone());
            assert_eq!(samples.fault(), None, "{fault:?}, then {answer:?}");
        }
    }
}

#[test]
fn what_happens_in_one_namespace_confirms_no_fault() {
    for fault in [Timeout, BadResponse] {
        let mut samples = Samples::after_a_success();
        for _ in 0..20 {
            samples.take(1, false, |namespace| if namespace == "b" { WebhookFailed(fault) } else { Admitted });
            assert_eq!(samples.fault(), None);
        }
    }
}

#[test]
fn a_namespace_that_hides_the_webhook_delays_no_finding() {
    let mut samples = Samples::after_a_success();
    samples.take(3, false, |namespace| if namespace == "b" { refused() } else { Admitted });
    samples.take(3, false, |namespace| if namespace == "b" { refused() } else { WebhookFailed(Timeout) });
    assert_eq!(samples.fault(), Some(Timeout));
}

#[test]
fn an_outage_does_not_end_a_fault() {
    let mut samples = Samples::after_a_success();
    samples.take(3, false, |_| WebhookFailed(NoConnection));
    samples.take(5, false, |_| Unanswered(String::new()));
    assert_eq!(samples.fault(), Some(NoConnection));
}

#[test]
fn a_trial_that_brings_connections_back_lasts() {
    for answer in [Admitted, WebhookFailed(CertificateExpired)] {
        let mut samples = Samples::after_a_success();
        samples.take(2, true, |_| WebhookFailed(NoConnection));
        assert!(!samples.is_suspended());
        samples.take(2, true, |_| WebhookFailed(NoConnection));
        assert!(samples.is_suspended());
        samples.take(1, false, |_| answer.clone());
        samples.take(100, false, |_| WebhookFailed(NoConnection));
        assert_eq!(samples.state.webhook.suspension, ReadinessSuspension::Permanent);
    }
}

#[test]
fn a_trial_that_does_not_help_ends_and_is_repeated_after_ten_minutes() {
    let mut samples = Samples::after_a_success();
    let mut suspended = Vec::new();
    for sample in 1..=72 {
        samples.take(1, true, |_| WebhookFailed(NoConnection));
        suspended.extend(samples.is_suspended().then_some(sample));
    }
    assert_eq!(suspended, [3, 4, 5, 6, 7, 71, 72]);
}

#[test]
fn a_webhook_that_comes_back_by_itself_starts_no_trial() {
    let mut samples = Samples::after_a_success();
    samples.take(9, false, |_| WebhookFailed(NoConnection));
    samples.take(1, true, |_| WebhookFailed(NoConnection));
    samples.take(1, false, |_| Admitted);
    assert_eq!(samples.state.webhook.suspension, ReadinessSuspension::default());
}

#[test]
fn a_certificate_is_overdue_well_after_its_usual_renewal() {
    // Its life and what is left of it, in hours.
    let table = [(2160, 720, false), (2160, 360, false), (2160, 240, true), (24, 8, false), (24, 3, true)];
    for (life, left, expected) in table.into_iter().chain([(87_600, 720, false), (2160, 0, true)]) {
        let read_at = SystemTime::now();
        let not_after = read_at + Duration::from_hours(left);
        let certificate = Certificate { not_before: not_after - Duration::from_hours(life), not_after, read_at };
        assert_eq!(certificate.is_overdue(), expected, "{left} of {life} hours");
    }
}

#[test]
fn new_connections_are_tested_soon_after_readiness_fails_and_then_rarely() {
    let mut samples = Samples::after_a_success();
    assert!(!samples.state.webhook.needs_new_connections());
    samples.state.history.had_errors = true;
    let mut bursts = Vec::new();
    for sample in 1..=30 {
        samples.take(1, false, |_| Admitted);
        bursts.extend(samples.state.webhook.needs_new_connections().then_some(sample));
    }
    assert_eq!(bursts, [1, 2, 3, 4, 16, 28]);
}
