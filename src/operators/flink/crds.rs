//! What each release added to the operator's CRDs: enough to tell every CRD from its predecessors.
//!
//! Releases 1.9 and 1.12 added nothing, and 1.14 only a CRD of its own.

use crate::{
    doctor::crds::{
        SchemaAddition,
        SchemaChange::{self, AnyYaml, NewField, NewValue},
    },
    spec::names::Version,
};

const DEPLOYMENTS: &str = "flinkdeployments";
const SESSION_JOBS: &str = "flinksessionjobs";
const BLUE_GREEN: &str = "flinkbluegreendeployments";
/// The minor version of the last release whose CRDs were compared. Later rows are from the development branch.
const LAST_RELEASE_COMPARED: u32 = 15;

pub static SCHEMA_ADDITIONS: [SchemaAddition; 13] = [
    added(10, DEPLOYMENTS, "spec.flinkVersion", NewValue("v1_20")),
    added(10, DEPLOYMENTS, "status.jobStatus.upgradeSavepointPath", NewField),
    added(10, SESSION_JOBS, "status.jobStatus.upgradeSavepointPath", NewField),
    added(11, DEPLOYMENTS, "spec.flinkVersion", NewValue("v2_0")),
    added(11, DEPLOYMENTS, "status.lifecycleState", NewValue("DELETING")),
    added(11, SESSION_JOBS, "status.lifecycleState", NewValue("DELETING")),
    added(13, DEPLOYMENTS, "spec.flinkVersion", NewValue("v2_1")),
    added(13, DEPLOYMENTS, "spec.flinkConfiguration", AnyYaml),
    added(13, SESSION_JOBS, "spec.flinkConfiguration", AnyYaml),
    added(15, DEPLOYMENTS, "status.conditions", NewField),
    added(16, DEPLOYMENTS, "spec.flinkVersion", NewValue("v2_3")),
    added(16, DEPLOYMENTS, "spec.taskManager.resources", NewField),
    added(16, BLUE_GREEN, "spec.template.spec.flinkVersion", NewValue("v2_3")),
];

const fn added(minor: u32, plural: &'static str, field: &'static str, change: SchemaChange) -> SchemaAddition {
    SchemaAddition { since: Version(1, minor), plural, field, change, is_unconfirmed: minor > LAST_RELEASE_COMPARED }
}
