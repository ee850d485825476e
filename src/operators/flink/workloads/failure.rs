//! Reads `status.error`: one readable line, what kind of failure it is, and whose.

use serde_json::Value;

use crate::{text::one_line, workloads::Cause};

const LINE_LENGTH: usize = 300;

/// What `status.error` says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The error in one line. It can hold credentials.
    pub line: Option<String>,
    pub kind: FailureKind,
    pub cause: Cause,
}

/// The failures that have rules of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    InvalidSpec,
    /// The last checkpoint has no address, so no upgrade can start from it.
    NoCheckpoint,
    StateLost,
    /// A snapshot's job was not found.
    NoTarget,
    Other,
}

/// Matches an error whose lower-cased text has at least one phrase of every group.
type PhraseGroups = &'static [&'static [&'static str]];

const IMAGE_PULL: &[&str] = &[
    "errimagepull",
    "imagepullbackoff",
    "invalidimagename",
    "pulling image",
    "to pull image",
    "to pull and unpack image",
];
const NO_SUCH_IMAGE: &[&str] = &[": not found", "manifest unknown", "pull access denied", "repository does not exist"];
/// Phrases have a space or a dot where a single word could also be part of an image's name.
const REGISTRY_UNAVAILABLE: &[&str] = &[
    " timeout",
    "client.timeout",
    "timed out",
    "deadline exceeded",
    "no such host",
    "server misbehaving",
    "name resolution",
    "connection refused",
    "connection reset",
    "no route to host",
    "network is unreachable",
    "unexpected eof",
    ": eof",
    ": 429",
    ": 500",
    ": 502",
    ": 503",
    ": 504",
    "toomanyrequests",
    "too many requests",
    "rate limit",
    "qps exceeded",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "no space left",
];
const BAD_CONTAINER: &[&str] = &[
    "crashloopbackoff",
    "restarting failed container",
    "runcontainererror",
    "createcontainerconfigerror",
    "oomkilled",
];
const MOUNT: &[&str] = &["failedmount", "mountvolume"];
const ABSENT: &[&str] = &["not found", "not exist", "non-existent", "filenotfoundexception", "nosuchfileexception"];
const BAD_CODE: &[&str] =
    &["programinvocationexception", "classnotfoundexception", "noclassdeffounderror", "nosuchmethoderror"];
/// Shows that a status code came from the API server, and not from one of the job's own sinks.
const KUBERNETES: &[&str] =
    &["kubernetesclientexception", "failure executing", "received status", "is forbidden: user"];
const FORBIDDEN: &[&str] = &["code=403", "is forbidden: user", "forbidden!configured service account"];
const STATE_LOST: &[&str] = &[
    "manual restore required",
    "manual recovery required",
    "ha data not available",
    "ha data is not available",
    "ha metadata not available",
    "ha metadata is not available",
    "configmaps have been deleted",
];
/// Replaces the name of the job's own ServiceAccount in the text, so that a fixed phrase can match it.
const JOB_ACCOUNT: &str = "<the job's account>";

/// Whose fault an error is. The first match wins.
const CAUSES: &[(PhraseGroups, Cause)] = &[
    (&[&["validationexception", "illegalconfigurationexception"]], Cause::User),
    (&[IMAGE_PULL, NO_SUCH_IMAGE], Cause::User),
    (&[IMAGE_PULL, REGISTRY_UNAVAILABLE], Cause::Cluster),
    (&[IMAGE_PULL], Cause::User),
    (&[BAD_CONTAINER], Cause::User),
    (&[&["exceeded quota", "failed calling webhook"]], Cause::Cluster),
    (&[MOUNT, ABSENT], Cause::User),
    (&[MOUNT], Cause::Cluster),
    (&[&["serviceaccount \"", "service account"], &["not found"]], Cause::User),
    (&[&["podsecurity", "denied the request", "denied request", "failed quota", "usage per container"]], Cause::User),
    (&[&["because it is being terminated"]], Cause::User),
    (&[KUBERNETES, &["code=400", "code=422"]], Cause::User),
    (&[&["\" is invalid:"]], Cause::User),
    (&[KUBERNETES, FORBIDDEN, &[JOB_ACCOUNT]], Cause::User),
    (&[KUBERNETES, FORBIDDEN], Cause::Operator),
    (&[&["statusconflictexception"]], Cause::Operator),
    (&[KUBERNETES, &["code=429", "code=500", "code=502", "code=503", "code=504"]], Cause::Cluster),
    (&[&["noresourceavailableexception"]], Cause::Cluster),
    (&[BAD_CODE], Cause::User),
    (&[&[".jar", "jar file", "jar not found", "artifact"], ABSENT], Cause::User),
];

/// One exception of the chain.
struct JavaException<'a> {
    class: &'a str,
    message: &'a str,
    reason: &'a str,
}

impl Failure {
    pub fn thrown_by_job(text: &str) -> Self {
        Self::read(text, None)
    }

    /// Classifies an error, which is JSON from operator 1.3, plain text before that and in a few places since.
    /// `job_account` is the user name that the job's pods run as.
    pub fn read(error: &str, job_account: Option<&str>) -> Self {
        let json = serde_json::from_str::<Value>(error).ok().filter(Value::is_object);
        let chain = json.as_ref().map_or_else(|| vec![JavaException::plain(error)], JavaException::chain);
        let trace = json.as_ref().and_then(|json| json["stackTrace"].as_str()).unwrap_or_default();
        let causes = trace.lines().filter(|line| line.starts_with("Caused by:"));
        let parts = chain.iter().flat_map(|exception| [exception.class, exception.reason, exception.message]);
        let mut text = parts.chain(causes).collect::<Vec<_>>().join("\n").to_lowercase();
        if let Some(account) = job_account {
            text = text.replace(&format!("\"{account}\""), JOB_ACCOUNT);
        }

        let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        // Flink SQL has a ValidationException of its own, which comes from a job that was deployed.
        let kind = if chain[0].class.ends_with("ValidationException") && !chain[0].class.contains(".table.") {
            FailureKind::InvalidSpec
        } else if has(&["not externally addressable"]) {
            FailureKind::NoCheckpoint
        } else if has(STATE_LOST) {
            FailureKind::StateLost
        } else if has(&["not found"]) {
            FailureKind::NoTarget
        } else {
            FailureKind::Other
        };
        let found = CAUSES.iter().find(|(groups, _)| groups.iter().all(|phrases| has(phrases)));
        Self { line: summary_line(&chain), kind, cause: found.map_or(Cause::Unknown, |(_, cause)| *cause) }
    }
}

impl<'a> JavaException<'a> {
    fn plain(text: &'a str) -> Self {
        let (class, message) = text.split_once(": ").filter(|(class, _)| is_class(class)).unwrap_or(("", text));
        Self { class, message, reason: "" }
    }

    fn chain(json: &'a Value) -> Vec<Self> {
        let exception = |json: &'a Value| {
            let text = |value: &'a Value| value.as_str().unwrap_or_default();
            Self {
                class: text(&json["type"]),
                message: text(&json["message"]),
                reason: text(&json["additionalMetadata"]["reason"]),
            }
        };
        [json].into_iter().chain(json["throwableList"].as_array().into_iter().flatten()).map(exception).collect()
    }

    /// The message without a stack trace or the Kubernetes client's wrapping.
    fn short_message(&self) -> String {
        let mut text = self.message.rsplit("Caused by: ").next().unwrap_or_default();
        text = text.split_once(". Message: ").map_or(text, |(_, message)| message);
        for tail in [". Received status: ", "\n\tat "] {
            text = text.split(tail).next().unwrap_or_default();
        }
        let mut class = self.class;
        while let Some((named, rest)) = text.split_once(": ").filter(|(named, _)| is_class(named)) {
            class = named;
            text = rest;
        }
        let class = class.rsplit('.').next().unwrap_or_default();
        // These messages are a bare name, which means nothing without the class.
        let bare =
            text.trim().is_empty() || class.contains("NotFound") || class.starts_with("No") && !text.contains(' ');
        one_line(&if bare { format!("{class} {text}") } else { text.to_owned() }, LINE_LENGTH)
    }
}

/// Whether a word looks like the name of a Java exception class.
fn is_class(word: &str) -> bool {
    (word.ends_with("Exception") || word.ends_with("Error") && word.contains('.')) && !word.contains(' ')
}

/// Joins the Kubernetes reason, the outermost message and the root cause, leaving out a part that another repeats.
fn summary_line(chain: &[JavaException]) -> Option<String> {
    let reason = chain.iter().map(|exception| exception.reason).find(|reason| !reason.is_empty()).unwrap_or_default();
    let mut messages = chain.iter().map(JavaException::short_message).filter(|message| !message.is_empty());
    let outer = messages.next().unwrap_or_default();
    let root = messages.next_back().unwrap_or_default();
    let outer = if root.contains(&outer) { "" } else { outer.as_str() };
    let root = if outer.contains(&root) { "" } else { root.as_str() };
    let outer = if root.is_empty() { outer.to_owned() } else { one_line(outer.trim_end_matches('.'), LINE_LENGTH / 3) };
    let parts: Vec<_> = [reason, &outer, root].into_iter().filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| one_line(&parts.join(": "), LINE_LENGTH))
}
