//! Kubernetes' own kinds, so that `gen-rbac` needs no cluster to know them.

use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope, Resource, api, apiextensions_apiserver::pkg::apis};

use crate::spec::api_resources::{ApiResource, ApiResources};

/// Turns k8s-openapi's scope types into a value.
trait ResourceScope {
    const IS_CLUSTER_SCOPED: bool;
}

impl ResourceScope for ClusterResourceScope {
    const IS_CLUSTER_SCOPED: bool = true;
}

impl ResourceScope for NamespaceResourceScope {
    const IS_CLUSTER_SCOPED: bool = false;
}

fn resource<K: Resource<Scope: ResourceScope>>(short_names: &[&str]) -> ApiResource {
    ApiResource {
        group: K::GROUP.into(),
        version: K::VERSION.into(),
        plural: K::URL_PATH_SEGMENT.into(),
        name: K::KIND.into(),
        aliases: short_names.iter().map(|name| (*name).to_owned()).collect(),
        cluster_scoped: K::Scope::IS_CLUSTER_SCOPED,
        ..ApiResource::default()
    }
}

/// The built-in resources that operators commonly use, with kubectl's short names.
pub fn api_resources() -> ApiResources {
    use api::{admissionregistration::v1 as admission, apps::v1 as apps, core::v1 as core, rbac::v1 as rbac};
    let kinds = vec![
        resource::<core::ConfigMap>(&["cm"]),
        resource::<core::Endpoints>(&["ep"]),
        resource::<core::Event>(&["ev"]),
        resource::<core::Namespace>(&["ns"]),
        resource::<core::Node>(&["no"]),
        resource::<core::PersistentVolume>(&["pv"]),
        resource::<core::PersistentVolumeClaim>(&["pvc"]),
        resource::<core::Pod>(&["po"]),
        resource::<core::ResourceQuota>(&["quota"]),
        resource::<core::Secret>(&[]),
        resource::<core::Service>(&["svc"]),
        resource::<core::ServiceAccount>(&["sa"]),
        resource::<apps::DaemonSet>(&["ds"]),
        resource::<apps::Deployment>(&["deploy"]),
        resource::<apps::ReplicaSet>(&["rs"]),
        resource::<apps::StatefulSet>(&["sts"]),
        resource::<api::autoscaling::v2::HorizontalPodAutoscaler>(&["hpa"]),
        resource::<api::batch::v1::CronJob>(&["cj"]),
        resource::<api::batch::v1::Job>(&[]),
        resource::<api::coordination::v1::Lease>(&[]),
        resource::<api::networking::v1::Ingress>(&["ing"]),
        resource::<api::networking::v1::NetworkPolicy>(&["netpol"]),
        resource::<api::policy::v1::PodDisruptionBudget>(&["pdb"]),
        resource::<api::storage::v1::StorageClass>(&["sc"]),
        resource::<rbac::ClusterRole>(&[]),
        resource::<rbac::ClusterRoleBinding>(&[]),
        resource::<rbac::Role>(&[]),
        resource::<rbac::RoleBinding>(&[]),
        resource::<admission::MutatingWebhookConfiguration>(&[]),
        resource::<admission::ValidatingWebhookConfiguration>(&[]),
        resource::<apis::apiextensions::v1::CustomResourceDefinition>(&["crd", "crds"]),
    ];
    ApiResources { kinds }
}
