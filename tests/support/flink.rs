//! Small stand-ins for what the Flink operator's chart installs, and the way to the real charts.

use std::path::PathBuf;

use serde_json::Value;

/// Enough for every operator version and feature.
pub const OPERATOR_RULES: &[&str] = &[
    "*:*.flink.apache.org",
    "*:deployments.apps",
    "*:deployments.apps/scale",
    "*:deployments.apps/finalizers",
    "*:ingresses.networking.k8s.io",
    "*:leases.coordination.k8s.io",
    "*:configmaps",
    "*:events",
    "*:pods",
    "*:secrets",
    "*:services",
];

/// What the operator needs in its own namespace.
pub const OWN_NAMESPACE_RULES: &[&str] = &["list:flinkstatesnapshots.flink.apache.org", "*:leases.coordination.k8s.io"];

pub fn crds() -> [Value; 4] {
    [
        ("FlinkDeployment", "flinkdep"),
        ("FlinkSessionJob", "sessionjob"),
        ("FlinkStateSnapshot", "flinksnp"),
        ("FlinkBlueGreenDeployment", "flinkbgdep"),
    ]
    .map(|(kind, short_name)| crate::crd("flink.apache.org", "v1beta1", kind, &[short_name]))
}

/// `$FLINK_CHARTS/VERSION`, which holds `crds.yaml` and the chart rendered for the namespace `flink-system`:
/// `cluster-wide.yaml` with the defaults, `namespaced.yaml` with `watchNamespaces: [team-a, team-b]`.
pub fn chart(version: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("FLINK_CHARTS").expect("set FLINK_CHARTS to a folder of rendered charts"))
        .join(version)
}
