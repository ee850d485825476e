//! The operator's four kinds.

use crate::workloads::{KindRole, WorkloadKind};

pub const API_VERSION: &str = "flink.apache.org/v1beta1";
/// Set to `true`, it marks a resource that only exercises the operator, and is never deployed.
pub const CANARY_LABEL: &str = "flink.apache.org/canary";

/// The names of each kind, in the order of [`FlinkKind`].
pub(super) static KINDS: [WorkloadKind; 4] = [
    WorkloadKind {
        sort_order: 0,
        name: "FlinkDeployment",
        plural: "flinkdeployments",
        short_name: "flinkdep",
        api_version: API_VERSION,
        role: KindRole::Deployment,
        is_published: true,
    },
    WorkloadKind {
        sort_order: 1,
        name: "FlinkSessionJob",
        plural: "flinksessionjobs",
        short_name: "sessionjob",
        api_version: API_VERSION,
        role: KindRole::DependsOnDeployment,
        is_published: true,
    },
    WorkloadKind {
        sort_order: 2,
        name: "FlinkStateSnapshot",
        plural: "flinkstatesnapshots",
        short_name: "flinksnp",
        api_version: API_VERSION,
        role: KindRole::Independent,
        // The operator takes a conflict on its own patch of a snapshot for the snapshot's failure.
        is_published: false,
    },
    WorkloadKind {
        sort_order: 3,
        name: "FlinkBlueGreenDeployment",
        plural: "flinkbluegreendeployments",
        short_name: "flinkbgdep",
        api_version: API_VERSION,
        role: KindRole::DependsOnDeployment,
        is_published: true,
    },
];

/// One of the custom resource kinds of the Flink operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FlinkKind {
    #[default]
    Deployment,
    SessionJob,
    Snapshot,
    BlueGreen,
}

impl FlinkKind {
    pub const ALL: [Self; 4] = [Self::Deployment, Self::SessionJob, Self::Snapshot, Self::BlueGreen];

    pub fn workload_kind(self) -> &'static WorkloadKind {
        &KINDS[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.workload_kind().name
    }

    pub fn plural(self) -> &'static str {
        self.workload_kind().plural
    }

    /// `PLURAL.GROUP`
    pub fn resource(self) -> String {
        self.workload_kind().resource()
    }

    /// Finds a kind by its name, plural or short name, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.workload_kind().has_name(name))
    }
}
