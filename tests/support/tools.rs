//! Programs that the tests need, installed from conda-forge on first use.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The directory with the programs of these conda specs, such as `kubernetes-helm=3`.
pub fn bin_dir(specs: &[&str]) -> PathBuf {
    let output = Command::new("python3")
        .arg(crate::project_path("tests/support/install_tools.py"))
        .args(specs)
        .stderr(Stdio::inherit())
        .output()
        .expect("python3 is needed to install the test tools");
    assert!(output.status.success(), "could not install {specs:?} from conda-forge");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// The path of `etcd` or `kube-apiserver`.
pub fn control_plane(program: &str) -> PathBuf {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| match std::env::var_os("KUBEBUILDER_ASSETS") {
        Some(dir) if !dir.is_empty() => dir.into(),
        _ => bin_dir(&["kubernetes-server=1.34", "etcd"]),
    });
    DIR.join(program)
}
