//! All that is particular to the Flink Kubernetes Operator.

pub mod config;
mod kind;
pub mod unreadable;
pub mod workloads;

pub use self::kind::{API_VERSION, FlinkKind};
use crate::{
    input::Source,
    spec::profile::Profile,
    state::objects::{ObjectCheck, ObjectChecks},
};

pub fn profile() -> anyhow::Result<Profile> {
    Profile::parse(&Source { name: "the flink profile".into(), text: include_str!("profile.yaml").into() })
}

/// How to find the objects that would stop the operator.
pub fn object_checks() -> ObjectChecks {
    let check = |kind| ObjectCheck {
        unreadable_field: Box::new(move |json| unreadable::unreadable_field(kind, json)),
        // The other kinds are also followed by a second controller, which does not use the selector.
        ignores_selector: kind != FlinkKind::BlueGreen,
    };
    FlinkKind::ALL.into_iter().map(|kind| (kind.resource(), check(kind))).collect()
}

/// The Flink Kubernetes Operator.
pub struct Flink;

impl super::Operator for Flink {
    fn workloads(&self) -> &'static dyn crate::workloads::WorkloadRules {
        &workloads::FlinkWorkloads
    }
}
