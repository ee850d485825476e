//! Converts the server's error responses to [`ApiError`]s.
//!
//! An error's message can reach the log and `/statusz`, so it must hold no proxy's page and no object's contents.

use http::StatusCode;
use kube::core::{Status, response::StatusCause};
use serde::Deserialize;

use super::decode;
use crate::{
    k8s::error::{ApiError, StatusDetail},
    text::one_line,
};

/// The API server's own text ends with one of these. The rest is a webhook's or a policy's, and may quote the object.
const ADMISSION_DENIALS: [&str; 2] = ["denied the request", "denied request"];

/// A Status with its `kind`, which kube's type leaves out. The kind tells a Status from a proxy's JSON.
#[derive(Deserialize)]
struct ErrorBody {
    kind: String,
    #[serde(flatten)]
    status: Status,
}

/// An error with this HTTP status and message.
pub fn status_error(status: u16, message: &str) -> ApiError {
    ApiError { status: Some(status), ..ApiError::new(one_line(message, 2000)) }
}

/// Converts an error response. Only a Kubernetes Status has its message passed on.
pub fn from_error_body(code: u16, body: &[u8]) -> ApiError {
    match serde_json::from_slice::<ErrorBody>(body) {
        Ok(ErrorBody { kind, status }) if kind == "Status" && !status.message.is_empty() => {
            ApiError { detail: detail_of(&status), ..status_error(code, without_admission_text(&status.message)) }
        }
        _ => status_error(code, name_of(code)),
    }
}

/// Converts the object of a watch's `ERROR` event, which carries its own status code.
pub fn from_error_event(object: &[u8]) -> ApiError {
    match decode::<ErrorBody>(object) {
        Ok(body) => from_error_body(body.status.code, object),
        Err(error) => error,
    }
}

fn detail_of(status: &Status) -> StatusDetail {
    let Some(details) = &status.details else { return StatusDetail::Other };
    let requires_status_field =
        |cause: &StatusCause| cause.reason == "FieldValueRequired" && cause.field.starts_with("status.");
    if status.is_not_found() && details.group.is_empty() && details.kind == "namespaces" {
        StatusDetail::NamespaceNotFound
    } else if details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating") {
        StatusDetail::NamespaceTerminating
    } else if details.causes.iter().any(requires_status_field) {
        StatusDetail::StatusFieldRequired
    } else {
        StatusDetail::Other
    }
}

/// Replaces the server's message with the name of the status code.
///
/// This is for reads of tenants' objects: an error in converting or decoding one quotes it, under several codes.
pub fn without_server_text(error: ApiError) -> ApiError {
    let Some(code) = error.status else { return error };
    // The Status of a failed conversion has no reason or cause of its own, so only its text shows it.
    let from_webhook = error.message.contains("conversion webhook");
    let message = if from_webhook { "the kind's conversion webhook fails" } else { name_of(code) };
    ApiError { message: message.into(), ..error }
}

/// Cuts an admission denial after the webhook's or policy's name.
fn without_admission_text(message: &str) -> &str {
    let ends = ADMISSION_DENIALS.iter().filter_map(|denial| Some(message.find(denial)? + denial.len()));
    ends.min().map_or(message, |end| &message[..end])
}

fn name_of(code: u16) -> &'static str {
    StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or("unknown status")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str) -> ApiError {
        from_error_body(code, json!({"kind": "Status", "message": message}).to_string().as_bytes())
    }

    #[test]
    fn only_a_status_gives_its_message() {
        assert_eq!(status(500, "etcdserver: no leader").to_string(), "HTTP 500: etcdserver: no leader");
        for body in ["<html>hunter2</html>", r#"{"message":"hunter2"}"#, r#"{"kind":"Error","message":"hunter2"}"#, ""]
        {
            assert_eq!(from_error_body(502, body.as_bytes()).to_string(), "HTTP 502: Bad Gateway");
        }
    }

    #[test]
    fn the_detail_comes_from_the_structured_fields() {
        let required = |field| json!({"causes": [{"reason": "FieldValueRequired", "field": field}]});
        let table = [
            (404, json!({"kind": "namespaces", "name": "a"}), StatusDetail::NamespaceNotFound),
            (404, json!({"kind": "configmaps"}), StatusDetail::Other),
            (403, json!({"kind": "namespaces", "name": "a"}), StatusDetail::Other),
            (403, json!({"causes": [{"reason": "NamespaceTerminating"}]}), StatusDetail::NamespaceTerminating),
            (422, required("status.phase"), StatusDetail::StatusFieldRequired),
            (422, required("spec.status.phase"), StatusDetail::Other),
        ];
        for (code, details, expected) in table {
            let body = json!({"kind": "Status", "code": code, "message": "any text", "details": details});
            assert_eq!(from_error_body(code, body.to_string().as_bytes()).detail, expected, "{body}");
        }
    }

    #[test]
    fn a_webhook_or_policy_is_named_and_not_quoted() {
        let denials = [
            r#"admission webhook "check.example.com" denied the request"#,
            "ValidatingAdmissionPolicy 'a' with binding 'b' denied request",
        ];
        for denial in denials {
            assert_eq!(status(400, &format!("{denial}: hunter2 was denied the request")).message, denial);
        }
    }

    #[test]
    fn without_server_text_our_own_words_stay() {
        let conversion = status(429, "storage is (re)initializing: conversion webhook for a failed: hunter2");
        assert_eq!(without_server_text(conversion).to_string(), "HTTP 429: the kind's conversion webhook fails");
        assert_eq!(without_server_text(status(500, "cannot decode hunter2")).message, "Internal Server Error");
        assert_eq!(without_server_text(ApiError::new("no answer")), ApiError::new("no answer"));
    }
}
