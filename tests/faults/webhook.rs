//! Faults of the operator's admission webhook, as a real API server reports them.

use std::net::SocketAddr;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::json;
use test_support::mock_webhook::{Behaviour, DAY, FLINK_WEBHOOK, MockWebhook};
use test_support::{Cluster, Port, Probe, Report, eventually, flink, require};

use crate::fixture::{Fixture, Setup};

/// The API server calls it before the operator's.
const OTHER: &str = "check.example.com";
const FAILING: &str = "WebhookFailing";

/// Installs the webhook for every tenant, at an address that may not be its own, and starts the sidecar.
fn serve(mut setup: Setup, webhook: &MockWebhook, address: SocketAddr) -> Fixture {
    Cluster::shared().apply(&[webhook.configuration(FLINK_WEBHOOK, address, &setup.tenants)]);
    setup.flags = format!("--webhook-address {}", webhook.address());
    setup.serve()
}

fn start(setup: Setup) -> (Fixture, MockWebhook) {
    let webhook = MockWebhook::start(Behaviour::Admits);
    let mut fixture = serve(setup, &webhook, webhook.address());
    fixture.until("a dry run", |status, _| status["webhook"]["state"] == "passing" && webhook.reviews() > 0);
    (fixture, webhook)
}

/// Breaks the webhook and repairs it. Every sample between checks that `/livez` passes and that no text leaks.
fn fails_and_recovers(setup: Setup, summary: &str, break_it: impl Fn(&MockWebhook)) -> Fixture {
    let (mut fixture, webhook) = start(setup);
    fixture.allow(FAILING);
    fixture.expected_warnings.push("WebhookCertificateExpiring");
    break_it(&webhook);
    let broken = Instant::now();
    let status = fixture.until("the finding", |status, _| status.errors() == [FAILING]);
    let found_after = broken.elapsed();
    assert!(status.finding(FAILING)["summary"].as_str().unwrap().contains(summary), "{status}");
    assert!(fixture.sidecar.assert_status("/readyz/operator", 500).body.contains(FAILING));

    webhook.set(Behaviour::Admits);
    webhook.serve_certificate_until(SystemTime::now() + DAY * 60);
    let repaired = Instant::now();
    fixture.until_recovered();
    println!("{summary}: found after {found_after:.0?}, recovered after {:.0?}", repaired.elapsed());
    fixture
}

pub fn a_dead_webhook_fails_readiness_and_nothing_is_stored() {
    let fixture = fails_and_recovers(Setup::new(2), "cannot connect", |webhook| webhook.set(Behaviour::Dead));
    assert_eq!(fixture.sidecar.statusz()["workloads"]["items"], json!([]));
}

pub fn a_frozen_webhook_fails_readiness() {
    fails_and_recovers(Setup::new(2), "in time", |webhook| webhook.set(Behaviour::Frozen));
}

pub fn a_crashing_webhook_fails_readiness() {
    fails_and_recovers(Setup::new(2), "with an error", |webhook| webhook.set(Behaviour::Crashes));
}

pub fn a_wrong_ca_fails_readiness() {
    fails_and_recovers(Setup::new(2), "does not trust", MockWebhook::serve_certificate_of_another_authority);
}

pub fn an_expired_certificate_fails_readiness() {
    let expire = |webhook: &MockWebhook| webhook.serve_certificate_until(SystemTime::now() - DAY);
    fails_and_recovers(Setup::new(2), "has expired", expire);
}

pub fn an_overdue_certificate_is_a_warning_and_a_metric() {
    let webhook = MockWebhook::start(Behaviour::Admits);
    let end = SystemTime::now() + DAY * 3;
    webhook.serve_certificate_until(end);
    let setup = Setup::new(1);
    let sidecar = setup.probe(&format!("serve --webhook-address {}", webhook.address())).sidecar();
    sidecar.until("the warning", |status| status.warnings() == ["WebhookCertificateExpiring"]);
    let seconds = end.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let metrics = sidecar.get("/metrics").body;
    assert!(metrics.contains(&format!("webhook_certificate_expiry_timestamp_seconds {seconds}\n")), "{metrics}");

    webhook.serve_certificate_until(SystemTime::now() + DAY * 30);
    sidecar.until("the renewal", |status| status.list("findings").is_empty());
}

pub fn a_refusal_and_another_webhooks_trouble_raise_nothing_and_hide_nothing() {
    let setup = Setup::new(2);
    let other = MockWebhook::start(Behaviour::Crashes);
    Cluster::shared().apply(&[other.configuration(OTHER, other.address(), &setup.tenants[..1])]);
    let (mut fixture, webhook) = start(setup);
    webhook.set(Behaviour::Denies);
    let before = webhook.reviews();
    fixture.until("four refusals", |_, _| webhook.reviews() >= before + 4 && other.reviews() > 0);
    fixture.assert_quiet();

    fixture.allow(FAILING);
    webhook.set(Behaviour::Dead);
    fixture.until("the finding", |status, _| status.errors() == [FAILING]);
}

pub fn an_account_that_may_not_create_needs_an_existing_object() {
    let setup = Setup::new(1);
    let mut rules =
        vec!["get,list,watch,update,patch,delete:*.flink.apache.org", "create:flinkstatesnapshots.flink.apache.org"];
    rules.extend(&flink::OPERATOR_RULES[1..]);
    setup.account.grant(&setup.tenants[0], &rules);
    let webhook = MockWebhook::start(Behaviour::Admits);
    Cluster::shared().apply(&[webhook.configuration(FLINK_WEBHOOK, webhook.address(), &setup.tenants)]);
    let sidecar = setup.probe("serve --operator-version 1.13 --stall-after 1h").sidecar();
    let has_detail = |status: &Report, words| status["webhook"]["detail"].as_str().unwrap().contains(words);
    let status = sidecar.until("a first try", |status| has_detail(status, "may not create"));
    assert_eq!((&status["webhook"]["state"], webhook.reviews()), (&json!("not checked"), 0));

    Cluster::shared().apply(&[setup.job()]);
    sidecar.until("a dry run", |status| status["webhook"]["state"] == "passing");
    // The tenant's object may be what trips the webhook.
    webhook.set(Behaviour::Crashes);
    sidecar.until("a crash", |status| has_detail(status, "the tenant's object"));
    webhook.set(Behaviour::Dead);
    sidecar.until_unready(FAILING);
    assert!(!setup.account.requests().iter().any(|request| request.uri.contains("flinkdeployments?dryRun")));
}

pub fn the_probes_fail_again_if_passing_does_not_bring_the_webhook_back() {
    let (webhook, unreachable) = (MockWebhook::start(Behaviour::Admits), Port::reserve());
    let mut fixture = serve(Setup::new(2), &webhook, unreachable.address);
    fixture.allow(FAILING);
    fixture.expected_warnings.push("ReadinessSuspended");
    fixture.until("the finding", |status, _| status["ready"] == false);
    let status = fixture.until("the trial", |status, _| status["ready"] == true);
    assert_eq!((status.errors(), status.warnings()), (vec![FAILING], vec!["ReadinessSuspended"]));
    let said = Probe::new(&format!("status --address {}", fixture.sidecar.address())).run().exits(1);
    assert!(said.stdout.contains("publishNotReadyAddresses"), "{said}");
    let status = fixture.until("its end", |status, _| status["ready"] == false);
    assert_eq!((status.errors(), status.warnings()), (vec![FAILING], vec![]));
}

pub fn the_check_can_be_turned_off() {
    let setup = Setup::new(1);
    let sidecar = setup.probe("serve").env("PROBE_CHECK_WEBHOOK", "false").sidecar();
    assert!(sidecar.until_ready()["webhook"].is_null());
    let reviews = setup.account.requests().len() + 10;
    eventually("more reviews", || require(setup.account.requests().len(), |count| *count >= reviews));
    assert!(!setup.account.requests().iter().any(|request| request.uri.contains("flinkdeployments?dryRun")));
}
