//! The deployments that some resources take their verdicts from.

use std::collections::BTreeSet;

use super::{KindRole, ResourceId, WorkloadResource, rollout::key};

/// By [`key`].
pub struct Dependencies(BTreeSet<Box<str>>);

impl Dependencies {
    pub fn of<'a>(resources: impl Iterator<Item = &'a (dyn WorkloadResource + 'static)>) -> Self {
        let mut keys = BTreeSet::new();
        for resource in resources {
            keys.extend(resource.related_names().iter().map(|name| key(resource.id().namespace, name)));
        }
        Self(keys)
    }

    pub fn includes(&self, id: ResourceId) -> bool {
        !self.0.is_empty() && id.kind.role == KindRole::Deployment && self.0.contains(&key(id.namespace, id.name))
    }
}
