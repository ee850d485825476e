//! Running the `probe` binary.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::{Outcome, Port, Process, Report, Sidecar, project_path, scratch};

#[must_use]
pub struct Probe {
    command: Command,
    stderr: Option<Stdio>,
}

impl Probe {
    /// `probe` with these space-separated arguments and no way to any cluster.
    pub fn new(arguments: &str) -> Self {
        // The profile's address for the webhook may be somebody else's port on this machine.
        static NO_WEBHOOK: LazyLock<Port> = LazyLock::new(Port::reserve);
        let mut command = Process::command(Self::binary());
        command.args(arguments.split_whitespace()).env("PROBE_WEBHOOK_ADDRESS", NO_WEBHOOK.address.to_string());
        Self { command, stderr: None }
    }

    /// `$TEST_PROBE_BINARY` where set, to try a release build or an installed one; else this checkout's.
    pub fn binary() -> &'static PathBuf {
        static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
            // Cargo sets the second variable when it runs a test or a benchmark.
            let given = ["TEST_PROBE_BINARY", "CARGO_BIN_EXE_probe"].into_iter().find_map(std::env::var_os);
            given.map_or_else(binary_for_this_program, PathBuf::from)
        });
        &BINARY
    }

    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.arg(name).arg(value);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.command.stdin(File::open(scratch::file("stdin", input)).unwrap());
        self
    }

    /// Sends standard error there, and not to a file.
    pub fn stderr(self, destination: impl Into<Stdio>) -> Self {
        Self { stderr: Some(destination.into()), ..self }
    }

    /// Starts it with these limits on open files. Call this before [`Self::stdin`].
    pub fn open_file_limits(self, soft: u64, hard: u64) -> Self {
        let mut shell = Process::command("sh");
        shell.arg("-c").arg(format!(r#"ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$0" "$@""#));
        shell.arg(self.command.get_program()).args(self.command.get_args());
        shell.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Self { command: shell, ..self }
    }

    pub fn spawn(mut self) -> Process {
        Process::spawn_with_stderr(&mut self.command, self.stderr)
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Runs with JSON output and asserts the exit code.
    #[track_caller]
    pub fn report(self, code: i32) -> Report {
        self.flag("--output", "json").run().exits(code).json()
    }

    /// Starts `serve` with quick timings, for each one that the arguments leave out.
    pub fn sidecar(self) -> Sidecar {
        let quick = [("--interval", "200ms"), ("--grace", "2s"), ("--review-rate", "100")];
        let unless_given = |probe: Self, (name, value)| {
            if probe.command.get_args().any(|argument| argument == name) { probe } else { probe.flag(name, value) }
        };
        quick.into_iter().fold(self, unless_given).sidecar_with_default_timings()
    }

    pub fn sidecar_with_default_timings(self) -> Sidecar {
        let port = Port::reserve();
        Sidecar::attach(self.flag("--listen", port.address.to_string()).spawn(), port)
    }
}

/// The binary for an example, or for a test program that was started without Cargo, as in a debugger.
fn binary_for_this_program() -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let directory = program.parent().unwrap();
    if directory.ends_with("examples") { build_for_example(&program) } else { directory.with_file_name("probe") }
}

/// Builds the binary and returns its path. Cargo builds it for tests, but not for examples.
fn build_for_example(example: &Path) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(project_path("")).args(["build", "--quiet", "--bin=probe"]);
    cargo.arg("--message-format=json-render-diagnostics");
    // The rest reuses what `cargo run` has just built: the same profile, features and environment.
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    cargo.arg("--example").arg(example.file_stem().unwrap());
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "could not build probe");
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let artifact = messages.find(|message| message["target"]["name"] == "probe" && message["executable"].is_string());
    artifact.unwrap()["executable"].as_str().unwrap().into()
}
