//! Lists the resources that get verdicts from a cluster.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{KindRole, ResourceId, WorkloadKind, WorkloadResource, WorkloadRules, dependencies::Dependencies};
use crate::{
    input::RawObject,
    k8s::{api::Api, error::ApiError, list::Collection},
    spec::names::Target,
};

type Resources = Vec<Box<dyn WorkloadResource>>;

/// Which objects the API server is to send. The default is all.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    /// A label selector.
    pub selector: &'a str,
    pub name: Option<&'a str>,
}

impl Filter<'_> {
    pub(super) fn apply_to(self, collection: Collection) -> Collection {
        let field_selector = self.name.map(|name| format!("metadata.name={name}")).unwrap_or_default();
        Collection { selector: self.selector.into(), field_selector, ..collection }
    }
}

/// The result of listing every kind in every target.
#[derive(Default)]
pub struct Fetched {
    pub resources: Resources,
    /// Deployments that the selector leaves out, and that the selected resources depend on.
    pub related: Resources,
    /// Kinds that could not be listed. One whose CRD is not installed is not among them.
    pub errors: Vec<(&'static WorkloadKind, ApiError)>,
    pub any_kind_is_served: bool,
}

/// Lists the kinds of each operator in `targets`.
pub async fn fetch(
    api: &Api,
    operators: &[&dyn WorkloadRules],
    targets: &BTreeSet<Target>,
    filter: Filter<'_>,
) -> Fetched {
    let mut fetched = Fetched::default();
    for &rules in operators {
        let lists = targets
            .iter()
            .flat_map(|target| rules.kinds().iter().map(move |kind| list(api, rules, kind, target, filter)));
        let selected = fetched.merge(join_all(lists).await);

        let needs_deployments = selected.iter().any(|found| found.id().kind.role == KindRole::DependsOnDeployment);
        fetched.resources.extend(selected);
        if needs_deployments && !filter.selector.is_empty() {
            let kinds = rules.kinds().iter().filter(|kind| kind.role == KindRole::Deployment);
            let lists = kinds
                .flat_map(|kind| targets.iter().map(move |target| list(api, rules, kind, target, Filter::default())));
            let deployments = fetched.merge(join_all(lists).await);
            let dependencies = Dependencies::of(fetched.resources.iter().map(|found| &**found));
            let selected: BTreeSet<_> = fetched.resources.iter().map(|found| found.id()).collect();
            let is_related = |id: ResourceId| dependencies.includes(id) && !selected.contains(&id);
            fetched.related.extend(deployments.into_iter().filter(|found| is_related(found.id())));
        }
    }
    fetched
}

/// The answer to one list request.
struct KindList {
    kind: &'static WorkloadKind,
    result: Result<Resources, ApiError>,
}

async fn list(
    api: &Api,
    rules: &dyn WorkloadRules,
    kind: &'static WorkloadKind,
    target: &Target,
    filter: Filter<'_>,
) -> KindList {
    let collection = filter.apply_to(Collection::of(kind.api_version, kind.plural, target));
    let mut resources = Vec::new();
    let listed =
        collection.list(api, &mut |json| resources.extend(rules.read(&RawObject::json(json, kind.name)))).await;
    KindList { kind, result: listed.map(|_| resources) }
}

impl Fetched {
    /// Records the errors of `lists`, and returns their resources.
    fn merge(&mut self, lists: Vec<KindList>) -> Resources {
        let mut resources = Vec::new();
        for KindList { kind, result } in lists {
            match result {
                Ok(found) => {
                    self.any_kind_is_served = true;
                    resources.extend(found);
                }
                Err(error) if error.is(404) => {}
                Err(error) => self.errors.push((kind, error)),
            }
        }
        resources
    }
}
