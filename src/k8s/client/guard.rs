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

pub(super) struct Guard(Child);

impl Guard {
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg0(NAME).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().map(Self)
    }

    pub fn process_group(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// Ends the guard alone. A plugin that succeeded may have left an agent or a browser running on purpose.
    pub fn dismiss(mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }

    /// Kills the group and collects its members. As process 1 of a container, we inherit the plugin's children.
    pub fn kill_group(mut self) {
        drop(self.0.stdin.take());
        while waitpgid(self.process_group(), WaitOptions::empty()).is_ok() {}
    }
}

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

/// The guard's whole life. It is in the group that it kills, so it returns only if that fails.
pub fn run() -> ExitCode {
    drop(io::copy(&mut io::stdin(), &mut io::sink()));
    let _ = kill_process_group(getpid(), Signal::KILL);
    ExitCode::FAILURE
}
