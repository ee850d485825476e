//! The built-in operators. Everything that is particular to one of them is in its own folder.

pub mod flink;

use crate::workloads::WorkloadRules;

/// What we know about one operator.
pub trait Operator: Sync {
    /// How its resources are judged.
    fn workloads(&self) -> &'static dyn WorkloadRules;
}

/// The registry of built-in operators. The first is the default.
pub const ALL: &[&dyn Operator] = &[&flink::Flink];
