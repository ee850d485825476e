//! Lists Flink resources from a cluster.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Resource;
use crate::{
    input::RawObject,
    k8s::{api::Api, error::ApiError, list::Collection},
    operators::flink::{API_VERSION, FlinkKind},
    spec::names::Target,
};

#[derive(Default)]
pub struct Fetched {
    pub resources: Vec<Resource>,
    /// FlinkDeployments outside the selector, which those inside may depend on.
    pub relatives: Vec<Resource>,
    /// Kinds that could not be listed. One whose CRD is not installed is not among them.
    pub troubles: Vec<(FlinkKind, ApiError)>,
    pub any_kind_is_served: bool,
}

pub async fn fetch(api: &Api, places: &BTreeSet<Target>, selector: &str) -> Fetched {
    let list = async |place: &Target, kind: FlinkKind, selector: &str| {
        let collection = Collection { selector: selector.into(), ..Collection::of(API_VERSION, kind.plural(), place) };
        let mut found = Vec::new();
        let listed =
            collection.list(api, &mut |json| found.extend(Resource::read(&RawObject::json(json, kind.name())))).await;
        (kind, listed.map(|_| found))
    };
    let mut fetched = Fetched::default();
    let lists = places.iter().flat_map(|place| FlinkKind::ALL.map(|kind| list(place, kind, selector)));
    let mut resources = fetched.take(join_all(lists).await);
    if !selector.is_empty()
        && resources.iter().any(|resource| matches!(resource.kind, FlinkKind::SessionJob | FlinkKind::BlueGreen))
    {
        fetched.relatives =
            fetched.take(join_all(places.iter().map(|place| list(place, FlinkKind::Deployment, ""))).await);
    }
    fetched.resources.append(&mut resources);
    fetched
}

impl Fetched {
    fn take(&mut self, lists: Vec<(FlinkKind, Result<Vec<Resource>, ApiError>)>) -> Vec<Resource> {
        let mut resources = Vec::new();
        for (kind, list) in lists {
            self.any_kind_is_served |= list.is_ok();
            match list {
                Ok(mut found) => resources.append(&mut found),
                Err(error) if error.is(404) => {}
                Err(error) => self.troubles.push((kind, error)),
            }
        }
        resources
    }
}
