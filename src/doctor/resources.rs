//! The checks on an operator's custom resources. No sidecar can make them, because its account may not read enough.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::ServiceAccount;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Doctor, checklist::Check, get_object};
use crate::{
    k8s::{error::ApiError, list::Collection},
    operators::{CustomKind, CustomResources, Operator},
    spec::names::{Namespace, Target, WatchedNamespaces, object_name},
    text::truncated_list,
};

/// What the checks need of one custom resource.
struct CustomObject {
    namespace: Namespace,
    name: String,
    service_account: Option<String>,
}

impl CustomObject {
    fn parse(kind: &CustomKind, json: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Object<'a> {
            metadata: Identifier,
            #[serde(default, borrow)]
            spec: BTreeMap<String, &'a RawValue>,
        }
        #[derive(Deserialize)]
        struct Identifier {
            namespace: Namespace,
            name: String,
        }
        let Object { metadata, spec } = serde_json::from_str(json).ok()?;
        let account_json = kind.service_account_field.and_then(|field| spec.get(field));
        let service_account = account_json.and_then(|json| serde_json::from_str(json.get()).ok());
        Some(Self { namespace: metadata.namespace, name: metadata.name, service_account })
    }

    fn is_in(&self, scopes: &[WatchedNamespaces]) -> bool {
        scopes.iter().any(|scope| scope.contains(&self.namespace))
    }
}

impl Doctor<'_> {
    /// Checks that every resource is watched, and that the ServiceAccounts that they name exist.
    ///
    /// `selected_scopes` are the namespaces that the selected installations watch. `all_scopes` are those of every
    /// installation in the cluster, where that is known.
    pub(super) async fn check_resources(
        &self,
        operator: &dyn Operator,
        selected_scopes: &[WatchedNamespaces],
        all_scopes: Option<&[WatchedNamespaces]>,
    ) -> Vec<Check> {
        let resources = operator.custom_resources();
        let mut listed = self.list_objects(&resources, [Target::Cluster].into()).await;

        let title = format!("every {} resource is in a namespace that an operator watches", operator.display_name());
        let mut checks = vec![match (&listed, all_scopes) {
            (Err(error), _) => Check::skipped(title, error),
            (_, None) => Check::skipped(title, "cannot tell which namespaces every operator watches"),
            (Ok(objects), Some(scopes)) => check_watched(title, &resources, objects, scopes),
        }];

        let Some(field) = resources.kinds.iter().find_map(|kind| kind.service_account_field) else { return checks };
        if listed.is_err() && !selected_scopes.is_empty() {
            let targets = selected_scopes.iter().flat_map(WatchedNamespaces::targets).collect();
            listed = self.list_objects(&resources, targets).await;
        }
        let missing = match listed {
            Ok(mut objects) => {
                objects.retain(|object| selected_scopes.is_empty() || object.is_in(selected_scopes));
                self.missing_service_accounts(objects).await
            }
            Err(error) => Err(error),
        };
        let title = "every job's ServiceAccount exists";
        checks.push(match missing {
            Err(error) => Check::skipped(title, error),
            Ok(missing) if missing.is_empty() => Check::passed(title),
            Ok(missing) => Check::failed(
                title,
                format!("missing, so the job gets no pod: {}", truncated_list(missing, 5)),
                format!("create it, or correct spec.{field}"),
            ),
        });
        checks
    }

    /// Lists every kind in every target. A kind whose CRD is not installed has no objects.
    async fn list_objects(
        &self,
        resources: &CustomResources,
        targets: BTreeSet<Target>,
    ) -> Result<Vec<CustomObject>, ApiError> {
        let list = async |(target, kind): (&Target, &CustomKind)| {
            let mut objects = Vec::new();
            let collection = Collection {
                metadata_only: kind.service_account_field.is_none(),
                ..Collection::of(resources.api_version, kind.plural, target)
            };
            match collection.list(self.api, &mut |json| objects.extend(CustomObject::parse(kind, json))).await {
                Err(error) if !error.is(404) => Err(error),
                _ => Ok(objects),
            }
        };
        let collections = targets.iter().flat_map(|target| resources.kinds.iter().map(move |kind| (target, kind)));
        Ok(try_join_all(collections.map(list)).await?.into_iter().flatten().collect())
    }

    /// Describes each ServiceAccount that one of `objects` names and that does not exist.
    async fn missing_service_accounts(&self, objects: Vec<CustomObject>) -> Result<Vec<String>, ApiError> {
        let mut users_by_account = BTreeMap::<_, Vec<_>>::new();
        for object in objects {
            if let Some(account) = object.service_account {
                users_by_account.entry((object.namespace, account)).or_default().push(object.name);
            }
        }
        let describe_if_missing = async |((namespace, account), users): ((Namespace, String), Vec<String>)| {
            // A tenant wrote the name, so it goes into a URL only if it is a valid one.
            if object_name(&account).is_ok()
                && get_object::<ServiceAccount>(self.api, &namespace, &account).await?.is_some()
            {
                return Ok::<_, ApiError>(None);
            }
            Ok(Some(format!("{namespace}/{account} (used by {})", truncated_list(users, 2))))
        };
        Ok(try_join_all(users_by_account.into_iter().map(describe_if_missing)).await?.into_iter().flatten().collect())
    }
}

/// Fails if one of `objects` is outside all of `scopes`.
fn check_watched(
    title: String,
    resources: &CustomResources,
    objects: &[CustomObject],
    scopes: &[WatchedNamespaces],
) -> Check {
    let unwatched = objects.iter().filter(|object| !object.is_in(scopes));
    let names = truncated_list(unwatched.map(|object| format!("{}/{}", object.namespace, object.name)), 5);
    if names.is_empty() {
        return Check::passed(title);
    }
    let fix = format!("add the namespace to {}, or move the resource", resources.namespaces_setting);
    Check::failed(title, format!("nothing will ever act on {names}"), fix)
}
