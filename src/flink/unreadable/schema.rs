//! The fields in which the CRDs take more than the operator's Java classes do. No other field is listed.
//!
//! `tests/operator/unreadable_objects.rs` tries every field of the real CRDs against the real classes.

use crate::flink::Kind;

use Type::{Configuration, Int32, List, Map, Object, Quantity};

#[derive(Clone, Copy)]
pub enum Type {
    /// The CRDs take 64 bits. Where they also take text, as for a port's name, any text is readable.
    Int32,
    /// The CRDs take any text.
    Quantity,
    /// A `flinkConfiguration`, for which the CRDs take anything from 1.13 on.
    Configuration,
    Object(&'static [(&'static str, Type)]),
    List(&'static Type),
    /// An object whose keys the user chooses.
    Map(&'static Type),
}

pub fn of(kind: Kind) -> Type {
    match kind {
        Kind::Deployment => Object(&[("spec", DEPLOYMENT_SPEC), ("status", Object(&[("taskManager", REPLICAS)]))]),
        Kind::SessionJob => Object(&[("spec", Object(&[("flinkConfiguration", Configuration), ("job", JOB)]))]),
        Kind::Snapshot => {
            Object(&[("spec", Object(&[("backoffLimit", Int32)])), ("status", Object(&[("failures", Int32)]))])
        }
        Kind::BlueGreen => Object(&[("spec", Object(&[("template", Object(&[("spec", DEPLOYMENT_SPEC)]))]))]),
    }
}

const DEPLOYMENT_SPEC: Type = Object(&[
    ("flinkConfiguration", Configuration),
    ("job", JOB),
    ("jobManager", MANAGER),
    ("taskManager", MANAGER),
    ("podTemplate", POD_TEMPLATE),
]);
const JOB: Type = Object(&[("parallelism", Int32)]);
const REPLICAS: Type = Object(&[("replicas", Int32)]);
const MANAGER: Type = Object(&[("replicas", Int32), ("podTemplate", POD_TEMPLATE)]);

/// The CRDs also describe a `status` here, which the operator keeps without reading it.
const POD_TEMPLATE: Type = Object(&[("spec", POD)]);
const POD: Type = Object(&[
    ("affinity", Object(&[("nodeAffinity", AFFINITY), ("podAffinity", AFFINITY), ("podAntiAffinity", AFFINITY)])),
    ("containers", List(&CONTAINER)),
    ("ephemeralContainers", List(&CONTAINER)),
    ("initContainers", List(&CONTAINER)),
    ("overhead", Map(&Quantity)),
    ("priority", Int32),
    ("resources", RESOURCES),
    ("topologySpreadConstraints", List(&Object(&[("maxSkew", Int32), ("minDomains", Int32)]))),
    ("volumes", List(&VOLUME)),
]);
const AFFINITY: Type =
    Object(&[("preferredDuringSchedulingIgnoredDuringExecution", List(&Object(&[("weight", Int32)])))]);
const RESOURCES: Type = Object(&[("limits", Map(&Quantity)), ("requests", Map(&Quantity))]);
const RESOURCE_FIELD: Type = Object(&[("divisor", Quantity)]);

const CONTAINER: Type = Object(&[
    ("env", List(&Object(&[("valueFrom", Object(&[("resourceFieldRef", RESOURCE_FIELD)]))]))),
    ("lifecycle", Object(&[("postStart", HOOK), ("preStop", HOOK)])),
    ("livenessProbe", PROBE),
    ("ports", List(&Object(&[("containerPort", Int32), ("hostPort", Int32)]))),
    ("readinessProbe", PROBE),
    ("resources", RESOURCES),
    ("startupProbe", PROBE),
]);
const PROBE: Type = Object(&[
    ("failureThreshold", Int32),
    ("grpc", PORT),
    ("httpGet", PORT),
    ("initialDelaySeconds", Int32),
    ("periodSeconds", Int32),
    ("successThreshold", Int32),
    ("tcpSocket", PORT),
    ("timeoutSeconds", Int32),
]);
const HOOK: Type = Object(&[("httpGet", PORT), ("tcpSocket", PORT)]);
const PORT: Type = Object(&[("port", Int32)]);

const VOLUME: Type = Object(&[
    ("awsElasticBlockStore", Object(&[("partition", Int32)])),
    ("configMap", Object(&[("defaultMode", Int32), ("items", KEYS)])),
    ("downwardAPI", Object(&[("defaultMode", Int32), ("items", DOWNWARD_FILES)])),
    ("emptyDir", Object(&[("sizeLimit", Quantity)])),
    ("ephemeral", Object(&[("volumeClaimTemplate", Object(&[("spec", Object(&[("resources", RESOURCES)]))]))])),
    ("fc", Object(&[("lun", Int32)])),
    ("gcePersistentDisk", Object(&[("partition", Int32)])),
    ("iscsi", Object(&[("lun", Int32)])),
    ("projected", Object(&[("defaultMode", Int32), ("sources", List(&PROJECTION))])),
    ("secret", Object(&[("defaultMode", Int32), ("items", KEYS)])),
]);
const PROJECTION: Type = Object(&[
    ("configMap", Object(&[("items", KEYS)])),
    ("downwardAPI", Object(&[("items", DOWNWARD_FILES)])),
    ("secret", Object(&[("items", KEYS)])),
]);
const KEYS: Type = List(&Object(&[("mode", Int32)]));
const DOWNWARD_FILES: Type = List(&Object(&[("mode", Int32), ("resourceFieldRef", RESOURCE_FIELD)]));
