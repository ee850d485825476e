//! The operator's four kinds.

use std::str::FromStr;

pub const API_VERSION: &str = "flink.apache.org/v1beta1";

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

    /// The kind, the plural and the short name.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Deployment => ["FlinkDeployment", "flinkdeployments", "flinkdep"],
            Self::SessionJob => ["FlinkSessionJob", "flinksessionjobs", "sessionjob"],
            Self::Snapshot => ["FlinkStateSnapshot", "flinkstatesnapshots", "flinksnp"],
            Self::BlueGreen => ["FlinkBlueGreenDeployment", "flinkbluegreendeployments", "flinkbgdep"],
        }
    }

    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    pub fn plural(self) -> &'static str {
        self.names()[1]
    }

    pub fn resource(self) -> String {
        format!("{}.flink.apache.org", self.plural())
    }

    /// By any of its names, in any case.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_suffix(".flink.apache.org").unwrap_or(name);
        Self::ALL.into_iter().find(|kind| kind.names().iter().any(|known| known.eq_ignore_ascii_case(name)))
    }
}

impl FromStr for FlinkKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::named(name).ok_or_else(|| format!("{name:?} is none of {}", Self::ALL.map(Self::name).join(", ")))
    }
}
