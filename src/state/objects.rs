//! Objects that the operator cannot read. One is enough to stop it for every tenant, and to keep it from starting.

use std::{collections::BTreeMap, fmt};

use crate::{spec::names::Namespace, state::watches::WatchId};

/// Finds the objects of one kind that an operator cannot read.
pub struct ObjectCheck {
    pub unreadable_field: FindField,
    /// The operator reads every object of this kind, also those outside its label selector.
    pub ignores_selector: bool,
}

/// Takes an object as JSON, and names the field at fault. Its words hold nothing from the object.
type FindField = Box<dyn Fn(&str) -> Option<String> + Send>;

/// By resource, such as `deployments.apps`.
pub type ObjectChecks = BTreeMap<String, ObjectCheck>;

/// The field at fault, by the object's namespace and name.
type Faults = BTreeMap<(Namespace, String), String>;

/// What has been found in each collection that is checked.
#[derive(Debug, Default)]
pub struct Objects {
    collections: BTreeMap<WatchId, Collection>,
    /// Rises when an unreadable object is corrected or deleted.
    pub fixed: u64,
}

#[derive(Debug, Default)]
struct Collection {
    faults: Faults,
    /// What the list that is under way has found. It replaces `faults` when the list is complete.
    listing: Option<Faults>,
}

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

impl Objects {
    /// Until the list ends, the collection counts as unchecked.
    pub fn begin_list(&mut self, id: &WatchId) {
        self.collections.entry(id.clone()).or_default().listing = Some(Faults::new());
    }

    pub fn end_list(&mut self, id: &WatchId) {
        if let Some(collection) = self.collections.get_mut(id)
            && let Some(listed) = collection.listing.take()
        {
            self.fixed += u64::from(collection.faults.keys().any(|object| !listed.contains_key(object)));
            collection.faults = listed;
        }
    }

    /// Takes the present state of one object. `field` is `None` if it is readable or gone.
    pub fn record(&mut self, id: &WatchId, namespace: &Namespace, name: &str, field: Option<String>) {
        let Some(collection) = self.collections.get_mut(id) else { return };
        let faults = collection.listing.as_mut().unwrap_or(&mut collection.faults);
        let key = (namespace.clone(), name.to_owned());
        if let Some(field) = field {
            faults.insert(key, field);
        } else if faults.remove(&key).is_some() {
            self.fixed += 1;
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&WatchId) -> bool) {
        self.collections.retain(|id, _| keep(id));
    }

    pub fn unreadable(&self) -> impl Iterator<Item = UnreadableObject<'_>> {
        self.collections.iter().flat_map(|(id, collection)| {
            let resource = &id.resource;
            collection.faults.iter().map(|((namespace, name), field)| UnreadableObject {
                resource,
                namespace,
                name,
                field,
            })
        })
    }

    /// The collections whose list has not ended.
    pub fn unchecked(&self) -> impl Iterator<Item = &WatchId> {
        self.collections.iter().filter(|(_, collection)| collection.listing.is_some()).map(|(id, _)| id)
    }
}
