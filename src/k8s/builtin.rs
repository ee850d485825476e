//! Kubernetes' own kinds, so that `gen-rbac` needs no cluster to know them.

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope, Resource, api, apiextensions_apiserver::pkg::apis};

use crate::spec::api_resources::{ApiResource, ApiResources};

trait Scoped {
    const CLUSTER: bool;
}

impl Scoped for ClusterResourceScope {
    const CLUSTER: bool = true;
}

impl Scoped for NamespaceResourceScope {
    const CLUSTER: bool = false;
}

fn kind<K: Resource<Scope: Scoped>>(short_names: &[&str]) -> ApiResource {
    ApiResource {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        name: K::KIND.into(),
        aliases: short_names.iter().map(|name| (*name).to_owned()).collect(),
        cluster_scoped: K::Scope::CLUSTER,
        ..ApiResource::default()
    }
}

pub fn api_resources() -> ApiResources {
    use api::{admissionregistration::v1 as admission, apps::v1 as apps, core::v1 as core, rbac::v1 as rbac};
    let kinds = vec![
        kind::<core::ConfigMap>(&["cm"]),
        kind::<core::Endpoints>(&["ep"]),
        kind::<core::Event>(&["ev"]),
        kind::<core::Namespace>(&["ns"]),
        kind::<core::Node>(&["no"]),
        kind::<core::PersistentVolume>(&["pv"]),
        kind::<core::PersistentVolumeClaim>(&["pvc"]),
        kind::<core::Pod>(&["po"]),
        kind::<core::ResourceQuota>(&["quota"]),
        kind::<core::Secret>(&[]),
        kind::<core::Service>(&["svc"]),
        kind::<core::ServiceAccount>(&["sa"]),
        kind::<apps::DaemonSet>(&["ds"]),
        kind::<apps::Deployment>(&["deploy"]),
        kind::<apps::ReplicaSet>(&["rs"]),
        kind::<apps::StatefulSet>(&["sts"]),
        kind::<api::autoscaling::v2::HorizontalPodAutoscaler>(&["hpa"]),
        kind::<api::batch::v1::CronJob>(&["cj"]),
        kind::<api::batch::v1::Job>(&[]),
        kind::<api::coordination::v1::Lease>(&[]),
        kind::<api::networking::v1::Ingress>(&["ing"]),
        kind::<api::networking::v1::NetworkPolicy>(&["netpol"]),
        kind::<api::policy::v1::PodDisruptionBudget>(&["pdb"]),
        kind::<api::storage::v1::StorageClass>(&["sc"]),
        kind::<rbac::ClusterRole>(&[]),
        kind::<rbac::ClusterRoleBinding>(&[]),
        kind::<rbac::Role>(&[]),
        kind::<rbac::RoleBinding>(&[]),
        kind::<admission::MutatingWebhookConfiguration>(&[]),
        kind::<admission::ValidatingWebhookConfiguration>(&[]),
        kind::<apis::apiextensions::v1::CustomResourceDefinition>(&["crd", "crds"]),
    ];
    ApiResources { kinds }
}
