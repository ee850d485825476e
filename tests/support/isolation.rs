//! Moves a test program into network and mount namespaces of its own, from which nothing else can be reached.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::tools;

pub const NEEDS: &str = "this suite needs `ip`, and `unshare` with user namespaces";
const INSIDE: &str = "TEST_IS_ISOLATED";

/// Starts this program again inside the namespaces, unless it is there. Returns false if they cannot be made.
///
/// `install` runs first, because nothing can be downloaded from inside. `set_up` is shell code that runs inside.
pub fn enter(install: impl FnOnce(), set_up: &str) -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let script = format!("set -e\nip link set lo up\n{set_up}\nexec \"$@\"");
    let isolated = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "--mount", "sh", "-c", &script, "sh"]);
        command
    };
    if !isolated().arg("true").output().is_ok_and(|trial| trial.status.success()) {
        return false;
    }
    install();
    let etcd = tools::control_plane("etcd");
    let error = isolated()
        .arg(std::env::current_exe().unwrap())
        .args(std::env::args_os().skip(1))
        .env(INSIDE, "1")
        .env("KUBEBUILDER_ASSETS", etcd.parent().unwrap())
        .exec();
    panic!("cannot start again in the namespaces: {error}");
}
