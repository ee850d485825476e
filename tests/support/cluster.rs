//! A real etcd and kube-apiserver on loopback. No controller or kubelet runs.

use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Condvar, LazyLock, Mutex};

use serde_json::json;

use crate::{
    Account, Api, AuditEvent, Authorizer, Kubeconfig, Port, Process, audit, eventually, flink, scratch, tools,
};

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub audit: bool,
    /// Asked before RBAC.
    pub authorizer: Option<&'a Authorizer>,
    /// More flags for kube-apiserver.
    pub flags: &'a [&'a str],
}

/// Dereferences to its admin client.
pub struct Cluster {
    api: Api,
    server: Mutex<ApiServer>,
    _etcd: Process,
    dir: PathBuf,
    admin_token: String,
    port: Port,
    _etcd_ports: [Port; 2],
    _permit: Permit,
}

struct ApiServer {
    command: Command,
    process: Option<Process>,
}

impl Cluster {
    /// One audited cluster with the Flink CRDs, for tests that keep to their own namespaces, accounts and CRDs.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Cluster> = LazyLock::new(|| {
            let cluster = Cluster::start_with(Options { audit: true, ..Options::default() });
            cluster.apply(&flink::crds());
            cluster
        });
        &SHARED
    }

    /// An empty cluster for one test alone.
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Self {
        let permit = Permit::take();
        let dir = scratch::dir();
        let (port, etcd_ports) = (Port::reserve(), [Port::reserve(), Port::reserve()]);
        let admin_token = format!("{:032x}", fastrand::u128(..));
        fs::write(dir.join("tokens.csv"), format!("{admin_token},admin,admin,system:masters\n")).unwrap();

        let etcd = start_etcd(&dir, &etcd_ports);
        let mut command = api_server_command(&dir, port.address, etcd_ports[0].address, options);
        let mut process = Process::spawn(&mut command);
        // The certificate is written before the port opens.
        eventually("kube-apiserver to listen", || {
            process.assert_running();
            std::net::TcpStream::connect(port.address)
        });
        let cluster = Self {
            api: Api::connect(port.address, &dir.join(CERTIFICATE), &admin_token),
            server: Mutex::new(ApiServer { command, process: Some(process) }),
            _etcd: etcd,
            dir,
            admin_token,
            port,
            _etcd_ports: etcd_ports,
            _permit: permit,
        };
        cluster.start_api_server();
        cluster
    }

    /// Kills the API server. etcd keeps its data.
    pub fn stop_api_server(&self) {
        self.server.lock().unwrap().process = None;
    }

    /// Starts the API server unless it runs, and waits until it is ready.
    pub fn start_api_server(&self) {
        let ApiServer { command, process } = &mut *self.server.lock().unwrap();
        let process = process.get_or_insert_with(|| Process::spawn(command));
        for path in ["/readyz", "/api/v1/namespaces/kube-system"] {
            eventually("kube-apiserver to be ready", || {
                process.assert_running();
                self.try_get(path)
            });
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// A kubeconfig for this cluster that reads `token` from a file.
    pub fn kubeconfig(&self, token: &str) -> Kubeconfig {
        Kubeconfig::new(self.address(), &self.dir.join(CERTIFICATE), token)
    }

    pub fn admin(&self) -> Kubeconfig {
        self.kubeconfig(&self.admin_token)
    }

    /// A ServiceAccount with no permissions, in a namespace of its own.
    pub fn account(&self) -> Account<'_> {
        Account::create(self, &scratch::unique("system"), "operator")
    }

    /// The requests of all ServiceAccounts so far.
    pub fn audit_log(&self) -> Vec<AuditEvent> {
        audit::read(&self.dir.join("audit.log"))
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

const CERTIFICATE: &str = "apiserver.crt";

fn start_etcd(dir: &Path, ports: &[Port; 2]) -> Process {
    let [clients, peers] = ports.each_ref().map(|port| format!("http://{}", port.address));
    let mut etcd = Process::spawn(
        Process::command(tools::control_plane("etcd"))
            .current_dir(dir)
            .args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients])
            .args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers])
            .arg(format!("--initial-cluster=default={peers}"))
            // A lone member need not wait a second to elect itself.
            .args(["--heartbeat-interval=10", "--election-timeout=100"])
            // Without progress events, the watch cache of a quiet resource lags and fresh reads time out.
            .arg("--experimental-watch-progress-notify-interval=1s"),
    );
    eventually("etcd to listen", || {
        etcd.assert_running();
        std::net::TcpStream::connect(ports[0].address)
    });
    etcd
}

fn api_server_command(dir: &Path, address: SocketAddr, etcd: SocketAddr, options: Options) -> Command {
    let mut command = Process::command(tools::control_plane("kube-apiserver"));
    command
        .current_dir(dir)
        .args([format!("--etcd-servers=http://{etcd}"), format!("--secure-port={}", address.port())])
        .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
        .args(["--cert-dir=.", "--token-auth-file=tokens.csv", "--service-cluster-ip-range=10.96.0.0/24"])
        // The serving key, which it generates first, also signs tokens. That spares us a key generator.
        .args(["--service-account-key-file=apiserver.key", "--service-account-signing-key-file=apiserver.key"])
        .arg("--service-account-issuer=https://kubernetes.default.svc");
    if options.audit {
        fs::write(dir.join("audit.yaml"), audit::POLICY).unwrap();
        command.args(["--audit-policy-file=audit.yaml", "--audit-log-path=audit.log"]);
    }
    if let Some(authorizer) = options.authorizer {
        let webhook = json!({
            "clusters": [{"name": "webhook", "cluster": {"server": format!("http://{}", authorizer.address)}}],
            "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
            "current-context": "webhook",
        });
        fs::write(dir.join("webhook.json"), webhook.to_string()).unwrap();
        command
            .args(["--authorization-mode=Webhook,RBAC", "--authorization-webhook-config-file=webhook.json"])
            .arg("--authorization-webhook-version=v1")
            .arg("--authorization-webhook-cache-authorized-ttl=1ms")
            .arg("--authorization-webhook-cache-unauthorized-ttl=1ms");
    } else {
        command.arg("--authorization-mode=RBAC");
    }
    command.args(options.flags);
    command
}

/// The right to run a control plane, which takes about 300 MiB and, while it starts, a whole core.
struct Permit;

static FREE_PERMITS: (Mutex<usize>, Condvar) = (Mutex::new(4), Condvar::new());

impl Permit {
    fn take() -> Self {
        let (free, freed) = &FREE_PERMITS;
        *freed.wait_while(free.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Self
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (free, freed) = &FREE_PERMITS;
        *free.lock().unwrap() += 1;
        freed.notify_one();
    }
}
