//! Lists an operator's custom resources once, and keeps what each check on them needs.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{join, try_join_all};
use serde::{Deserialize, de::IgnoredAny};
use tokio::sync::OnceCell;

use super::configured::ConfiguredOperator;
use crate::{
    input::RawObject,
    k8s::{api::Api, error::ApiError, list::Collection},
    operators::{CustomKind, CustomResources, Operator, job::JobNeeds},
    spec::{
        api_resources::group_of,
        names::{Namespace, Target},
    },
    state::objects::ObjectCheck,
    workloads::{KindRole, WorkloadResource, WorkloadRules, rollouts::Rollouts, tracking::TrackedResource},
};

/// The way to the resources of one kind of operator, as the caller.
pub(super) struct Inventory<'a> {
    api: &'a Api,
    pub operator: &'a dyn Operator,
    /// Its selected installations.
    pub deployers: &'a [ConfiguredOperator<'a>],
    everywhere: OnceCell<Result<Listing, ApiError>>,
}

pub(super) struct Listing {
    pub objects: Vec<CustomObject>,
    /// The kinds, as `PLURAL.GROUP`, that have an object which the operator cannot read, or that are not served in
    /// the version that we list.
    pub kinds_in_doubt: BTreeSet<String>,
    pub rollouts: Rollouts,
}

/// One custom resource.
pub(super) struct CustomObject {
    pub namespace: Namespace,
    pub name: String,
    pub is_being_deleted: bool,
    /// What it needs under each operator that deploys it, by that operator's index. The needs are `None` if its spec
    /// cannot be read.
    pub jobs: Vec<(usize, Option<JobNeeds>)>,
    /// Whether its kind gets a verdict here.
    pub is_workload: bool,
    pub workload: Option<TrackedResource>,
}

impl CustomObject {
    /// `namespace/name`
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

impl<'a> Inventory<'a> {
    pub fn new(api: &'a Api, operator: &'a dyn Operator, deployers: &'a [ConfiguredOperator<'a>]) -> Self {
        Self { api, operator, deployers, everywhere: OnceCell::new() }
    }

    /// The resources of the whole cluster. Only the first call lists them.
    pub async fn everywhere(&self) -> &Result<Listing, ApiError> {
        self.everywhere.get_or_init(|| Box::pin(self.list([Target::Cluster].into()))).await
    }

    /// Lists every kind in every target, and the Deployments that run them. A kind with no CRD has no objects.
    pub async fn list(&self, targets: BTreeSet<Target>) -> Result<Listing, ApiError> {
        let CustomResources { api_version, kinds, .. } = self.operator.custom_resources();
        let group = group_of(api_version);
        let checks = self.operator.object_checks();
        let list = async |(target, kind): (&Target, &CustomKind)| {
            let resource = format!("{}.{group}", kind.plural);
            let collection = Collection::of(api_version, kind.plural, target);
            match self.list_kind(kind, collection, checks.get(&resource)).await {
                Ok((objects, are_readable)) => Ok((objects, (!are_readable).then_some(resource))),
                Err(error) if error.is(404) => Ok((Vec::new(), Some(resource))),
                Err(error) => Err(error),
            }
        };
        let collections = targets.iter().flat_map(|target| kinds.iter().map(move |kind| (target, kind)));
        let rules = Vec::from_iter(self.operator.workloads());
        let (lists, rollouts) =
            join(try_join_all(collections.map(list)), Rollouts::fetch(self.api, &rules, &targets, None)).await;
        let mut listing = Listing { objects: Vec::new(), kinds_in_doubt: BTreeSet::new(), rollouts };
        for (objects, kind_in_doubt) in lists? {
            listing.objects.extend(objects);
            listing.kinds_in_doubt.extend(kind_in_doubt);
        }
        Ok(listing)
    }

    /// The objects of one collection, and whether all of them pass `check`.
    async fn list_kind(
        &self,
        kind: &CustomKind,
        collection: Collection,
        check: Option<&ObjectCheck>,
    ) -> Result<(Vec<CustomObject>, bool), ApiError> {
        let rules = self.operator.workloads();
        // An independent kind, such as a snapshot, is a record and not a job.
        let workload_kind = rules
            .into_iter()
            .flat_map(WorkloadRules::kinds)
            .find(|of| of.plural == kind.plural && of.role != KindRole::Independent);
        let deployers = if kind.is_job { self.deployers } else { &[] };
        let selections = try_join_all(deployers.iter().map(|deployer| self.selected_by(deployer, &collection))).await?;
        let no_defaults = BTreeMap::new();

        let mut objects = Vec::new();
        let mut are_readable = true;
        let mut visit = |json: &str| {
            // What the workload has already read saves two more passes over the object.
            let workload = workload_kind.and_then(|kind| rules?.read(&RawObject::json(json, kind.name)));
            let readable = workload.as_deref().filter(|workload| workload.is_readable());
            are_readable &= readable.is_some() || check.is_none_or(|check| (check.unreadable_field)(json).is_none());
            let identified = readable.map_or_else(|| identify(json), identify_workload);
            let Some((id, is_being_deleted)) = identified else { return };

            let mut jobs = Vec::new();
            for (index, (deployer, selection)) in deployers.iter().zip(&selections).enumerate() {
                if deployer.may_watch(&id.namespace) && selection.as_ref().is_none_or(|selected| selected.contains(&id))
                {
                    let defaults = deployer.valid_config().map_or(&no_defaults, |config| &config.job_defaults);
                    jobs.push((
                        index,
                        self.operator.jobs().and_then(|jobs| jobs.job_needs(kind.plural, json, defaults)),
                    ));
                }
            }
            objects.push(CustomObject {
                namespace: id.namespace,
                name: id.name,
                is_being_deleted,
                jobs,
                is_workload: workload_kind.is_some(),
                workload: workload.map(TrackedResource::unwatched),
            });
        };
        let metadata_only = !kind.is_job && workload_kind.is_none() && check.is_none();
        Collection { metadata_only, ..collection }.list(self.api, &mut visit).await?;
        Ok((objects, are_readable))
    }

    /// The objects that the operator's label selector matches, or `None` if it has none.
    async fn selected_by(
        &self,
        deployer: &ConfiguredOperator<'_>,
        collection: &Collection,
    ) -> Result<Option<BTreeSet<Identifier>>, ApiError> {
        let Some(selector) = deployer.valid_config().and_then(|config| config.settings.selector.clone()) else {
            return Ok(None);
        };
        let mut selected = BTreeSet::new();
        let collection = Collection { selector, metadata_only: true, ..collection.clone() };
        collection.list(self.api, &mut |json| selected.extend(identify(json).map(|(id, _)| id))).await?;
        Ok(Some(selected))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identifier {
    namespace: Namespace,
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: Namespace,
    name: String,
    deletion_timestamp: Option<IgnoredAny>,
}

/// The identifier of an object, and whether it is being deleted.
fn identify(json: &str) -> Option<(Identifier, bool)> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    let Metadata { namespace, name, deletion_timestamp } = serde_json::from_str::<Object>(json).ok()?.metadata;
    Some((Identifier { namespace, name }, deletion_timestamp.is_some()))
}

fn identify_workload(workload: &dyn WorkloadResource) -> Option<(Identifier, bool)> {
    let id = workload.id();
    Some((Identifier { namespace: id.namespace.parse().ok()?, name: id.name.into() }, workload.is_being_deleted()))
}
