//! Lists Flink resources from a cluster.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::Resource;
use crate::{
    cluster::{api::Api, list::Collection},
    flink::{API_VERSION, Kind},
    input::Object,
    judge::trouble::Trouble,
    requirements::names::Place,
};

#[derive(Default)]
pub struct Fetched {
    pub resources: Vec<Resource>,
    /// FlinkDeployments outside the selector, which those inside may depend on.
    pub relatives: Vec<Resource>,
    /// Kinds that could not be listed. One whose CRD is not installed is not among them.
    pub troubles: Vec<(Kind, Trouble)>,
    pub any_kind_is_served: bool,
}

pub async fn fetch(api: &Api, places: &BTreeSet<Place>, selector: &str) -> Fetched {
    let list = async |place: &Place, kind: Kind, selector: &str| {
        let collection = Collection { selector: selector.into(), ..Collection::of(API_VERSION, kind.plural(), place) };
        let mut found = Vec::new();
        let listed =
            collection.list(api, &mut |json| found.extend(Resource::read(&Object::json(json, kind.name())))).await;
        (kind, listed.map(|_| found))
    };
    let mut fetched = Fetched::default();
    let lists = places.iter().flat_map(|place| Kind::ALL.map(|kind| list(place, kind, selector)));
    let mut resources = fetched.take(join_all(lists).await);
    if !selector.is_empty()
        && resources.iter().any(|resource| matches!(resource.kind, Kind::SessionJob | Kind::BlueGreen))
    {
        fetched.relatives = fetched.take(join_all(places.iter().map(|place| list(place, Kind::Deployment, ""))).await);
    }
    fetched.resources.append(&mut resources);
    fetched
}

impl Fetched {
    fn take(&mut self, lists: Vec<(Kind, Result<Vec<Resource>, Trouble>)>) -> Vec<Resource> {
        let mut resources = Vec::new();
        for (kind, list) in lists {
            self.any_kind_is_served |= list.is_ok();
            match list {
                Ok(mut found) => resources.append(&mut found),
                Err(trouble) if trouble.is(404) => {}
                Err(trouble) => self.troubles.push((kind, trouble)),
            }
        }
        resources
    }
}
