//! Which operator a scenario runs against, and at what pace.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use test_support::{documents, flink};

#[derive(Clone)]
pub struct TestedOperator {
    pub version: String,
    pub real: Option<Real>,
    pub stall_after: Duration,
    /// Time enough for the sidecar to act on what it can see.
    pub margin: Duration,
    /// Only bounds how long a failing test takes.
    pub wait_limit: Duration,
}

#[derive(Clone)]
pub struct Real {
    pub classpath: String,
    chart: PathBuf,
}

impl TestedOperator {
    pub fn stand_in() -> Self {
        let [stall_after, margin, wait_limit] = [2_000, 1_000, 60_000].map(Duration::from_millis);
        Self { version: "1.15.0".into(), real: None, stall_after, margin, wait_limit }
    }

    /// With the sidecar's default timings, so that the seconds in the tables are the ones users get.
    pub fn real() -> Option<Self> {
        let classpath = std::env::var("FLINK_OPERATOR_CLASSPATH").ok().filter(|jars| !jars.is_empty())?;
        let version = std::env::var("FLINK_OPERATOR_VERSION").expect("set FLINK_OPERATOR_VERSION, such as 1.15.0");
        let charts = std::env::var_os("FLINK_CHARTS").expect("set FLINK_CHARTS to the folder of rendered charts");
        let real = Some(Real { classpath, chart: PathBuf::from(charts).join(&version) });
        let [stall_after, margin, wait_limit] = [120, 25, 420].map(Duration::from_secs);
        Some(Self { version, real, stall_after, margin, wait_limit })
    }

    pub fn is_since(&self, minor: u32) -> bool {
        self.version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= minor
    }

    pub fn finalizer_verb(&self) -> &'static str {
        if self.is_since(13) { "patch" } else { "update" }
    }

    pub fn crds(&self) -> Vec<Value> {
        let shipped = |crd: &Value| self.is_since(14) || !is_blue_green(crd);
        self.chart("crds.yaml").unwrap_or_else(|| flink::crds().into_iter().filter(shipped).collect())
    }

    pub fn chart(&self, file: &str) -> Option<Vec<Value>> {
        Some(documents(&std::fs::read_to_string(self.real.as_ref()?.chart.join(file)).unwrap()))
    }
}

pub fn is_blue_green(crd: &Value) -> bool {
    crd["spec"]["names"]["kind"] == "FlinkBlueGreenDeployment"
}
