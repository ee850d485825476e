//! The checks on Flink resources that no sidecar can make, because its account does not see that far.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use serde::Deserialize;

use super::Doctor;
use crate::{
    checklist::Check,
    cluster::list::Collection,
    flink::{API_VERSION, Kind},
    judge::trouble::Trouble,
    requirements::names::{Namespace, Place, Scope, object_name},
    text::some_of,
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
    pub(super) async fn examine_tenants(&self, served: &[Scope], every: Option<Vec<Scope>>) -> Vec<Check> {
        let everywhere = self.resources([Place::Cluster].into()).await;
        let title = "every Flink resource is in a namespace that an operator watches";
        let watched = match (&everywhere, every) {
            (Err(trouble), _) => Check::skipped(title, trouble),
            (_, None) => Check::skipped(title, "cannot tell which namespaces every operator watches"),
            (Ok(resources), Some(scopes)) => {
                let strays = resources.iter().filter(|found| !is_in(&scopes, found));
                match some_of(strays.map(|found| format!("{}/{}", found.metadata.namespace, found.metadata.name)), 5) {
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
            Err(_) if !served.is_empty() => self.resources(served.iter().flat_map(Scope::places).collect()).await,
            listed => listed,
        };
        let title = "every job's ServiceAccount exists";
        let in_scope =
            |resources: Vec<Resource>| resources.into_iter().filter(|found| served.is_empty() || is_in(served, found));
        let accounts = match async { self.missing_accounts(in_scope(resources?)).await }.await {
            Err(trouble) => Check::skipped(title, trouble),
            Ok(missing) if missing.is_empty() => Check::passed(title),
            Ok(missing) => Check::failed(
                title,
                format!("missing, so the job gets no pod: {}", some_of(missing, 5)),
                "create it, or correct spec.serviceAccount",
            ),
        };
        vec![watched, accounts]
    }

    async fn resources(&self, places: BTreeSet<Place>) -> Result<Vec<Resource>, Trouble> {
        let list = async |(place, plural): (&Place, &str)| {
            let mut found = Vec::new();
            let collection = Collection {
                metadata_only: plural != "flinkdeployments",
                ..Collection::of(API_VERSION, plural, place)
            };
            match collection.list(self.api, &mut |json| found.extend(serde_json::from_str::<Resource>(json))).await {
                Err(trouble) if !trouble.is(404) => Err(trouble),
                _ => Ok(found),
            }
        };
        let lists = places.iter().flat_map(|place| Kind::ALL.map(|kind| (place, kind.plural()))).map(list);
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    async fn missing_accounts(&self, resources: impl Iterator<Item = Resource>) -> Result<Vec<String>, Trouble> {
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
            Ok::<_, Trouble>((!exists).then(|| format!("{namespace}/{account} (used by {})", some_of(jobs, 2))))
        };
        Ok(try_join_all(users.into_iter().map(look)).await?.into_iter().flatten().collect())
    }
}

fn is_in(scopes: &[Scope], resource: &Resource) -> bool {
    scopes.iter().any(|scope| scope.contains(&resource.metadata.namespace))
}
