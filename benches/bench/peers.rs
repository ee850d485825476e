//! The programs that `probe` is compared with.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use test_support::{Kubeconfig, Port, Process, eventually, require, scratch, tools};

use crate::measure::{Footprint, peak_resident};
use crate::table::Figure;

static UTILITIES: LazyLock<PathBuf> = LazyLock::new(|| tools::bin_dir(&["jq", "time"]));

pub fn jq() -> PathBuf {
    UTILITIES.join("jq")
}

pub fn gnu_time() -> PathBuf {
    UTILITIES.join("time")
}

pub fn kubectl() -> PathBuf {
    tools::bin_dir(&["kubernetes-client=1.34"]).join("kubectl")
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file())
}

/// Starts client-go informers, and waits until they hold this many resources. No namespaces means all.
pub fn informers(kubeconfig: &Kubeconfig, namespaces: &[String], resources: usize) -> Option<Footprint> {
    static BINARY: LazyLock<Option<PathBuf>> = LazyLock::new(build_informers);
    let mut command = Process::command(BINARY.as_ref()?);
    let started_at = Instant::now();
    let mut informers = Process::spawn(command.env("KUBECONFIG", &kubeconfig.path).args(namespaces));
    let held = eventually("the informers to sync", || {
        informers.assert_running();
        require(informers.stdout(), |output| output.ends_with('\n'))
    });
    // Each resource has a Deployment.
    assert_eq!(held.trim(), (2 * resources).to_string());
    Some(Footprint::of(&informers, started_at))
}

fn build_informers() -> Option<PathBuf> {
    let binary = Path::new(env!("CARGO_TARGET_TMPDIR")).join("informers");
    let mut go = Command::new(on_path("go")?);
    go.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bench/informers")).env("CGO_ENABLED", "0");
    go.args(["build", "-buildvcs=false", "-ldflags=-s -w", "-o"]).arg(&binary);
    assert!(go.status().unwrap().success(), "could not build the informers");
    Some(binary)
}

/// The peak memory of the CSI livenessprobe while it waits for a driver, which is the least that it takes.
pub fn livenessprobe_memory() -> Option<Figure> {
    let mut command = Process::command(on_path("livenessprobe")?);
    let port = Port::reserve();
    command.arg("--csi-address").arg(scratch::dir().join("socket")).arg(format!("--http-endpoint={}", port.address));
    let mut sidecar = Process::spawn(&mut command);
    eventually("livenessprobe to wait for its driver", || {
        sidecar.assert_running();
        require(sidecar.stderr(), |log| log.contains("Still connecting"))
    });
    Some(peak_resident(&sidecar))
}
