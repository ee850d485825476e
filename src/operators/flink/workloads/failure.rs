//! Reads `status.error`: one readable line, what kind of failure it is, and whose.

mod exception;

use serde_json::Value;

pub use self::exception::is_exception_class;
use self::exception::{JavaException, summary_line};
use crate::workloads::Cause;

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
    /// The operator did not find the job in its cluster.
    JobMissing,
    /// The JobManager's pod is missing or does not start.
    JobManagerDown,
    /// A volume that Flink itself creates did not mount. Flink creates its Deployment before its ConfigMaps,
    /// so this is part of many healthy starts.
    FlinkVolume,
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
/// Flink's own volumes, with the ConfigMaps and Secrets that Flink creates for them.
/// The volume's name is not enough, since Hadoop's can be given a ConfigMap of the user's.
const FLINK_VOLUME: PhraseGroups = &[
    MOUNT,
    &["\"flink-config-volume\"", "\"pod-template-volume\"", "\"hadoop-config-volume\"", "volume \"kerberos-"],
    &[
        "configmap \"flink-config-",
        "configmap \"pod-template-",
        "configmap \"hadoop-config-",
        "configmap \"kerberos-krb5conf-",
        "secret \"kerberos-keytab-",
        "failed to sync",
    ],
];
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
/// Shows that an error is the failure of a job, and not of the operator's attempt to deploy one.
const JOB_FAILURE: &[&str] = &["serializedthrowable", "recovery is suppressed by", "jobexecutionexception"];
/// Root causes that need not be the fault of the job that throws them.
const NOT_THE_JOBS_FAULT: PhraseGroups = &[
    // I/O
    &[
        "ioexception",
        "eofexception",
        "filenotfoundexception",
        "nosuchfileexception",
        "filesystemexception",
        "accessdeniedexception",
        "socketexception",
        "connectexception",
        "connectionexception",
        "closedchannelexception",
        "unknownhostexception",
        "noroutetohostexception",
        "networkexception",
        "sslexception",
        "sslhandshakeexception",
        "s3exception",
        "sdkclientexception",
        "storageexception",
        "remoteexception",
        "nohttpresponseexception",
        "connection refused",
        "connection reset",
        "connection closed",
        "broken pipe",
        "no space left",
    ],
    // Timeouts
    &["timeoutexception", "timed out", "deadline exceeded", "deadline_exceeded", "checkpoint expired"],
    // A lost TaskManager
    &[
        "transportexception",
        "partitionnotfoundexception",
        "recipientunreachableexception",
        "no longer reachable",
        "taskmanager with id",
        "task manager was lost",
        "taskexecutor is shutting down",
        "disconnect from jobmanager",
        "has no more allocated slots",
        "pod terminated",
    ],
    // Flink's own words, where the exception behind them was cut off.
    &["recovery is suppressed by", "job execution failed", "checkpoint tolerable failure threshold"],
];
/// Replaces the name of the job's own ServiceAccount in the text, so that a fixed phrase can match it.
const JOB_ACCOUNT: &str = "<the job's account>";

/// Whose fault an error is. The first match wins.
const CAUSES: &[(PhraseGroups, Cause)] = &[
    (&[&["validationexception", "illegalconfigurationexception", "unsupportedfilesystemscheme"]], Cause::User),
    (&[IMAGE_PULL, NO_SUCH_IMAGE], Cause::User),
    (&[IMAGE_PULL, REGISTRY_UNAVAILABLE], Cause::Cluster),
    (&[IMAGE_PULL], Cause::User),
    (&[BAD_CONTAINER], Cause::User),
    (&[&["exceeded quota", "failed calling webhook"]], Cause::Cluster),
    (FLINK_VOLUME, Cause::Unknown),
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

impl Failure {
    /// Classifies an error, which is JSON from operator 1.3, plain text before that and in a few places since.
    /// `job_account` is the user name that the job's pods run as.
    pub fn read(error: &str, job_account: Option<&str>) -> Self {
        Self::classify(error, job_account, false)
    }

    /// Classifies an exception that a running job is known to have thrown.
    pub fn thrown_by_job(text: &str) -> Self {
        Self::classify(text, None, true)
    }

    fn classify(error: &str, job_account: Option<&str>, is_from_job: bool) -> Self {
        let json = serde_json::from_str::<Value>(error).ok().filter(Value::is_object);
        let chain = json.as_ref().map_or_else(|| vec![JavaException::plain(error)], JavaException::chain);
        let parts = chain.iter().flat_map(|exception| [exception.class, exception.reason, exception.message]);
        let mut text = parts.collect::<Vec<_>>().join("\n").to_lowercase();
        if let Some(account) = job_account {
            text = text.replace(&format!("\"{account}\""), JOB_ACCOUNT);
        }

        let is_from_job = is_from_job || has_any(&text, JOB_FAILURE);
        let cause = match chain.last() {
            Some(root) if is_from_job && !has_any(&text, KUBERNETES) => cause_of_job_failure(&text, root),
            _ => CAUSES.iter().find(|(groups, _)| has_all(&text, groups)).map_or(Cause::Unknown, |(_, cause)| *cause),
        };
        let kind = if is_from_job { FailureKind::Other } else { kind_of(&text, chain[0].class) };
        Self { line: summary_line(&chain), kind, cause }
    }
}

fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn has_all(text: &str, groups: PhraseGroups) -> bool {
    groups.iter().all(|phrases| has_any(text, phrases))
}

/// `text` is the whole chain in lower case, and `class` that of its outermost exception.
fn kind_of(text: &str, class: &str) -> FailureKind {
    // Before 1.3 an error has no class.
    let is_about_pod = class.ends_with("DeploymentFailedException")
        || class.is_empty() && [IMAGE_PULL, BAD_CONTAINER, MOUNT].iter().any(|phrases| has_any(text, phrases));
    // Flink SQL has a ValidationException of its own, which comes from a job that was deployed.
    if class.ends_with("ValidationException") && !class.contains(".table.") {
        FailureKind::InvalidSpec
    } else if text.contains("not externally addressable") {
        FailureKind::NoCheckpoint
    } else if has_any(text, STATE_LOST) {
        FailureKind::StateLost
    } else if has_all(text, FLINK_VOLUME) {
        FailureKind::FlinkVolume
    } else if is_about_pod || text.contains("missing jobmanager deployment") {
        FailureKind::JobManagerDown
    } else if matches!(text.trim(), "job not found" | "missing session job") {
        FailureKind::JobMissing
    } else if text.contains("not found") {
        FailureKind::NoTarget
    } else {
        FailureKind::Other
    }
}

/// Goes by the root cause, since Flink wraps many of the job's own exceptions in an `IOException`.
fn cause_of_job_failure(text: &str, root: &JavaException) -> Cause {
    let (class, message) = root.innermost();
    let root = format!("{class}: {message}").to_lowercase();
    if has_any(text, &["oomkilled", "outofmemoryerror"]) {
        Cause::User
    } else if has_any(text, &["noresourceavailableexception", "could not acquire the minimum required resources"]) {
        Cause::Cluster
    } else if NOT_THE_JOBS_FAULT.iter().any(|phrases| has_any(&root, phrases)) {
        Cause::Unknown
    } else {
        Cause::User
    }
}
