//! Reads from an object what the operator has done with it. The object may be whole, or metadata only.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    spec::{names::Namespace, profile::ReconcileMarker},
    state::{
        stalls::{ObjectEvent, ReconcileState},
        waiting::{Progress, ProgressEvent},
    },
};

/// The parts of an object that show what the operator has done with it.
#[derive(Deserialize)]
pub struct WatchedObject {
    pub metadata: WatchedMetadata,
    status: Option<RawStatus>,
}

/// The metadata that we use. Unlike `ObjectMeta`, it skips annotations and field sets, which are most of the bytes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchedMetadata {
    pub namespace: Namespace,
    pub name: String,
    pub(super) uid: String,
    #[serde(default)]
    generation: i64,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(default)]
    finalizers: Vec<String>,
    #[serde(default)]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Deserialize)]
struct ManagedFieldsEntry {
    subresource: Option<String>,
    /// When this manager last wrote. It is in UTC and whole seconds, so it sorts as text.
    time: Option<String>,
    #[serde(rename = "fieldsV1")]
    fields: Option<TopLevelFields>,
}

/// The parts of the object in which a manager owns a field.
#[derive(Deserialize)]
struct TopLevelFields {
    #[serde(rename = "f:spec")]
    spec: Option<IgnoredAny>,
    #[serde(rename = "f:status")]
    status: Option<IgnoredAny>,
}

impl ManagedFieldsEntry {
    fn is_status_subresource(&self) -> bool {
        self.subresource.as_deref() == Some("status")
    }

    fn wrote_spec(&self) -> bool {
        self.fields.as_ref().is_some_and(|fields| fields.spec.is_some())
    }

    fn wrote_status(&self) -> bool {
        self.is_status_subresource() || self.fields.as_ref().is_some_and(|fields| fields.status.is_some())
    }
}

/// The fields of an object's status. They are left unparsed, since a status can be large and few fields are read.
type RawStatus = BTreeMap<String, Box<RawValue>>;

impl WatchedObject {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// Reduces the object to whether it has the operator's marker, and whether its latest change has been taken up.
    /// `is_gone` says that it was deleted, or is no longer this operator's.
    pub fn into_events(self, marker: &ReconcileMarker, is_gone: bool) -> (ObjectEvent, ProgressEvent) {
        let state = if is_gone { ReconcileState::Gone } else { self.state(marker) };
        let progress = match state {
            ReconcileState::Gone => Progress::TakenUp,
            ReconcileState::Untouched => Progress::Behind,
            ReconcileState::Touched => self.progress_of_edit(),
        };
        let WatchedMetadata { namespace, name, uid, generation, .. } = self.metadata;
        (ObjectEvent { namespace, name, uid: uid.clone(), state }, ProgressEvent { uid, generation, progress })
    }

    pub(super) fn state(&self, marker: &ReconcileMarker) -> ReconcileState {
        let WatchedMetadata { finalizers, managed_fields, deletion_timestamp, .. } = &self.metadata;
        let has_marker = match marker {
            ReconcileMarker::Finalizer(name) => finalizers.contains(name),
            // A metadata-only watch has no status, but it does name whoever wrote one.
            ReconcileMarker::Status => {
                self.status.as_ref().is_some_and(|status| !status.is_empty())
                    || managed_fields.iter().any(ManagedFieldsEntry::is_status_subresource)
            }
        };
        match (deletion_timestamp, has_marker) {
            (Some(_), _) => ReconcileState::Gone,
            (None, true) => ReconcileState::Touched,
            (None, false) => ReconcileState::Untouched,
        }
    }

    /// Where there is no `observedGeneration` to read, the times of the last writes stand in for it. Remembering each
    /// object's generation would be exact, but would take memory for every settled object.
    fn progress_of_edit(&self) -> Progress {
        let WatchedMetadata { generation, managed_fields, .. } = &self.metadata;
        if *generation <= 1 {
            return Progress::TakenUp;
        }
        if let Some(observed) = self.observed_generation() {
            return if observed < *generation { Progress::Behind } else { Progress::TakenUp };
        }
        let last_write = |wrote: fn(&ManagedFieldsEntry) -> bool| {
            managed_fields.iter().filter(|entry| wrote(entry)).filter_map(|entry| entry.time.as_deref()).max()
        };
        match (last_write(ManagedFieldsEntry::wrote_spec), last_write(ManagedFieldsEntry::wrote_status)) {
            (_, None) => Progress::Unknown,
            (Some(spec), Some(status)) if spec > status => Progress::SpecIsNewer,
            _ => Progress::TakenUp,
        }
    }

    pub(super) fn observed_generation(&self) -> Option<i64> {
        self.status.as_ref()?.get("observedGeneration")?.get().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn write(field: &str, second: u8) -> Value {
        json!({"time": format!("2026-09-01T12:00:{second:02}Z"), "fieldsV1": {field: {}}})
    }

    #[test]
    fn an_edit_waits_until_its_generation_is_observed_or_else_until_a_status_is_written() {
        let (spec, status, labels) = ("f:spec", "f:status", "f:metadata");
        let cases = [
            (1, None, vec![write(spec, 5)], Progress::TakenUp),
            (2, Some(1), vec![write(spec, 5), write(status, 6)], Progress::Behind),
            (2, Some(2), vec![write(spec, 5), write(status, 4)], Progress::TakenUp),
            (2, None, vec![write(spec, 1), write(status, 4), write(spec, 5)], Progress::SpecIsNewer),
            (2, None, vec![write(spec, 5), write(status, 5)], Progress::TakenUp),
            (2, None, vec![write(spec, 5), write(status, 6), write(labels, 7)], Progress::TakenUp),
            (2, None, vec![write(spec, 5)], Progress::Unknown),
            (2, None, vec![], Progress::Unknown),
        ];
        for (generation, observed, writes, expected) in cases {
            let metadata = json!({
                "namespace": "a", "name": "b", "uid": "c",
                "finalizers": ["x"], "generation": generation, "managedFields": writes,
            });
            let json = json!({"metadata": metadata, "status": {"observedGeneration": observed}}).to_string();
            let progress = |finalizer: &str, is_gone| {
                let marker = ReconcileMarker::Finalizer(finalizer.into());
                WatchedObject::parse(&json).unwrap().into_events(&marker, is_gone).1.progress
            };
            assert_eq!(progress("x", false), expected, "{json}");
            assert_eq!(progress("absent", false), Progress::Behind, "{json}");
            assert_eq!(progress("absent", true), Progress::TakenUp, "{json}");
        }
    }
}
