//! Builds the Go module in `go`: the tools' controllers, and a program for each that judges objects by its library.

use std::path::{Path, PathBuf};
use std::process::Command;

use test_support::project_path;

/// The `go` on `PATH` downloads this version if it is older.
const TOOLCHAIN: &str = "go1.27.3";

/// The path of a program that [`build`] has made, by the last part of its package's name.
pub fn program(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("gitops").join(name)
}

pub fn build() {
    let mut go = Command::new("go");
    go.current_dir(project_path("tests/gitops/go")).env("GOTOOLCHAIN", TOOLCHAIN).env("CGO_ENABLED", "0");
    // Without optimisation, the build takes half as long.
    go.args(["build", "-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-o"])
        .arg(program(""))
        .args(["tool", "./..."]);
    assert!(go.status().expect("the gitops suite needs `go`").success(), "could not build the tools");
}
