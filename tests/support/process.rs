//! Child processes that cannot outlive the tests or see the caller's credentials.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use crate::wait::WAIT_LIMIT;
use crate::{eventually_within, scratch};

/// Ends our children and deletes our temporary files.
///
/// It is a shell that leads the process group of all our children. When this process ends, in whatever way,
/// the shell's stdin closes and it cleans up. That covers statics and Ctrl-C, where `Drop` never runs.
pub(crate) struct Cleanup {
    shell: Child,
    pub scratch: PathBuf,
}

pub(crate) fn cleanup() -> &'static Cleanup {
    static CLEANUP: OnceLock<Cleanup> = OnceLock::new();
    CLEANUP.get_or_init(|| {
        let scratch = tempfile::Builder::new().prefix("operator-probe-").tempdir().unwrap().keep();
        let shell = Command::new("sh")
            .args(["-c", r#"trap '' HUP; read -r _; rm -rf "$0"; kill -s KILL 0"#])
            .arg(&scratch)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Cleanup { shell, scratch }
    })
}

/// A child whose output goes to files. It is killed on drop.
pub struct Process {
    child: Child,
    output: PathBuf,
}

impl Process {
    /// A command with no input, an empty home, and only `PATH` from our environment.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("HOME", scratch::dir()).stdin(Stdio::null());
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_stderr(command, None)
    }

    /// Where `stderr` is given, [`Self::stderr`] stays empty.
    pub fn spawn_with_stderr(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let output = scratch::dir();
        let stderr_file = File::create(output.join("stderr")).unwrap();
        let child = command
            .process_group(cleanup().shell.id().try_into().unwrap())
            .stdout(File::create(output.join("stdout")).unwrap())
            .stderr(stderr.unwrap_or(stderr_file.into()))
            .spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had resident, in KiB. Linux only.
    pub fn peak_resident_kib(&self) -> u64 {
        self.status_kib("VmHWM:")
    }

    /// The memory that it has resident now, in KiB. Linux only.
    pub fn resident_kib(&self) -> u64 {
        self.status_kib("VmRSS:")
    }

    fn status_kib(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    }

    /// How many file descriptors it has open. Linux only.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.join(stream)).unwrap()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            panic!("the process ended with {status}:\n{}", self.stderr());
        }
    }

    /// Sends a signal by its name, such as `TERM`.
    pub fn signal(&mut self, name: &str) {
        self.assert_running();
        let kill = Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.pid().to_string()]).status();
        assert!(kill.unwrap().success());
    }

    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let status = eventually_within(2 * WAIT_LIMIT, "the process to end", || {
            self.child.try_wait().unwrap().ok_or_else(|| self.stderr())
        });
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Prints the last lines of a program's log, for a test that is failing.
pub(crate) fn print_end_of_log<'a>(program: &str, lines: impl Iterator<Item = &'a str>) {
    let lines: Vec<_> = lines.collect();
    eprintln!("--- the end of {program}'s log\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
}

/// How a process ended.
pub struct Outcome {
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit code.
    #[track_caller]
    #[allow(clippy::return_self_not_must_use, reason = "many callers want only the assertion")]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that stdout is one JSON document.
    #[track_caller]
    pub fn json(&self) -> crate::Report {
        crate::Report::parse(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "exit {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
