//! The fields in which the CRDs take more than the operator's Java classes do. No other field is listed.
//!
//! `tests/operator/unreadable_objects.rs` tries the fields of the real CRDs against the real classes.

use self::Type::{Leaf, List, Map, Object};
use super::values::ValueRule;
use crate::operators::flink::FlinkKind;

/// The shape of a value, as far as it leads to a field that is checked.
#[derive(Clone, Copy)]
pub enum Type {
    Leaf(ValueRule),
    Object(&'static [(&'static str, Type)]),
    List(&'static Type),
    /// An object whose keys the user chooses.
    Map(&'static Type),
}

impl Type {
    pub fn of(kind: FlinkKind) -> Self {
        match kind {
            FlinkKind::Deployment => DEPLOYMENT,
            FlinkKind::SessionJob => SESSION_JOB,
            FlinkKind::Snapshot => SNAPSHOT,
            FlinkKind::BlueGreen => BLUE_GREEN,
        }
    }

    /// The type under this key, and its name in a message. A key that the user chose is named `*`.
    pub fn field(self, key: &str) -> Option<(&'static str, Self)> {
        match self {
            Object(fields) => fields.iter().copied().find(|(name, _)| *name == key),
            Map(value) => Some(("*", *value)),
            Leaf(_) | List(_) => None,
        }
    }
}

const INT32: Type = Leaf(ValueRule::Int32);
const FILE_MODE: Type = Leaf(ValueRule::FileMode);
const QUANTITY: Type = Leaf(ValueRule::Quantity);
const CONFIGURATION: Type = Leaf(ValueRule::Configuration);

/// Its `status.taskManager.replicas` needs no check: the API server holds it to 32 bits for the scale subresource.
const DEPLOYMENT: Type = Object(&[("metadata", METADATA), ("spec", DEPLOYMENT_SPEC)]);
const SESSION_JOB: Type =
    Object(&[("metadata", METADATA), ("spec", Object(&[("flinkConfiguration", CONFIGURATION), ("job", JOB)]))]);
const SNAPSHOT: Type = Object(&[
    ("metadata", METADATA),
    ("spec", Object(&[("backoffLimit", INT32)])),
    ("status", Object(&[("failures", INT32)])),
]);
const BLUE_GREEN: Type =
    Object(&[("metadata", METADATA), ("spec", Object(&[("template", Object(&[("spec", DEPLOYMENT_SPEC)]))]))]);

const METADATA: Type = Object(&[("managedFields", Leaf(ValueRule::FreeForm))]);
const DEPLOYMENT_SPEC: Type = Object(&[
    ("flinkConfiguration", CONFIGURATION),
    ("job", JOB),
    ("jobManager", MANAGER),
    ("taskManager", MANAGER),
    ("podTemplate", POD_TEMPLATE),
]);
const JOB: Type = Object(&[("parallelism", INT32)]);
const MANAGER: Type = Object(&[("replicas", INT32), ("podTemplate", POD_TEMPLATE)]);

/// The CRDs also describe a `status` here, which the operator keeps without reading it.
const POD_TEMPLATE: Type = Object(&[("spec", POD)]);
const POD: Type = Object(&[
    ("affinity", Object(&[("nodeAffinity", AFFINITY), ("podAffinity", AFFINITY), ("podAntiAffinity", AFFINITY)])),
    ("containers", List(&CONTAINER)),
    ("ephemeralContainers", List(&CONTAINER)),
    ("initContainers", List(&CONTAINER)),
    ("overhead", Map(&QUANTITY)),
    ("priority", INT32),
    ("resources", RESOURCES),
    ("topologySpreadConstraints", List(&Object(&[("maxSkew", INT32), ("minDomains", INT32)]))),
    ("volumes", List(&VOLUME)),
]);
const AFFINITY: Type =
    Object(&[("preferredDuringSchedulingIgnoredDuringExecution", List(&Object(&[("weight", INT32)])))]);
const RESOURCES: Type = Object(&[("limits", Map(&QUANTITY)), ("requests", Map(&QUANTITY))]);
const RESOURCE_FIELD: Type = Object(&[("divisor", QUANTITY)]);

const CONTAINER: Type = Object(&[
    ("env", List(&Object(&[("valueFrom", Object(&[("resourceFieldRef", RESOURCE_FIELD)]))]))),
    ("lifecycle", Object(&[("postStart", HOOK), ("preStop", HOOK)])),
    ("livenessProbe", PROBE),
    ("ports", List(&Object(&[("containerPort", INT32), ("hostPort", INT32)]))),
    ("readinessProbe", PROBE),
    ("resources", RESOURCES),
    ("startupProbe", PROBE),
]);
const PROBE: Type = Object(&[
    ("failureThreshold", INT32),
    ("grpc", PORT),
    ("httpGet", PORT),
    ("initialDelaySeconds", INT32),
    ("periodSeconds", INT32),
    ("successThreshold", INT32),
    ("tcpSocket", PORT),
    ("timeoutSeconds", INT32),
]);
const HOOK: Type = Object(&[("httpGet", PORT), ("tcpSocket", PORT)]);
const PORT: Type = Object(&[("port", INT32)]);

const VOLUME: Type = Object(&[
    ("awsElasticBlockStore", Object(&[("partition", INT32)])),
    ("configMap", Object(&[("defaultMode", FILE_MODE), ("items", KEYS)])),
    ("downwardAPI", Object(&[("defaultMode", FILE_MODE), ("items", DOWNWARD_FILES)])),
    ("emptyDir", Object(&[("sizeLimit", QUANTITY)])),
    ("ephemeral", Object(&[("volumeClaimTemplate", Object(&[("spec", Object(&[("resources", RESOURCES)]))]))])),
    ("fc", Object(&[("lun", INT32)])),
    ("gcePersistentDisk", Object(&[("partition", INT32)])),
    ("iscsi", Object(&[("lun", INT32)])),
    ("projected", Object(&[("defaultMode", FILE_MODE), ("sources", List(&PROJECTION))])),
    ("secret", Object(&[("defaultMode", FILE_MODE), ("items", KEYS)])),
]);
const PROJECTION: Type = Object(&[
    ("configMap", Object(&[("items", KEYS)])),
    ("downwardAPI", Object(&[("items", DOWNWARD_FILES)])),
    ("secret", Object(&[("items", KEYS)])),
]);
const KEYS: Type = List(&Object(&[("mode", FILE_MODE)]));
const DOWNWARD_FILES: Type = List(&Object(&[("mode", FILE_MODE), ("resourceFieldRef", RESOURCE_FIELD)]));
