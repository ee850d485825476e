//! Sends a dry-run write through admission, and reads from the answer whether the operator's webhook works.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    api::{Api, ApiRequest, without_server_text},
    error::ApiError,
};
use crate::{
    spec::{
        names::Namespace,
        webhook::{Webhook, WriteVerb},
    },
    state::webhook::{DryRun, DryRunResult, WebhookFault},
};

/// How the API server begins its error when it gets no usable answer from a webhook. The webhook's name follows.
/// The Status has no structured form for this, and no webhook or policy can choose how the message begins.
const CALL_FAILED: &str = "Internal error occurred: failed calling webhook \"";
/// How it begins when a webhook has answered with a refusal.
const DENIED: &str = "admission webhook \"";

pub async fn dry_run(api: &Api, webhook: &Webhook, operator_namespace: &Namespace, write: &DryRun) -> DryRunResult {
    let request = match request(api, webhook, write).await {
        Ok(Some(request)) => request,
        Ok(None) => return DryRunResult::NoObject,
        Err(error) => return DryRunResult::Unanswered(without_server_text(error).to_string()),
    };
    match api.fetch_once(&request.query("dryRun", "All")).await {
        Ok(_) => DryRunResult::Admitted,
        Err(error) => result_of(error, webhook, operator_namespace, write.verb),
    }
}

/// Creates the profile's object, or writes an existing one back unchanged. `None` if there is no such object.
async fn request(api: &Api, webhook: &Webhook, write: &DryRun) -> Result<Option<ApiRequest>, ApiError> {
    #[derive(Deserialize)]
    struct Page {
        items: Vec<Value>,
    }
    let path = webhook.collection_path(&write.namespace);
    if write.verb == WriteVerb::Create {
        return Ok(Some(ApiRequest::send(Method::POST, path, &webhook.object)));
    }
    let page: Page = api.json(ApiRequest::get(&path).query("limit", "1")).await?;
    let Some(object) = page.items.first() else { return Ok(None) };
    let path = format!("{path}/{}", object["metadata"]["name"].as_str().unwrap_or_default());
    Ok(Some(if write.verb == WriteVerb::Patch {
        ApiRequest::send(Method::PATCH, path, &json!({}))
    } else {
        ApiRequest::send(Method::PUT, path, object)
    }))
}

/// What a failed write says about the webhook. The result holds none of the server's text but a webhook's name.
fn result_of(error: ApiError, webhook: &Webhook, operator_namespace: &Namespace, verb: WriteVerb) -> DryRunResult {
    let is_own = |name: &str| webhook.names.iter().any(|own| own == name);
    let name_after = |prefix| error.message.strip_prefix(prefix)?.split_once('"');
    if let Some((name, cause)) = name_after(CALL_FAILED) {
        let fault = fault_of(cause);
        return match service_namespace(cause) {
            _ if !is_own(name) => DryRunResult::Refused(format!("another webhook, {name}, fails")),
            Some(namespace) if namespace != operator_namespace.as_str() => {
                DryRunResult::Refused(format!("the webhook of another install, in {namespace}, fails"))
            }
            // A tenant must not be able to fail the pod with an object that trips the webhook.
            _ if fault == WebhookFault::BadResponse && verb != WriteVerb::Create => {
                DryRunResult::Refused("the webhook cannot handle the tenant's object".into())
            }
            _ => DryRunResult::WebhookFailed(fault),
        };
    }
    match name_after(DENIED) {
        Some((name, _)) if is_own(name) => DryRunResult::Answered,
        Some((name, _)) => DryRunResult::Refused(format!("another webhook, {name}, refuses it")),
        None if error.is(403) && error.message.contains(&format!("cannot {} resource", verb.as_str())) => {
            DryRunResult::NotAllowed
        }
        None if error.is_refusal() && error.status < Some(500) && !error.is(409) => {
            DryRunResult::Refused(format!("it is refused ({})", without_server_text(error)))
        }
        None => DryRunResult::Unanswered(without_server_text(error).to_string()),
    }
}

/// Reads the error of the API server's HTTP client, which follows the webhook's name.
fn fault_of(cause: &str) -> WebhookFault {
    let has = |words: &[&str]| words.iter().any(|word| cause.contains(word));
    if cause.starts_with(": could not get REST client") {
        WebhookFault::CertificateUntrusted
    } else if !cause.starts_with(": failed to call webhook: Post \"") {
        WebhookFault::BadResponse
    } else if has(&["certificate has expired"]) {
        WebhookFault::CertificateExpired
    } else if has(&["x509: ", "tls: "]) {
        WebhookFault::CertificateUntrusted
    } else if has(&["deadline exceeded", "Timeout exceeded", "i/o timeout", "handshake timeout"]) {
        WebhookFault::Timeout
    } else {
        WebhookFault::NoConnection
    }
}

/// The namespace of the Service that the API server called. Every install's webhook has the same name.
fn service_namespace(cause: &str) -> Option<&str> {
    let url = cause.strip_prefix(": failed to call webhook: Post \"https://")?;
    let host = url.split([':', '/']).next()?;
    Some(host.strip_suffix(".svc")?.split_once('.')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{k8s::api::status_error, operators};

    const OWN: &str = "mutationwebhook.flink.apache.org";

    fn result(code: u16, message: &str, verb: WriteVerb) -> DryRunResult {
        let webhook = operators::DEFAULT.profile().unwrap().webhook.unwrap();
        result_of(status_error(code, message), &webhook, &"flink-system".parse().unwrap(), verb)
    }

    fn call_failed(name: &str, namespace: &str, cause: &str) -> String {
        let url = format!("https://hook.{namespace}.svc:443/mutate?timeout=10s");
        format!("{CALL_FAILED}{name}\": failed to call webhook: Post \"{url}\": {cause}")
    }

    #[test]
    fn each_error_of_the_api_server_has_its_fault() {
        let table = [
            ("no endpoints available for service \"hook\"", WebhookFault::NoConnection),
            ("dial tcp 10.0.0.1:443: connect: connection refused", WebhookFault::NoConnection),
            ("EOF", WebhookFault::NoConnection),
            ("context deadline exceeded", WebhookFault::Timeout),
            ("net/http: TLS handshake timeout", WebhookFault::Timeout),
            ("tls: failed to verify certificate: x509: certificate has expired", WebhookFault::CertificateExpired),
            ("x509: certificate signed by unknown authority", WebhookFault::CertificateUntrusted),
        ];
        for (cause, fault) in table {
            let message = call_failed(OWN, "flink-system", cause);
            assert_eq!(result(500, &message, WriteVerb::Create), DryRunResult::WebhookFailed(fault), "{cause}");
        }
    }

    #[test]
    fn nothing_that_others_write_can_blame_the_webhook() {
        let blame = call_failed(OWN, "flink-system", "EOF");
        let crash = format!("{CALL_FAILED}{OWN}\": failed to call webhook: an error on the server (\"x509: \")");
        let table = [
            (500, call_failed("tenant.example.com", "flink-system", &blame), WriteVerb::Create),
            (500, call_failed(OWN, "other-install", "EOF"), WriteVerb::Create),
            (500, format!("{DENIED}tenant.example.com\" denied the request: {blame}"), WriteVerb::Create),
            (422, format!("FlinkDeployment \"a\" is invalid: {blame}"), WriteVerb::Patch),
            (500, crash.clone(), WriteVerb::Patch),
        ];
        for (code, message, verb) in table {
            let DryRunResult::Refused(why) = result(code, &message, verb) else { panic!("{message}") };
            assert!(!why.contains("EOF"), "{why}");
        }
        assert_eq!(result(500, &crash, WriteVerb::Create), DryRunResult::WebhookFailed(WebhookFault::BadResponse));
    }
}
