//! Moves this program into namespaces of its own, and makes those look like a pod.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;
use test_support::{Account, Cluster, Probe, flink};

/// Where the mocks listen. It is on the loopback interface of our own network.
pub const POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// Returns false if the namespaces cannot be made.
pub fn enter() -> bool {
    let set_up = format!(
        "ip address add {POD_ADDRESS}/32 dev lo
        mount -t tmpfs none /var/run
        echo '127.0.0.1 localhost' >/var/run/hosts
        mount --bind /var/run/hosts /etc/hosts"
    );
    test_support::isolation::enter(|| (), &set_up)
}

/// Makes a Service's name resolve to [`POD_ADDRESS`].
pub fn add_host(name: &str) {
    let mut hosts = OpenOptions::new().append(true).open("/var/run/hosts").unwrap();
    hosts.write_all(format!("{POD_ADDRESS} {name}\n").as_bytes()).unwrap();
}

/// The operator's account, whose token is mounted as in a pod.
pub static OPERATOR: LazyLock<Account<'static>> = LazyLock::new(|| {
    let account = Cluster::shared().account();
    account.grant_everywhere(flink::OPERATOR_RULES);
    let kubeconfig: Value = serde_json::from_slice(&fs::read(&account.kubeconfig.path).unwrap()).unwrap();
    let certificate = kubeconfig["clusters"][0]["cluster"]["certificate-authority"].as_str().unwrap();
    let mount = Path::new("/var/run/secrets/kubernetes.io/serviceaccount");
    fs::create_dir_all(mount).unwrap();
    fs::copy(certificate, mount.join("ca.crt")).unwrap();
    fs::write(mount.join("token"), account.kubeconfig.token()).unwrap();
    fs::write(mount.join("namespace"), &account.namespace).unwrap();
    account
});

/// `probe` as in the operator's pod.
pub fn in_pod(arguments: &str) -> Probe {
    LazyLock::force(&OPERATOR);
    let server = Cluster::shared().address();
    Probe::new(arguments)
        .env("KUBERNETES_SERVICE_HOST", server.ip().to_string())
        .env("KUBERNETES_SERVICE_PORT", server.port().to_string())
}
