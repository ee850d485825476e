//! Objects that the operator cannot read. One is enough to stop it for every tenant, and to keep it from starting.

use std::{collections::BTreeMap, fmt};

use super::watches::WatchId;
use crate::{index::Index, spec::names::Namespace};

/// Finds the objects of one kind that an operator cannot read.
pub struct ObjectCheck {
    pub unreadable_field: FindField,
    /// The operator reads every object of this kind, also those outside its label selector.
    pub ignores_selector: bool,
}

/// Takes an object as JSON, and names the field at fault. The text holds no value from the object.
type FindField = Box<dyn Fn(&str) -> Option<String> + Send>;

/// The checks by resource, such as `deployments.apps`.
pub type ObjectChecks = BTreeMap<String, ObjectCheck>;

#[derive(Debug, Default)]
pub struct UnreadableObjects {
    /// For each collection that is checked: the field at fault, by the object's namespace and name.
    collections: BTreeMap<WatchId, Index<(Namespace, String), String>>,
    /// How many have been corrected or deleted so far.
    pub fixed: u64,
}

/// Prints as `RESOURCE NAMESPACE/NAME (FIELD)`.
pub struct UnreadableObject<'a> {
    resource: &'a str,
    namespace: &'a Namespace,
    name: &'a str,
    field: &'a str,
}

impl fmt::Display for UnreadableObject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}/{} ({})", self.resource, self.namespace, self.name, self.field)
    }
}

impl UnreadableObjects {
    /// Until the list ends, the collection counts as unchecked.
    pub(super) fn begin_list(&mut self, id: &WatchId) {
        self.collections.entry(id.clone()).or_default().begin_list();
    }

    pub(super) fn end_list(&mut self, id: &WatchId) {
        if let Some(collection) = self.collections.get_mut(id) {
            self.fixed += collection.end_list() as u64;
        }
    }

    /// Records the present state of one object. `field` is `None` if it is readable or gone.
    pub(super) fn record(&mut self, id: &WatchId, namespace: Namespace, name: String, field: Option<String>) {
        let Some(collection) = self.collections.get_mut(id) else { return };
        let key = (namespace, name);
        if let Some(field) = field {
            collection.insert(key, field);
        } else if collection.remove(&key).is_some() {
            self.fixed += 1;
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&WatchId) -> bool) {
        self.collections.retain(|id, _| keep(id));
    }

    pub fn unreadable(&self) -> impl Iterator<Item = UnreadableObject<'_>> {
        self.collections.iter().flat_map(|(id, collection)| {
            let resource = &id.resource;
            collection.iter().map(|((namespace, name), field)| UnreadableObject { resource, namespace, name, field })
        })
    }

    /// The collections whose list has not ended.
    pub fn unchecked(&self) -> impl Iterator<Item = &WatchId> {
        self.collections.iter().filter(|(_, collection)| collection.is_listing()).map(|(id, _)| id)
    }
}
