//! Faults of the operator's webhook.

use std::time::Instant;

use serde_json::{Value, json};
use test_support::node::eventually;
use test_support::{Report, require};

use crate::certificate::Certificate;
use crate::install::{Install, OPERATOR, SYSTEM, TENANT, WEBHOOK};
use crate::supplied::Supplied;
use crate::table::{Table, seconds};

const FAULTS: Table = Table(&["the webhook", "`/readyz` fails after", "passes again after"]);
const RESTARTS: Table = Table(&["restart", "writes work again after", "samples", "with `WebhookFailing`"]);

pub fn frozen(supplied: &Supplied) {
    let install = Install::ready(supplied);
    install.node.signal_container(&install.container(WEBHOOK), "STOP");
    is_caught(&install, "frozen", "failed calling webhook", || {
        install.node.signal_container(&install.container(WEBHOOK), "CONT");
    });
}

/// A webhook that starts with a keystore that it cannot read never listens, though its container keeps running.
pub fn dead(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let restart_with = |keystore: &[u8]| {
        install.set_keystore(keystore);
        let size = format!("exec deploy/{OPERATOR} -c {WEBHOOK} -- stat -Lc %s /certs/keystore.p12");
        eventually("the Secret to be mounted", || {
            require(install.kubectl(SYSTEM, &size), |size| size.stdout.trim() == keystore.len().to_string())
        });
        install.node.signal_container(&install.container(WEBHOOK), "KILL");
    };
    restart_with(b"not a keystore");
    is_caught(&install, "does not listen", "connection refused", || restart_with(&install.certificate.keystore));
}

pub fn wrong_ca(supplied: &Supplied) {
    let install = Install::ready(supplied);
    install.set_ca_bundle(&Certificate::valid());
    is_caught(&install, "has another CA than `caBundle`", "unknown authority", || {
        install.set_ca_bundle(&install.certificate);
    });
}

pub fn expired_certificate(supplied: &Supplied) {
    let install = Install::ready(supplied);
    let issue = |certificate: &Certificate| {
        install.set_keystore(&certificate.keystore);
        install.until_webhook_presents(certificate);
        install.set_ca_bundle(certificate);
    };
    issue(&Certificate::expired());
    is_caught(&install, "has an expired certificate", "expired", || issue(&Certificate::valid()));
}

fn has_webhook_error(status: &Report) -> bool {
    status.errors().contains(&"WebhookFailing")
}

/// Call it as the fault begins. `refusal` is in the API server's answer to a tenant.
fn is_caught(install: &Install, fault: &str, refusal: &str, repair: impl FnOnce()) {
    let broken = Instant::now();
    let status = install.until_status("WebhookFailing", has_webhook_error);
    let noticed = broken.elapsed();
    println!("{:#}", status.finding("WebhookFailing"));
    assert!(!install.passes("/readyz") && install.passes("/livez"));
    let write = install.try_write(TENANT).exits(1);
    assert!(write.stderr.contains(refusal), "{write}");
    install.doctor_fails(&["WebhookFailing"]);

    repair();
    install.until_writes_work(TENANT);
    let repaired = Instant::now();
    eventually("/readyz to pass", || install.ask_sidecar("/readyz"));
    FAULTS.add(&[fault, &seconds(noticed), &seconds(repaired.elapsed())]);
    install.until_ready();
    install.probe("doctor").exits(0);
}

pub fn ordinary_restarts_raise_nothing(supplied: &Supplied) {
    let install = Install::ready(supplied);
    // The suite's JVMs start in seconds. With little CPU, the webhook takes long enough for dry runs to fail.
    let slow_webhook = json!({"operatorPod": {"webhook": {"resources": {"limits": {"cpu": "150m"}}}}});
    let upgrade = || install.helm(&slow_webhook);
    let restarts: [(&str, &dyn Fn()); 2] = [("`helm upgrade`", &upgrade), ("the pod deleted", &|| install.restart())];
    for (title, restart) in restarts {
        let old = install.pod()["metadata"]["uid"].clone();
        let (began, mut took) = (Instant::now(), String::new());
        let samples = install.samples_during(|| {
            restart();
            let is_new = |uid: &Value| uid.is_string() && *uid != old;
            eventually("a new pod", || require(install.pod()["metadata"]["uid"].clone(), is_new));
            install.until_writes_work(TENANT);
            took = seconds(began.elapsed());
            install.until_ready();
        });
        for sample in install.samples(20) {
            assert!(sample.list("findings").is_empty(), "{:#}", sample["findings"]);
        }
        let failing = samples.iter().filter(|sample| has_webhook_error(sample)).count();
        RESTARTS.add(&[title, &took, &samples.len().to_string(), &failing.to_string()]);
    }
}
