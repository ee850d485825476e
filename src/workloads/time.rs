//! Wall-clock times, which verdicts compare with the timestamps in objects.

use std::time::SystemTime;

use k8s_openapi::jiff::Timestamp;

/// Milliseconds since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(Millis::MAX))
}

/// Parses an RFC 3339 time.
pub fn parse_time(text: &str) -> Result<Millis, String> {
    text.parse()
        .map(Timestamp::as_millisecond)
        .map_err(|_| "write a time with its zone, such as 2026-09-01T12:00:00Z".into())
}

/// Formats a time in RFC 3339, to the second.
pub fn format_time(time: Millis) -> Option<String> {
    Timestamp::from_second(time / 1000).ok().map(|time| time.to_string())
}
