//! The objects that were created or edited, and that the operator has not taken up.
//!
//! An open watch outlives its permission, so such an object may be the first sign of a denial. `review::priority` has
//! its namespace reviewed ahead of its turn. Nothing is kept of an object once the operator has taken it up.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::watches::WatchId;
use crate::index::Index;

/// A working operator takes up a change within this time, so no review is due before it has passed.
const TIME_TO_TAKE_UP: Duration = Duration::from_secs(2);
/// For this long a change counts as recent. Healthy Flink jobs can lag for good, so there has to be an end.
const RECENT_FOR: Duration = Duration::from_mins(2);

/// Whether the operator has taken up the latest change of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has, or the object is gone.
    TakenUp,
    /// The object has no marker, or its `observedGeneration` is behind.
    Behind,
    /// Its spec is newer than its status. The operator may have found nothing to write.
    SpecIsNewer,
    /// It has been edited and has no status, so nothing will show when the operator takes it up.
    Unknown,
}

/// What a watch shows of one object's progress.
pub struct ProgressEvent {
    pub uid: String,
    pub generation: i64,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug)]
pub struct WaitingObject {
    generation: i64,
    pub progress: Progress,
    /// When we saw the change.
    pub since: Instant,
    /// A list brought it, so the change may be much older than `since`.
    pub is_from_list: bool,
}

impl WaitingObject {
    /// Whether the operator has had its time.
    pub fn is_overdue(&self, now: Instant) -> bool {
        now >= self.since + TIME_TO_TAKE_UP
    }

    /// Whether a review that ended at `reviewed_at` came after the operator had had its time.
    pub fn is_covered_by(&self, reviewed_at: Option<Instant>) -> bool {
        reviewed_at.is_some_and(|at| self.is_overdue(at))
    }

    pub fn is_recent(&self, now: Instant) -> bool {
        now < self.since + RECENT_FOR
    }
}

#[derive(Debug, Default)]
pub struct WaitingObjects {
    /// By UID. A watch has an entry only while it lists, or while one of its objects waits.
    by_watch: BTreeMap<WatchId, Index<String, WaitingObject>>,
}

impl WaitingObjects {
    /// `reviewed_at` says when the permissions of this watch's target were last reviewed.
    pub(super) fn record(
        &mut self,
        id: &WatchId,
        event: ProgressEvent,
        reviewed_at: impl FnOnce() -> Option<Instant>,
        now: Instant,
    ) {
        let ProgressEvent { uid, generation, progress } = event;
        if progress == Progress::TakenUp {
            if let Some(objects) = self.by_watch.get_mut(id) {
                objects.remove(&uid);
            }
            return;
        }
        let objects = self.by_watch.entry(id.clone()).or_default();
        let new = WaitingObject { generation, progress, since: now, is_from_list: objects.is_listing() };
        let object = match objects.get(&uid) {
            // A write of the status or of an annotation is no new change.
            Some(known) if known.generation == generation => WaitingObject { progress, ..*known },
            // An edit joins one that still awaits its review. Otherwise frequent edits would put that off for ever.
            Some(known) if !known.is_from_list && !known.is_covered_by(reviewed_at()) => {
                WaitingObject { generation, progress, ..*known }
            }
            _ => new,
        };
        objects.insert(uid, object);
    }

    pub(super) fn begin_list(&mut self, id: &WatchId) {
        self.by_watch.entry(id.clone()).or_default().begin_list();
    }

    pub(super) fn end_list(&mut self, id: &WatchId) {
        if let Some(objects) = self.by_watch.get_mut(id) {
            objects.end_list();
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&WatchId) -> bool) {
        self.by_watch.retain(|id, _| keep(id));
    }

    /// Drops the old changes that the operator may well have taken up. An object that is surely behind stays, so that
    /// a write of its status is not taken for an edit.
    pub(super) fn forget_old_changes(&mut self, now: Instant) {
        for objects in self.by_watch.values_mut() {
            let old =
                objects.iter().filter(|(_, object)| object.progress != Progress::Behind && !object.is_recent(now));
            for uid in old.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
                objects.remove(&uid);
            }
        }
        self.by_watch.retain(|_, objects| objects.is_listing() || !objects.is_empty());
    }

    pub fn iter(&self) -> impl Iterator<Item = (&WatchId, impl Iterator<Item = &WaitingObject>)> {
        self.by_watch.iter().map(|(id, objects)| (id, objects.iter().map(|(_, object)| object)))
    }
}
