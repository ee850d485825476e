//! Lists an operator's custom resources once, and keeps what each check on them needs.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use serde::{Deserialize, de::IgnoredAny};

use super::{OperatorResult, installation::Installation};
use crate::{
    input::RawObject,
    k8s::{api::Api, error::ApiError, list::Collection},
    operators::{CustomKind, Operator, job::JobNeeds},
    spec::names::{Namespace, Target},
    state::access::NamespacePhase,
    text::truncated_list,
    workloads::{KindRole, WorkloadRules, tracking::TrackedResource},
};

/// A selected installation, with what its config says about the jobs that it deploys.
pub(super) struct CheckedOperator<'a> {
    pub installation: &'a Installation,
    pub result: &'a OperatorResult,
    /// `None` if its config cannot be read, or has a mistake.
    pub job_defaults: Option<BTreeMap<String, String>>,
    /// Its label selector, if it has one.
    pub selector: Option<String>,
}

impl CheckedOperator<'_> {
    /// Whether it watches the namespace. If its config does not say, it may watch any.
    pub fn may_watch(&self, namespace: &Namespace) -> bool {
        self.result.scope.as_ref().is_none_or(|scope| scope.contains(namespace))
    }

    /// The namespace is being deleted, so no account and no binding can be created there.
    pub fn sees_terminating(&self, namespace: &Namespace) -> bool {
        let access = self.result.state.access.targets.get(&Target::In(namespace.clone()));
        access.is_some_and(|access| access.phase == NamespacePhase::Terminating)
    }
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

/// A resource that one operator deploys pods for.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub object: &'a CustomObject,
    pub operator: &'a CheckedOperator<'a>,
    pub needs: &'a JobNeeds,
}

/// Names a few of the jobs, each once, and counts the rest.
pub(super) fn job_names(jobs: &[Job], name: fn(&CustomObject) -> String) -> String {
    truncated_list(jobs.iter().map(|job| name(job.object)).collect::<BTreeSet<_>>(), 5)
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

/// Lists every kind in every target. A kind whose CRD is not installed has no objects.
pub(super) async fn list(
    api: &Api,
    operator: &dyn Operator,
    checked: &[CheckedOperator<'_>],
    targets: &BTreeSet<Target>,
) -> Result<Vec<CustomObject>, ApiError> {
    let resources = operator.custom_resources();
    let list = async |(target, kind): (&Target, &CustomKind)| {
        let collection = Collection::of(resources.api_version, kind.plural, target);
        match list_kind(api, operator, checked, kind, collection).await {
            Err(error) if error.is(404) => Ok(Vec::new()),
            listed => listed,
        }
    };
    let collections = targets.iter().flat_map(|target| resources.kinds.iter().map(move |kind| (target, kind)));
    Ok(try_join_all(collections.map(list)).await?.into_iter().flatten().collect())
}

async fn list_kind(
    api: &Api,
    operator: &dyn Operator,
    checked: &[CheckedOperator<'_>],
    kind: &CustomKind,
    collection: Collection,
) -> Result<Vec<CustomObject>, ApiError> {
    let rules = operator.workloads();
    // An independent kind, such as a snapshot, is a record and not a job.
    let workload_kind = rules
        .into_iter()
        .flat_map(WorkloadRules::kinds)
        .find(|of| of.plural == kind.plural && of.role != KindRole::Independent);
    let deployers = if kind.is_job { checked } else { &[] };
    let selections = try_join_all(deployers.iter().map(|deployer| selected_by(api, deployer, &collection))).await?;
    let no_defaults = BTreeMap::new();

    let mut objects = Vec::new();
    let mut visit = |json: &str| {
        let Some((id, is_being_deleted)) = identify(json) else { return };
        let mut jobs = Vec::new();
        for (index, (deployer, selection)) in deployers.iter().zip(&selections).enumerate() {
            if deployer.may_watch(&id.namespace) && selection.as_ref().is_none_or(|selected| selected.contains(&id)) {
                let defaults = deployer.job_defaults.as_ref().unwrap_or(&no_defaults);
                jobs.push((index, operator.jobs().and_then(|jobs| jobs.job_needs(kind.plural, json, defaults))));
            }
        }
        let workload = workload_kind.and_then(|kind| rules?.read(&RawObject::json(json, kind.name)));
        objects.push(CustomObject {
            namespace: id.namespace,
            name: id.name,
            is_being_deleted,
            jobs,
            is_workload: workload_kind.is_some(),
            workload: workload.map(TrackedResource::unwatched),
        });
    };
    let metadata_only = !kind.is_job && workload_kind.is_none();
    Collection { metadata_only, ..collection }.list(api, &mut visit).await?;
    Ok(objects)
}

/// The objects that the operator's label selector matches, or `None` if it has none.
async fn selected_by(
    api: &Api,
    operator: &CheckedOperator<'_>,
    collection: &Collection,
) -> Result<Option<BTreeSet<Identifier>>, ApiError> {
    let Some(selector) = operator.selector.clone() else { return Ok(None) };
    let mut selected = BTreeSet::new();
    let collection = Collection { selector, metadata_only: true, ..collection.clone() };
    collection.list(api, &mut |json| selected.extend(identify(json).map(|(id, _)| id))).await?;
    Ok(Some(selected))
}
