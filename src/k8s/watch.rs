//! Keeps one watch open and says how it is doing, which kube's `watcher` cannot.

use std::{
    cell::Cell,
    ops::Range,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    api::{
        Api, Status, decode, from_error_body, status_error, throttle::Throttle, transport_error, without_server_text,
    },
    list::{Collection, OBJECT_LIMIT, Position},
};
use crate::k8s::error::ApiError;

/// Every renewal is an audited request, so watches are long. The range keeps them from ending together.
const LIFETIME_SECONDS: Range<u64> = 1800..3600;
/// Bookmarks come every minute. Two missed ones mean that the connection has died with no FIN.
const SILENCE_SECONDS: Range<u64> = 135..165;
/// A 200 does not prove a watch: the server can take 3 s to send an error down the stream.
const PROOF: Duration = Duration::from_secs(4);
/// A stream that ends sooner than this, with nothing in it, never worked.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(1);
/// Watches that end together come back at about 50 a second.
const SPREAD_PER_WATCH: Duration = Duration::from_millis(20);
const STARTS_AT_ONCE: usize = 8;
/// These are about the caller or the way to the server, so the watch can resume afterwards without a list.
const STATUSES_THAT_KEEP_THE_VERSION: [u16; 5] = [401, 403, 429, 502, 503];

pub enum WatchEvent<'a> {
    /// A list begins; objects that it does not apply are gone.
    Listing,
    Listed,
    Applied(&'a str),
    Deleted(&'a str),
    Alive,
    /// The watch is not open. The message holds none of the server's words, which may quote an object.
    Failed(ApiError),
}

/// What all watches share, so that together they stay gentle.
pub struct WatchLimiter {
    pub watches: Cell<u32>,
    /// While reviews fail too, they alone look for the server's return.
    pub api_answers: watch::Sender<bool>,
    starts: Throttle,
}

impl Default for WatchLimiter {
    fn default() -> Self {
        Self { watches: Cell::new(0), api_answers: watch::Sender::new(true), starts: Throttle::new(STARTS_AT_ONCE) }
    }
}

pub struct Watch<'a> {
    pub api: &'a Api,
    pub limiter: &'a WatchLimiter,
    pub collection: &'a Collection,
    /// Without it, one short page is listed, only to learn the version.
    pub wants_objects: bool,
    pub signal: &'a mut dyn FnMut(WatchEvent),
}

#[derive(Default)]
struct Progress {
    version: Option<String>,
    failures: u32,
    /// Nothing has come since a failure. A restored etcd answers our old version with silence for ever.
    doubt_version: bool,
    /// The last list outlasted its continue token. The next is one page, which needs no token.
    token_expired: bool,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Position,
}

impl Watch<'_> {
    pub async fn run(mut self) {
        let mut progress = Progress::default();
        loop {
            let mut pause = Duration::ZERO;
            let mut reported = false;
            if let Err(error) = self.attempt(&mut progress).await {
                // An old version is routine, unless a fresh list does not cure it.
                let routine = error.is(410) && progress.failures == 0;
                if error.status.is_some_and(|status| !STATUSES_THAT_KEEP_THE_VERSION.contains(&status)) {
                    progress.version = None;
                }
                let backoff = LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << progress.failures.min(8)));
                pause = backoff.max(error.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
                (progress.failures, progress.doubt_version) = (progress.failures + 1, true);
                if !routine {
                    (self.signal)(WatchEvent::Failed(error));
                    reported = true;
                }
            }
            sleep(pause).await;
            let mut api_answers = self.limiter.api_answers.subscribe();
            if !reported && !*api_answers.borrow() {
                // No end is routine during an outage, because the watch stays closed for as long as that lasts.
                let error = ApiError::new("the watch has ended, and resumes when the API server answers again");
                (self.signal)(WatchEvent::Failed(error));
            }
            drop(api_answers.wait_for(|answers| *answers).await);
            let spread = SPREAD_PER_WATCH * self.limiter.watches.get() * progress.failures.clamp(1, 4);
            sleep(spread.mul_f64(fastrand::f64())).await;
        }
    }

    async fn attempt(&mut self, progress: &mut Progress) -> Result<(), ApiError> {
        let starts = &self.limiter.starts;
        let body = starts.run(async || self.open(progress).await).await.map_err(without_server_text)?;
        if progress.failures == 0 {
            (self.signal)(WatchEvent::Alive);
        }
        self.follow(body, progress).await
    }

    async fn open(&mut self, progress: &mut Progress) -> Result<Body, ApiError> {
        let version = if let Some(version) = &progress.version {
            version
        } else {
            (self.signal)(WatchEvent::Listing);
            let listed = self.list(progress.token_expired).await;
            progress.token_expired = listed.as_ref().is_err_and(|error| error.is(410));
            let version = listed?;
            (self.signal)(WatchEvent::Listed);
            progress.doubt_version = false;
            progress.version.insert(version)
        };
        let call =
            self.collection.call("PartialObjectMetadata").query("watch", "true").query("allowWatchBookmarks", "true");
        let call = call
            .query("resourceVersion", version)
            .query("timeoutSeconds", &fastrand::u64(LIFETIME_SECONDS).to_string());
        self.api.stream(&call).await
    }

    /// Returns the version to watch from.
    async fn list(&mut self, in_one_page: bool) -> Result<String, ApiError> {
        let in_pages_of = |page_size| Collection { page_size, ..self.collection.clone() };
        if !self.wants_objects {
            return Ok(in_pages_of(1).page(self.api, "", &mut |_| ()).await?.resource_version);
        }
        let collection = in_pages_of(if in_one_page { 0 } else { self.collection.page_size });
        collection.list(self.api, &mut |object| (self.signal)(WatchEvent::Applied(object))).await
    }

    /// Reads until the stream ends. `Ok` is a routine end, after which the watch resumes.
    async fn follow(&mut self, mut body: Body, progress: &mut Progress) -> Result<(), ApiError> {
        let opened = Instant::now();
        let mut delivered = false;
        let mut pending = Vec::new();
        let cut = loop {
            let patience =
                if progress.failures > 0 { PROOF } else { Duration::from_secs(fastrand::u64(SILENCE_SECONDS)) };
            let data = match timeout(patience, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) => break transport_error(&error),
                Ok(None) => break ApiError::new("the server ends the watch at once"),
                Err(_) if progress.failures > 0 => {
                    self.prove(progress);
                    continue;
                }
                Err(_) => {
                    progress.version.take_if(|_| progress.doubt_version);
                    return Ok(());
                }
            };
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                pending.extend_from_slice(piece);
                if pending.len() > OBJECT_LIMIT {
                    return Err(status_error(413, "a watch event is larger than any object can be"));
                }
                if piece.ends_with(b"\n") {
                    // Taken, not cleared: 600 watches must not each keep room for their largest event.
                    progress.version = Some(self.dispatch(&std::mem::take(&mut pending))?);
                    (delivered, progress.doubt_version) = (true, false);
                    self.prove(progress);
                }
            }
        };
        if !delivered && opened.elapsed() < SHORTEST_LIFE {
            return Err(cut);
        }
        if progress.failures > 0 {
            self.prove(progress);
        }
        Ok(())
    }

    fn prove(&mut self, progress: &mut Progress) {
        progress.failures = 0;
        (self.signal)(WatchEvent::Alive);
    }

    /// Returns the event's version.
    fn dispatch(&mut self, line: &[u8]) -> Result<String, ApiError> {
        let event: Event = decode(line)?;
        let object = event.object.get();
        match event.kind {
            "ERROR" => {
                let status: Status = decode(object.as_bytes())?;
                return Err(without_server_text(from_error_body(status.code, object.as_bytes())));
            }
            "ADDED" | "MODIFIED" if self.wants_objects => (self.signal)(WatchEvent::Applied(object)),
            "DELETED" if self.wants_objects => (self.signal)(WatchEvent::Deleted(object)),
            _ => {}
        }
        Ok(decode::<Versioned>(object.as_bytes())?.metadata.resource_version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_hundred_silent_watches_are_replaced_within_3_minutes() {
        assert!(Duration::from_secs(SILENCE_SECONDS.end) + SPREAD_PER_WATCH * 600 <= Duration::from_mins(3));
    }

    #[test]
    fn a_watch_is_not_proved_before_the_server_can_have_failed_it() {
        assert!(PROOF > Duration::from_secs(3));
    }
}
