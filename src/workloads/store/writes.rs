//! The annotations that are due under `--publish`, and how their writes have gone.

use serde::{Deserialize, Serialize};

use super::{View, WorkloadStore};
use crate::{
    k8s::error::ApiError,
    spec::{api_resources::collection_path, names::Target},
    state::watches::WatchId,
    workloads::{annotations::Annotations, publication::Publication, rollout, time::now, turns::take_turns},
};

/// One patch of one resource.
pub struct Write {
    watch: WatchId,
    key: Box<str>,
    /// The resource's path in the API.
    pub path: String,
    pub resource_version: String,
    pub annotations: Annotations,
}

/// How the writes have ended so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteCounts {
    pub written: u64,
    /// The resource had changed or gone meanwhile, which is routine.
    pub conflicts: u64,
    pub refused: u64,
    /// Set if the last write that ended was refused. It has none of the server's words, which may quote the object.
    pub last_refusal: Option<String>,
}

impl WorkloadStore {
    /// At most `limit` writes. The namespaces take turns. A change comes before a healthy resource's first annotations,
    /// and both come before a retry.
    pub fn due_writes(&self, view: &View, limit: usize) -> Vec<Write> {
        let now = now();
        let mut due = Vec::new();
        self.for_each(view, |watch, tracked, index, is_complete| {
            if (view.is_fresh)(watch)
                && let Some(publication) = &tracked.publication
                && let Some(subject) = index.subject(tracked, is_complete)
            {
                let is_routine = subject.judgement.verdict.is_good() && !publication.is_annotated();
                if let Some((version, annotations)) = publication.due(subject, now) {
                    due.push(((publication.attempts, is_routine), watch, tracked.id(), version, annotations));
                }
            }
        });
        // Among equals the order is random, so that busy namespaces cannot keep another waiting for ever.
        fastrand::shuffle(&mut due);
        due.sort_by_key(|(urgency, ..)| *urgency);
        let chosen = take_turns(due, |(_, _, id, ..)| id.namespace).into_iter().take(limit);
        let writes = chosen.filter_map(|(_, watch, id, version, annotations)| {
            let collection =
                collection_path(id.kind.api_version, id.kind.plural, &Target::In(id.namespace.parse().ok()?));
            Some(Write {
                watch: watch.clone(),
                key: rollout::key(id.namespace, id.name),
                path: format!("{collection}/{}", id.name),
                resource_version: version.into(),
                annotations,
            })
        });
        writes.collect()
    }

    pub fn record_write_started(&mut self, write: &Write) {
        if let Some(publication) = self.publication(write) {
            publication.record_attempt(&write.annotations, now());
        }
    }

    pub fn record_write_ended(&mut self, write: &Write, result: Result<(), ApiError>) {
        let Some(counts) = &mut self.writes else { return };
        match result {
            Ok(()) => (counts.written, counts.last_refusal) = (counts.written + 1, None),
            Err(error) if error.is(409) || error.is(404) => counts.conflicts += 1,
            Err(error) => {
                counts.refused += 1;
                counts.last_refusal = Some(describe_refusal(write, &error));
                return;
            }
        }
        if let Some(publication) = self.publication(write) {
            publication.record_replaced(&write.resource_version);
        }
    }

    fn publication(&mut self, write: &Write) -> Option<&mut Publication> {
        self.watches.get_mut(&write.watch)?.get_mut(&write.key)?.publication.as_deref_mut()
    }
}

fn describe_refusal(write: &Write, error: &ApiError) -> String {
    let why = match error.status {
        Some(403) => {
            "HTTP 403: the account lacks `patch` (see `probe gen-rbac --publish`), or a policy forbids it".into()
        }
        Some(status) => format!("HTTP {status}, as from a webhook that is down or refuses its spec"),
        None => "no answer".into(),
    };
    format!("{} {}: {why}", write.watch.resource, write.key)
}
