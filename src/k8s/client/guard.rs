//! Makes sure that a credential plugin, and whatever it starts, does not outlive its run.
//!
//! The guard is a second `probe` process that leads the plugin's process group, and kills that group when its standard
//! input closes. The kernel closes it however we end, so this needs no signal handler and holds after SIGKILL too.

use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitCode, Stdio},
};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process_group, waitpgid};

/// The program name that makes `probe` act as a guard.
const NAME: &str = "probe-plugin-guard";

pub(super) struct PluginGuard(Child);

impl PluginGuard {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(NAME).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    pub fn process_group(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// Ends the guard alone. A plugin that succeeded may have left an agent or a browser running on purpose.
    pub fn stop(mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }

    /// Kills the group and reaps its members. As process 1 of a container, we inherit the plugin's children.
    pub fn kill_group(mut self) {
        // Closing its standard input makes the guard kill the group.
        drop(self.0.stdin.take());
        while waitpgid(self.process_group(), WaitOptions::empty()).is_ok() {}
    }
}

/// Whether this process was started as a guard.
pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// The guard's `main`: waits for standard input to close, then kills its own group. It returns only if that fails.
pub fn run() -> ExitCode {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let _ = kill_process_group(getpid(), Signal::KILL);
    ExitCode::FAILURE
}
