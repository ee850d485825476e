//! All that is particular to the Flink Kubernetes Operator.

pub mod config;
pub mod doctor;

use crate::{input::Source, requirements::profile::Profile};

const API_VERSION: &str = "flink.apache.org/v1beta1";
/// Each kind with its plural.
const KINDS: [(&str, &str); 4] = [
    ("FlinkDeployment", "flinkdeployments"),
    ("FlinkSessionJob", "flinksessionjobs"),
    ("FlinkStateSnapshot", "flinkstatesnapshots"),
    ("FlinkBlueGreenDeployment", "flinkbluegreendeployments"),
];

pub fn profile() -> anyhow::Result<Profile> {
    Profile::parse(&Source { name: "the flink profile".into(), text: include_str!("profile.yaml").into() })
}
