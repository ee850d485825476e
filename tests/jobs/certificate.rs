//! What cert-manager would do for the chart: a self-signed certificate, its keystore and the `caBundle`.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use test_support::helm::run;
use test_support::node::eventually;
use test_support::{Process, crd, require, scratch};

use crate::install::{Install, SYSTEM, WEBHOOK_SERVICE};

/// The chart's default.
const KEYSTORE_PASSWORD: &str = "password1234";
const DAY: Duration = Duration::from_hours(24);

/// The chart has objects of these kinds. Nothing acts on them here.
pub fn cert_manager_crds() -> [Value; 2] {
    ["Certificate", "Issuer"].map(|kind| crd("cert-manager.io", "v1", kind, &[]))
}

pub struct Certificate {
    pub pem: String,
    pub keystore: Vec<u8>,
}

impl Certificate {
    pub fn valid() -> Self {
        Self::expiring(SystemTime::now() + 89 * DAY)
    }

    pub fn expired() -> Self {
        Self::expiring(SystemTime::now() - DAY)
    }

    fn expiring(end: SystemTime) -> Self {
        let mut parameters = rcgen::CertificateParams::new([format!("{WEBHOOK_SERVICE}.{SYSTEM}.svc")]).unwrap();
        // cert-manager's default lifetime.
        (parameters.not_before, parameters.not_after) = ((end - 90 * DAY).into(), end.into());
        let key = rcgen::KeyPair::generate().unwrap();
        let pem = parameters.self_signed(&key).unwrap().pem();

        let both = scratch::file("both.pem", key.serialize_pem() + &pem);
        let keystore = both.with_file_name("keystore.p12");
        let mut openssl = Process::command("openssl");
        openssl.args(["pkcs12", "-export", "-passout", &format!("pass:{KEYSTORE_PASSWORD}")]);
        run(openssl.arg("-in").arg(&both).arg("-out").arg(&keystore)).exits(0);
        Self { pem, keystore: std::fs::read(keystore).unwrap() }
    }
}

impl Install {
    /// Writes the Secret that the webhook mounts.
    pub fn set_keystore(&self, keystore: &[u8]) {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "webhook-server-cert"},
            "data": {"keystore.p12": BASE64_STANDARD.encode(keystore)},
        });
        self.node.apply(SYSTEM, &[secret]);
    }

    /// Makes the API server trust this certificate, and no other, for both webhooks.
    pub fn set_ca_bundle(&self, certificate: &Certificate) {
        let bundle = BASE64_STANDARD.encode(&certificate.pem);
        let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]);
        for kind in ["mutating", "validating"] {
            let configuration = format!("{kind}webhookconfiguration flink-operator-{SYSTEM}-webhook-configuration");
            self.node.kubectl(&format!("patch {configuration} --type json -p {patch}")).exits(0);
        }
    }

    /// Waits until the webhook has loaded this certificate from its Secret.
    pub fn until_webhook_presents(&self, certificate: &Certificate) {
        let address = format!("{}:9443", self.pod()["status"]["podIP"].as_str().unwrap());
        eventually("the webhook's new certificate", || {
            let handshake = run(self.node.command("openssl").args(["s_client", "-connect", &address]));
            require(handshake, |handshake| handshake.stdout.contains(&certificate.pem))
        });
    }
}
