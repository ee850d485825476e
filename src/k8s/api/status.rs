//! What is passed on of an error that a server sent.
//!
//! A trouble's message can reach the log and `/statusz`, where no proxy's page and no object's contents belong.

use http::StatusCode;
use serde::Deserialize;

use crate::{k8s::error::ApiError, text::one_line};

/// The API server's words end with one of these. What follows is a webhook's or a policy's, and may quote the object.
const ADMISSION_DENIALS: [&str; 2] = ["denied the request", "denied request"];

/// A Kubernetes Status.
#[derive(Deserialize)]
pub struct Status {
    kind: String,
    #[serde(default)]
    pub code: u16,
    #[serde(default)]
    message: String,
}

pub fn status_error(status: u16, message: &str) -> ApiError {
    ApiError { status: Some(status), ..ApiError::new(one_line(message, 2000)) }
}

/// The trouble that an error response stands for. Only a Kubernetes Status gives its message.
pub fn from_error_body(code: u16, body: &[u8]) -> ApiError {
    match serde_json::from_slice::<Status>(body) {
        Ok(status) if status.kind == "Status" && !status.message.is_empty() => {
            status_error(code, without_admission_text(&status.message))
        }
        _ => status_error(code, name_of(code)),
    }
}

/// Replaces all that a server said by the name of the status code.
///
/// This is for reads of tenants' objects: an error in converting or decoding one quotes it, under several codes.
pub fn without_server_text(error: ApiError) -> ApiError {
    let Some(code) = error.status else { return error };
    let from_webhook = error.message.contains("conversion webhook");
    let message = if from_webhook { "the kind's conversion webhook fails" } else { name_of(code) };
    ApiError { message: message.into(), ..error }
}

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
