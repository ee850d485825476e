//! Decides when one resource's annotations are to be written.

use std::time::Duration;

use serde::Deserialize;

use super::{
    Cause, Judgement, Verdict,
    annotations::{Annotations, EXPIRES_AFTER},
    time::Millis,
};
use crate::backoff::Backoff;

/// A write before the operator's own first ones would make those conflict.
const LEFT_TO_THE_OPERATOR: Millis = 30_000;
const BACKOFF: Backoff = Backoff {
    first: Duration::from_secs(5),
    factor: 2,
    longest: Duration::from_mins(10),
    longest_retry_after: Duration::ZERO,
};

/// What a resource's annotations say now, and how our writes to it have gone.
#[derive(Default)]
pub struct Publication {
    /// `None` from our write until the watch delivers the next version.
    resource_version: Option<Box<str>>,
    /// The digest of its annotations.
    digest: u64,
    is_annotated: bool,
    has_current_stamp: bool,
    is_bad: bool,
    expiry: Option<Millis>,
    /// The digest of what this process last wrote.
    written: Option<u64>,
    /// Writes that were begun since the last that worked, or since the stamp changed.
    pub attempts: u32,
    retry_at: Millis,
}

/// What the decision needs to know of a resource.
pub struct Subject<'a> {
    pub stamp: &'a str,
    pub judgement: Judgement,
    pub by_status: Judgement,
    pub has_status: bool,
    pub created: Option<Millis>,
    /// We have watched this generation without a good verdict, but not yet for the whole deadline.
    pub is_within_deadline: bool,
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    resource_version: Box<str>,
    #[serde(default)]
    annotations: Annotations,
}

impl Publication {
    /// Records a new version of the object. A new stamp ends any back-off, since the edit may have fixed its cause.
    pub fn record_object(&mut self, json: &str, stamp: &str, has_new_stamp: bool) {
        let Ok(Object { metadata }) = serde_json::from_str(json) else { return };
        let Metadata { resource_version, annotations } = metadata;
        self.resource_version = Some(resource_version);
        self.digest = annotations.digest();
        self.is_annotated = !annotations.stamp.is_empty();
        self.has_current_stamp = annotations.stamp == stamp;
        self.is_bad = annotations.is_bad();
        self.expiry = annotations.expiry();
        if has_new_stamp {
            (self.attempts, self.retry_at) = (0, 0);
        }
    }

    pub fn is_annotated(&self) -> bool {
        self.is_annotated
    }

    /// The version to patch and the annotations to give it, if a write is due.
    pub fn due(&self, subject: Subject, now: Millis) -> Option<(&str, Annotations)> {
        let version = self.resource_version.as_deref().filter(|_| now >= self.retry_at)?;
        let is_new = subject.created.is_some_and(|created| now - created < LEFT_TO_THE_OPERATOR);
        // All three tools see a deletion for themselves.
        if is_new && !subject.has_status || subject.judgement.verdict == Verdict::Terminating {
            return None;
        }
        let is_within_deadline = subject.is_within_deadline;
        let [judgement, by_status] =
            [subject.judgement, subject.by_status].map(|judgement| held_back(judgement, is_within_deadline));
        let wanted = Annotations::new(subject.stamp, &judgement, &by_status, now);

        if wanted.digest() == self.digest {
            let is_fresh = |expiry| (now + EXPIRES_AFTER / 2..=now + 2 * EXPIRES_AFTER).contains(&expiry);
            return (!self.expiry.is_none_or(is_fresh)).then_some((version, wanted));
        }
        // An earlier sidecar may have known more than we do yet: it had its evidence, and had watched for longer.
        let is_inherited = self.is_bad && self.has_current_stamp && self.written != Some(self.digest);
        let may_still_hold = match self.expiry {
            Some(expiry) => wanted.expires.is_none() && (now..=now + EXPIRES_AFTER).contains(&expiry),
            None => judgement.verdict == Verdict::Progressing && is_within_deadline,
        };
        (!(is_inherited && may_still_hold)).then_some((version, wanted))
    }

    /// Counts a write as failed until it is known to have worked, so that no second one begins meanwhile.
    pub fn record_attempt(&mut self, annotations: &Annotations, now: Millis) {
        let delay = BACKOFF.delay(self.attempts, None);
        self.retry_at = now.saturating_add(delay.as_millis().try_into().unwrap_or(Millis::MAX));
        self.attempts += 1;
        // The watch may deliver the write before its answer comes.
        self.written = Some(annotations.digest());
    }

    /// Records that `version` is no longer the newest, because of our write or another's.
    pub fn record_replaced(&mut self, version: &str) {
        self.resource_version.take_if(|known| **known == *version);
        (self.attempts, self.retry_at) = (0, 0);
    }
}

/// While an edit waits, a bad verdict may be about the old spec. Published, it would fail the commit that fixes the job.
fn held_back(judgement: Judgement, is_within_deadline: bool) -> Judgement {
    if !(judgement.verdict.is_bad() && judgement.maybe_stale && is_within_deadline) {
        return judgement;
    }
    Judgement {
        verdict: Verdict::Progressing,
        cause: Cause::None,
        summary: "an edit is waiting, and the error in the status may be about the old spec",
        must_not_move: true,
        ..judgement
    }
}

#[cfg(test)]
mod tests;
