//! The operator that the caller supplies, and the images made from it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use test_support::{Probe, node, project_path, scratch};

pub const OPERATOR_REPOSITORY: &str = "localhost/flink-kubernetes-operator";
pub const FLINK_IMAGE: &str = "localhost/flink:1.20.3";
/// Where both images have `Counter.java`'s jar.
pub const JOB_JAR: &str = "/opt/jobs/counter.jar";

#[derive(Clone)]
pub struct Supplied {
    classpath: String,
    pub version: String,
    /// The folder of the upstream Helm chart.
    pub chart: String,
}

impl Supplied {
    /// The error is what is missing.
    pub fn from_environment() -> Result<Self, String> {
        let variable = |name: &str| std::env::var(name).map_err(|_| name.to_owned());
        let supplied = Self {
            classpath: variable("FLINK_OPERATOR_CLASSPATH")?,
            version: variable("FLINK_OPERATOR_VERSION")?,
            chart: variable("FLINK_OPERATOR_CHART")?,
        };
        variable("FLINK_CHARTS")?;
        node::missing_requirement().map_or(Ok(supplied), Err)
    }

    /// A folder of image archives. The first call makes them.
    pub fn images(&self) -> &'static Path {
        static IMAGES: OnceLock<PathBuf> = OnceLock::new();
        IMAGES.get_or_init(|| {
            let images = scratch::dir();
            let mut pack = Command::new(project_path("tests/jobs/images.sh"));
            pack.arg(&images).arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("jobs"));
            pack.arg(Probe::binary()).args([&self.classpath, &self.version]);
            assert!(pack.status().unwrap().success(), "could not make the images");
            images
        })
    }
}
