//! Moves this program into namespaces of its own, and makes those look like a pod.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use test_support::{Account, Cluster, Probe, flink, tools};

pub const NEEDS: &str = "the jobmanager suite needs `ip`, and `unshare` with user namespaces";
/// Where the mocks listen. It is on the loopback interface of our own network.
pub const POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const INSIDE: &str = "TEST_IS_ISOLATED";
const SET_UP: &str = r#"
set -e
ip link set lo up
ip address add "$0/32" dev lo
mount -t tmpfs none /var/run
echo '127.0.0.1 localhost' >/var/run/hosts
mount --bind /var/run/hosts /etc/hosts
exec "$@"
"#;

/// Starts this program again inside the namespaces, unless it is there. Returns false if they cannot be made.
pub fn enter() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let isolated = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "--mount", "sh", "-c", SET_UP, &POD_ADDRESS.to_string()]);
        command
    };
    if !isolated().arg("true").output().is_ok_and(|trial| trial.status.success()) {
        return false;
    }
    // Nothing can be installed from inside.
    let etcd = tools::control_plane("etcd");
    let error = isolated()
        .arg(std::env::current_exe().unwrap())
        .args(std::env::args_os().skip(1))
        .env(INSIDE, "1")
        .env("KUBEBUILDER_ASSETS", etcd.parent().unwrap())
        .exec();
    panic!("cannot start again in the namespaces: {error}");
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
