//! What it takes to ask a job's JobManager about it.

use serde_json::Value;

use super::resource::{FlinkResource, flink_setting};
use crate::{operators::flink::FlinkKind, spec::names::object_name, workloads::time::Millis};

const DEFAULT_REST_PORT: u16 = 8081;

#[derive(Clone, Debug)]
pub struct JobRuntime {
    /// As bytes, because a `u128` would pad every resource.
    pub job_id: Option<[u8; 16]>,
    pub rest_port: u16,
    /// When the operator saw the job begin to run, if it runs.
    pub running_since: Option<Millis>,
}

impl Default for JobRuntime {
    fn default() -> Self {
        Self { job_id: None, rest_port: DEFAULT_REST_PORT, running_since: None }
    }
}

/// Parses `status.jobStatus.jobId`. It goes into a URL, so anything but 32 hex digits is dropped.
pub fn job_id(value: &Value) -> Option<[u8; 16]> {
    let text = value.as_str().filter(|text| text.len() == 32)?;
    u128::from_str_radix(text, 16).ok().map(u128::to_be_bytes)
}

/// The `rest.port` in this spec.
pub fn rest_port(spec: &str) -> u16 {
    // Hardly any job sets it, and searching is much faster than parsing.
    let parsed = spec.contains("port\"").then(|| serde_json::from_str::<Value>(spec).ok()).flatten();
    parsed.and_then(|spec| flink_setting(&spec, "rest.port")?.trim().parse().ok()).unwrap_or(DEFAULT_REST_PORT)
}

impl FlinkResource {
    /// The name of the Flink cluster that runs it, if it has one and that name is safe in a host name and a selector.
    pub(super) fn cluster_name(&self) -> Option<&str> {
        let name = match self.kind {
            FlinkKind::Deployment => self.name.as_str(),
            FlinkKind::SessionJob => self.session_cluster.as_deref()?,
            FlinkKind::Snapshot | FlinkKind::BlueGreen => return None,
        };
        (name.len() <= 58 && !name.contains('.') && object_name(name).is_ok()).then_some(name)
    }
}
