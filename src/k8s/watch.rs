//! Keeps one watch open and reports whether it works, which kube's `watcher` does not.
//!
//! A watcher lists to get a resource version, watches from that version until the stream ends, and then resumes.
//! After a failure it backs off, and lists again if the version may be the cause.

mod limiter;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};

pub use self::limiter::WatchLimiter;
use super::{
    api::{Api, decode, from_error_event, status_error, without_server_text},
    list::{Collection, ListMetadata, OBJECT_LIMIT},
};
use crate::{
    backoff::Backoff,
    k8s::error::{ApiError, transport_error},
};

/// How long each watch request lasts. It is long because each is audited, and random so that they do not end together.
const LIFETIME_SECONDS: Range<u64> = 1800..3600;
/// How long a stream may be silent. Bookmarks come every minute, so two missed ones mean a dead stream.
/// On HTTP/2, pings show a dead connection sooner.
const IDLE_TIMEOUT_SECONDS: Range<u64> = 135..165;
/// After a failure, a stream must stay open this long to count as working. The server can send an error 3 s after
/// its 200.
const RECOVERY_TIME: Duration = Duration::from_secs(4);
/// A stream that ends sooner than this, with no event, counts as a failure.
const MIN_LIFETIME: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(500),
    factor: 2,
    longest: Duration::from_secs(8),
    longest_retry_after: Duration::from_mins(1),
};
/// Statuses that are about the client or the network, after which the watch can resume without a list.
const RESUMABLE_STATUSES: [u16; 5] = [401, 403, 429, 502, 503];

/// What a watcher reports to its caller. Objects are given as JSON.
pub enum WatchEvent<'a> {
    /// A list begins. Objects that are not `Applied` before `Listed` no longer exist.
    Listing,
    Listed,
    Applied(&'a str),
    Deleted(&'a str),
    /// The watch is open and works.
    Alive,
    /// The watch is not open. The message holds none of the server's words, which may quote an object.
    Failed(ApiError),
}

/// Lists and watches one collection.
pub struct Watcher<'a> {
    pub api: &'a Api,
    pub limiter: &'a WatchLimiter,
    pub collection: &'a Collection,
    /// Whether to report objects. If not, only one short page is listed, to get the resource version.
    pub wants_objects: bool,
    /// Called with each event.
    pub on_event: &'a mut dyn FnMut(WatchEvent),
}

/// What a watcher remembers from one attempt to the next.
#[derive(Default)]
struct ResumeState {
    /// The version to watch from. Without one, the next attempt lists first.
    resource_version: Option<String>,
    consecutive_failures: u32,
    /// No event has come since the last failure. A restored etcd accepts our old version and then sends nothing, so
    /// an idle timeout in this state leads to a new list.
    version_unconfirmed: bool,
    /// The last list's continue token expired. The next list is one page, which needs no token.
    continue_token_expired: bool,
    /// A list has been started. Only the first may come from the watch cache: the watch makes up for what that lacks,
    /// but a later one could take back what we have already seen.
    has_listed: bool,
}

/// One line of a watch stream. Unlike kube's `WatchEvent`, it borrows the object's JSON.
#[derive(Deserialize)]
struct RawEvent<'a> {
    #[serde(rename = "type")]
    event_type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// An object, of which only the resource version is used.
#[derive(Deserialize)]
struct VersionedObject {
    metadata: ListMetadata,
}

impl Watcher<'_> {
    /// Watches until the future is dropped.
    pub async fn run(mut self) {
        let mut state = ResumeState::default();
        loop {
            let mut delay = Duration::ZERO;
            let mut failure_reported = false;
            if let Err(error) = self.watch_once(&mut state).await {
                // An expired version is routine, unless a fresh list does not fix it.
                let is_routine = error.is(410) && state.consecutive_failures == 0;
                if error.status.is_some_and(|status| !RESUMABLE_STATUSES.contains(&status)) {
                    state.resource_version = None;
                }
                delay = BACKOFF.delay(state.consecutive_failures, error.retry_after);
                state.consecutive_failures += 1;
                state.version_unconfirmed = true;
                if !is_routine {
                    (self.on_event)(WatchEvent::Failed(error));
                    failure_reported = true;
                }
            }
            sleep(delay).await;
            let mut api_available = self.limiter.api_available.subscribe();
            if !failure_reported && !*api_available.borrow() {
                // Even a routine end is reported during an outage, because the watch stays closed until that is over.
                let error = ApiError::new("the watch has ended, and resumes when the API server answers again");
                (self.on_event)(WatchEvent::Failed(error));
            }
            // This cannot fail, since the limiter holds the sender.
            let _ = api_available.wait_for(|answers| *answers).await;
            self.limiter.wait_for_turn(state.consecutive_failures).await;
        }
    }

    /// Opens one stream and reads it to its end.
    async fn watch_once(&mut self, state: &mut ResumeState) -> Result<(), ApiError> {
        let starts = &self.limiter.starts;
        let body = starts.run(async || self.open(state).await).await.map_err(without_server_text)?;
        if state.consecutive_failures == 0 {
            (self.on_event)(WatchEvent::Alive);
        }
        self.read_stream(body, state).await
    }

    /// Sends the watch request, after a list if there is no version to resume from.
    async fn open(&mut self, state: &mut ResumeState) -> Result<Body, ApiError> {
        let version = if let Some(version) = &state.resource_version {
            version
        } else {
            (self.on_event)(WatchEvent::Listing);
            let listed = self.list(state).await;
            state.has_listed = true;
            state.continue_token_expired = listed.as_ref().is_err_and(|error| error.is(410));
            let version = listed?;
            (self.on_event)(WatchEvent::Listed);
            state.version_unconfirmed = false;
            state.resource_version.insert(version)
        };
        let request = self
            .collection
            .request("PartialObjectMetadata")
            .watch()
            .query("allowWatchBookmarks", "true")
            .query("resourceVersion", version)
            .query("timeoutSeconds", &fastrand::u64(LIFETIME_SECONDS).to_string());
        self.api.stream(&request).await
    }

    /// Lists the collection, and returns the version to watch from.
    async fn list(&mut self, state: &ResumeState) -> Result<String, ApiError> {
        let mut collection = self.collection.clone();
        if !self.wants_objects {
            collection.page_size = 1;
            return Ok(collection.page(self.api, "", &mut |_| ()).await?.resource_version);
        }
        collection.from_cache = !state.has_listed;
        if state.continue_token_expired {
            collection.page_size = 0;
        }
        collection.list(self.api, &mut |object| (self.on_event)(WatchEvent::Applied(object))).await
    }

    /// Reads events until the stream ends. `Ok` is a routine end, after which the watch resumes.
    ///
    /// Silence means two things. After a failure, [`RECOVERY_TIME`] with no error shows that the watch works again.
    /// Otherwise, [`IDLE_TIMEOUT_SECONDS`] with no bookmark shows that the stream is dead.
    async fn read_stream(&mut self, mut body: Body, state: &mut ResumeState) -> Result<(), ApiError> {
        let opened = Instant::now();
        let mut received_event = false;
        let mut line = Vec::new();
        let end_reason = loop {
            let is_recovering = state.consecutive_failures > 0;
            let limit =
                if is_recovering { RECOVERY_TIME } else { Duration::from_secs(fastrand::u64(IDLE_TIMEOUT_SECONDS)) };
            let data = match timeout(limit, body.frame()).await {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) => break transport_error(&error),
                Ok(None) => break ApiError::new("the server ends the watch at once"),
                Err(_) if is_recovering => {
                    self.mark_alive(state);
                    continue;
                }
                Err(_) => {
                    if state.version_unconfirmed {
                        state.resource_version = None;
                    }
                    return Ok(());
                }
            };
            for chunk in data.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(chunk);
                if line.len() > OBJECT_LIMIT {
                    return Err(status_error(413, "a watch event is larger than any object can be"));
                }
                if chunk.ends_with(b"\n") {
                    // The buffer is freed, so that 600 watches do not each keep one as large as their largest event.
                    state.resource_version = Some(self.handle_event(&std::mem::take(&mut line))?);
                    state.version_unconfirmed = false;
                    received_event = true;
                    self.mark_alive(state);
                }
            }
        };
        if !received_event && opened.elapsed() < MIN_LIFETIME {
            return Err(end_reason);
        }
        if state.consecutive_failures > 0 {
            self.mark_alive(state);
        }
        Ok(())
    }

    /// Reports that the watch works, and resets the backoff.
    fn mark_alive(&mut self, state: &mut ResumeState) {
        state.consecutive_failures = 0;
        (self.on_event)(WatchEvent::Alive);
    }

    /// Passes one event to the caller, and returns its resource version.
    fn handle_event(&mut self, line: &[u8]) -> Result<String, ApiError> {
        let event: RawEvent = decode(line)?;
        let object = event.object.get();
        match event.event_type {
            "ERROR" => return Err(without_server_text(from_error_event(object.as_bytes()))),
            "ADDED" | "MODIFIED" if self.wants_objects => (self.on_event)(WatchEvent::Applied(object)),
            "DELETED" if self.wants_objects => (self.on_event)(WatchEvent::Deleted(object)),
            _ => {}
        }
        Ok(decode::<VersionedObject>(object.as_bytes())?.metadata.resource_version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_does_not_recover_before_the_server_can_have_failed_it() {
        assert!(RECOVERY_TIME > Duration::from_secs(3));
    }
}
