//! Helm 3 and 4, with the stand-in chart and the post-renderer.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Outcome, Probe, Process, project_path, scratch, tools};

pub const IMAGE: &str = "localhost/operator-probe:test";

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    Process::spawn(command).wait()
}

/// A `PATH` that begins with `probe` and kubectl, as a user's would.
pub fn path_with_tools() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        // The binary under test may have any name.
        let own = scratch::dir();
        std::os::unix::fs::symlink(Probe::binary(), own.join("probe")).unwrap();
        let kubectl = tools::bin_dir(&["kubernetes-client=1.34"]);
        format!("{}:{}:/usr/sbin:/usr/bin:/sbin:/bin", own.display(), kubectl.display())
    });
    &PATH
}

#[derive(Clone, Copy, Debug)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    /// Runs `helm VERB operator CHART ARGUMENTS`, through the post-renderer if that has arguments.
    /// `launch` makes the command for a program.
    pub fn run(
        self,
        launch: impl Fn(PathBuf) -> Command,
        verb: &str,
        arguments: &str,
        post_render: &[&str],
    ) -> Outcome {
        self.run_with_chart("tests/deploy/chart", launch, verb, arguments, post_render)
    }

    /// As [`Self::run`], with another chart than the stand-in.
    pub fn run_with_chart(
        self,
        chart: &str,
        launch: impl Fn(PathBuf) -> Command,
        verb: &str,
        arguments: &str,
        post_render: &[&str],
    ) -> Outcome {
        let spec = match self {
            Self::V3 => "kubernetes-helm=3",
            Self::V4 => "kubernetes-helm=4",
        };
        let program = tools::bin_dir(&[spec]).join("helm");
        let data = scratch::dir();
        let helm = || {
            let mut helm = launch(program.clone());
            helm.env("PATH", path_with_tools()).env("HELM_DATA_HOME", &data).current_dir(project_path(""));
            helm
        };
        let mut command = helm();
        command.args([verb, "operator", chart]).args(arguments.split_whitespace());
        if !post_render.is_empty() {
            let renderer = match self {
                Self::V3 => "deploy/helm/post-render",
                Self::V4 => {
                    run(helm().args(["plugin", "install", "deploy/helm"])).exits(0);
                    "operator-probe"
                }
            };
            command.args(["--post-renderer", renderer]);
            command.args(post_render.iter().flat_map(|argument| ["--post-renderer-args", argument]));
        }
        run(&mut command)
    }
}
