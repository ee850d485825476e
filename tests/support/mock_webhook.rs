//! An admission webhook on loopback, which a test can stop, freeze or give another certificate.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{CertificateParams, CertifiedIssuer, KeyPair};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};

use crate::certificates::{authority, server_config};
use crate::http::json_response;
use crate::job::SECRET;
use crate::{Port, block_on};

/// The name of the Flink operator's own webhook.
pub const FLINK_WEBHOOK: &str = "mutationwebhook.flink.apache.org";
pub const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Admits,
    Denies,
    Crashes,
    /// Every connection is closed at once.
    Dead,
    /// Connections are taken and never answered.
    Frozen,
}

struct State {
    behaviour: Behaviour,
    tls: ServerConfig,
    reviews: usize,
    dry_runs: usize,
}

pub struct MockWebhook {
    port: Port,
    authority: CertifiedIssuer<'static, KeyPair>,
    state: Arc<Mutex<State>>,
}

impl MockWebhook {
    pub fn start(behaviour: Behaviour) -> Self {
        let (port, authority) = (Port::reserve(), authority());
        let tls = server_config(CertificateParams::default(), &authority);
        let state = Arc::new(Mutex::new(State { behaviour, tls, reviews: 0, dry_runs: 0 }));
        let listener = std::net::TcpListener::bind(port.address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let shared = state.clone();
        std::thread::spawn(|| block_on(accept(listener, shared)));
        Self { port, authority, state }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub fn set(&self, behaviour: Behaviour) {
        self.state.lock().unwrap().behaviour = behaviour;
    }

    /// How many admission reviews it has answered.
    pub fn reviews(&self) -> usize {
        self.state.lock().unwrap().reviews
    }

    /// How many of those were for a dry run.
    pub fn dry_runs(&self) -> usize {
        self.state.lock().unwrap().dry_runs
    }

    /// Serves a certificate that is good for 90 days, and ends at this time.
    pub fn serve_certificate_until(&self, end: SystemTime) {
        let mut parameters = CertificateParams::default();
        parameters.not_before = (end - DAY * 90).into();
        parameters.not_after = end.into();
        self.state.lock().unwrap().tls = server_config(parameters, &self.authority);
    }

    pub fn serve_certificate_of_another_authority(&self) {
        self.state.lock().unwrap().tls = server_config(CertificateParams::default(), &authority());
    }

    /// A configuration that sends the FlinkDeployments of these namespaces to `address`, and trusts this webhook.
    pub fn configuration(&self, name: &str, address: SocketAddr, namespaces: &[String]) -> Value {
        let selector = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        let rule = json!({
            "apiGroups": ["flink.apache.org"],
            "apiVersions": ["*"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["flinkdeployments"],
        });
        let webhook = json!({
            "name": name,
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": BASE64_STANDARD.encode(self.authority.pem())},
            "rules": [rule],
            "namespaceSelector": {"matchExpressions": [selector]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            // The API server calls them in the order of these names.
            "metadata": {"name": format!("{name}.{}", namespaces[0])},
            "webhooks": [webhook],
        })
    }
}

async fn accept(listener: std::net::TcpListener, state: Arc<Mutex<State>>) {
    let listener = TcpListener::from_std(listener).unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        tokio::spawn(answer(stream, state.clone()));
    }
}

/// Answers one request and closes the connection, so that each review has a handshake of its own.
async fn answer(stream: TcpStream, state: Arc<Mutex<State>>) -> anyhow::Result<()> {
    let (behaviour, tls) = {
        let state = state.lock().unwrap();
        (state.behaviour, state.tls.clone())
    };
    match behaviour {
        Behaviour::Dead => return Ok(()),
        Behaviour::Frozen => std::future::pending().await,
        _ => {}
    }
    let mut stream = BufReader::new(TlsAcceptor::from(Arc::new(tls)).accept(stream).await?);
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap_or("0");
    let mut body = vec![0; length.parse()?];
    stream.read_exact(&mut body).await?;

    let (status, body) = match serde_json::from_slice::<Value>(&body) {
        Ok(mut review) if behaviour != Behaviour::Crashes => {
            state.lock().unwrap().dry_runs += usize::from(review["request"]["dryRun"] == true);
            let allowed = behaviour == Behaviour::Admits;
            review["response"] =
                json!({"uid": review["request"]["uid"], "allowed": allowed, "status": {"message": SECRET}});
            (200, review.to_string())
        }
        _ => (500, SECRET.into()),
    };
    state.lock().unwrap().reviews += usize::from(head.starts_with("POST"));
    stream.write_all(json_response(status, &body).as_bytes()).await?;
    Ok(stream.shutdown().await?)
}
