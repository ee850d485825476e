//! The checks on Flink resources that no sidecar can make, because its account does not see that far.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use serde::Deserialize;

use super::Doctor;
use crate::{
    doctor::checklist::Check,
    k8s::{error::ApiError, list::Collection},
    operators::flink::{API_VERSION, FlinkKind},
    spec::names::{Namespace, Target, WatchedNamespaces, object_name},
    text::truncated_list,
};

#[derive(Deserialize)]
struct Resource {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: Namespace,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    service_account: Option<String>,
}

impl Doctor<'_> {
    /// `served` are the scopes of the operators examined; `every` those of all operators, where that is known.
    pub(super) async fn examine_tenants(
        &self,
        served: &[WatchedNamespaces],
        every: Option<Vec<WatchedNamespaces>>,
    ) -> Vec<Check> {
        let everywhere = self.resources([Target::Cluster].into()).await;
        let title = "every Flink resource is in a namespace that an operator watches";
        let watched = match (&everywhere, every) {
            (Err(error), _) => Check::skipped(title, error),
            (_, None) => Check::skipped(title, "cannot tell which namespaces every operator watches"),
            (Ok(resources), Some(scopes)) => {
                let strays = resources.iter().filter(|found| !is_in(&scopes, found));
                match truncated_list(
                    strays.map(|found| format!("{}/{}", found.metadata.namespace, found.metadata.name)),
                    5,
                ) {
                    none if none.is_empty() => Check::passed(title),
                    strays => Check::failed(
                        title,
                        format!("nothing will ever act on {strays}"),
                        "add the namespace to the chart's watchNamespaces, or move the resource",
                    ),
                }
            }
        };
        let resources = match everywhere {
            Err(_) if !served.is_empty() => {
                self.resources(served.iter().flat_map(WatchedNamespaces::targets).collect()).await
            }
            listed => listed,
        };
        let title = "every job's ServiceAccount exists";
        let in_scope =
            |resources: Vec<Resource>| resources.into_iter().filter(|found| served.is_empty() || is_in(served, found));
        let accounts = match async { self.missing_accounts(in_scope(resources?)).await }.await {
            Err(error) => Check::skipped(title, error),
            Ok(missing) if missing.is_empty() => Check::passed(title),
            Ok(missing) => Check::failed(
                title,
                format!("missing, so the job gets no pod: {}", truncated_list(missing, 5)),
                "create it, or correct spec.serviceAccount",
            ),
        };
        vec![watched, accounts]
    }

    async fn resources(&self, targets: BTreeSet<Target>) -> Result<Vec<Resource>, ApiError> {
        let list = async |(target, plural): (&Target, &str)| {
            let mut found = Vec::new();
            let collection = Collection {
                metadata_only: plural != "flinkdeployments",
                ..Collection::of(API_VERSION, plural, target)
            };
            match collection.list(self.api, &mut |json| found.extend(serde_json::from_str::<Resource>(json))).await {
                Err(error) if !error.is(404) => Err(error),
                _ => Ok(found),
            }
        };
        let lists = targets.iter().flat_map(|target| FlinkKind::ALL.map(|kind| (target, kind.plural()))).map(list);
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    async fn missing_accounts(&self, resources: impl Iterator<Item = Resource>) -> Result<Vec<String>, ApiError> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        for Resource { metadata, spec } in resources {
            if let Some(account) = spec.service_account {
                users.entry((metadata.namespace, account)).or_default().push(metadata.name);
            }
        }
        let look = async |((namespace, account), jobs): ((Namespace, String), Vec<String>)| {
            // A tenant wrote the name, so it goes into a URL only if it is one.
            let exists =
                object_name(&account).is_ok() && !self.get(&namespace, "serviceaccounts", &account).await?.is_null();
            Ok::<_, ApiError>((!exists).then(|| format!("{namespace}/{account} (used by {})", truncated_list(jobs, 2))))
        };
        Ok(try_join_all(users.into_iter().map(look)).await?.into_iter().flatten().collect())
    }
}

fn is_in(scopes: &[WatchedNamespaces], resource: &Resource) -> bool {
    scopes.iter().any(|scope| scope.contains(&resource.metadata.namespace))
}
