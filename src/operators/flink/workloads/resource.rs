//! Boils an object of any operator version, 0.1 to 1.15, down to the facts that the rules read.

use std::{collections::BTreeMap, time::SystemTime};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::failure::Failure;
use crate::{
    input::{RawObject, nullable},
    operators::flink::{FlinkKind, unreadable::unreadable_field_under},
    text::one_line,
};

const GROUP_PREFIX: &str = "flink.apache.org/";

/// Since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis().try_into().unwrap_or(Millis::MAX))
}

pub fn parse_time(text: &str) -> Result<Millis, String> {
    text.parse()
        .map(Timestamp::as_millisecond)
        .map_err(|_| "write a time with its zone, such as 2026-09-01T12:00:00Z".into())
}

/// Declares an enum of the operator's, which may be absent or hold a value that we have never seen.
macro_rules! states {
    ($name:ident: $($variant:ident = $text:literal),*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { #[default] Absent, Unrecognised, $($variant),* }

        impl From<&Value> for $name {
            fn from(value: &Value) -> Self {
                match value.as_str() {
                    $(Some(text) if text.eq_ignore_ascii_case($text) => Self::$variant,)*
                    _ if value.is_null() || value == "" => Self::Absent,
                    _ => Self::Unrecognised,
                }
            }
        }
    };
}

states!(Wish: Running = "running", Suspended = "suspended");
states!(Manager: Ready = "READY", NotReady = "DEPLOYED_NOT_READY", Deploying = "DEPLOYING", Missing = "MISSING", Error = "ERROR");
states!(Rollout: Deployed = "DEPLOYED", Upgrading = "UPGRADING", RollingBack = "ROLLING_BACK", RolledBack = "ROLLED_BACK");
states!(Job: Initializing = "INITIALIZING", Created = "CREATED", Running = "RUNNING", Failing = "FAILING", Failed = "FAILED",
    Cancelling = "CANCELLING", Canceled = "CANCELED", Finished = "FINISHED", Restarting = "RESTARTING",
    Suspended = "SUSPENDED", Reconciling = "RECONCILING");
// Snapshots and blue/green deployments each have one state of their own.
states!(Stage: Pending = "TRIGGER_PENDING", InProgress = "IN_PROGRESS", Completed = "COMPLETED", Failed = "FAILED",
    Abandoned = "ABANDONED", Initializing = "INITIALIZING_BLUE", ActiveBlue = "ACTIVE_BLUE", ActiveGreen = "ACTIVE_GREEN",
    SavepointingBlue = "SAVEPOINTING_BLUE", SavepointingGreen = "SAVEPOINTING_GREEN",
    ToBlue = "TRANSITIONING_TO_BLUE", ToGreen = "TRANSITIONING_TO_GREEN");

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct Resource {
    pub kind: FlinkKind,
    pub namespace: String,
    pub name: String,
    /// A canary is never deployed, and is not judged. One that the operator cannot read does not count as a canary.
    pub canary: bool,
    /// We cannot read it.
    pub(super) unreadable: bool,
    /// The field that the operator cannot read, and why.
    pub(super) stops_operator: Option<Box<str>>,
    pub(super) generation: Option<i64>,
    pub(super) created: Option<Millis>,
    pub(super) deleted: Option<Millis>,
    pub(super) has_finalizer: bool,
    pub(super) has_status: bool,
    /// It asks for a Flink that current operators do not support.
    pub(super) old_flink: bool,
    /// A FlinkDeployment with no job of its own.
    pub(super) session: bool,
    /// A session job's FlinkDeployment.
    pub(super) cluster: Option<String>,
    pub(super) wish: Wish,
    /// What the last reconciled spec asked for; absent if none was ever recorded.
    pub(super) applied_wish: Wish,
    /// The operator has recorded which generation its status is about.
    pub(super) observed: bool,
    /// It has not taken up the current spec.
    pub(super) lag: bool,
    /// The last reconciled spec has run.
    pub(super) stable: bool,
    pub(super) manager: Manager,
    pub(super) job: Job,
    pub(super) rollout: Rollout,
    pub(super) stage: Stage,
    pub(super) retries: i64,
    pub(super) failure: Option<Failure>,
    /// When the last spec was applied, or the snapshot triggered.
    pub(super) applied: Option<Millis>,
    /// When the job last stopped running or changed its state.
    pub(super) changed: Option<Millis>,
    /// When a blue/green transition that is not yet ready should be given up.
    pub(super) abort_at: Option<Millis>,
}

/// Leaves are untyped, so that no value of theirs can make the object unreadable.
macro_rules! shapes {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        #[allow(clippy::struct_field_names, reason = "the names are the operator's")]
        struct $name { $(#[serde(deserialize_with = "nullable")] $field: $type),* }
    )*};
}

type Unparsed = Option<Box<RawValue>>;

shapes! {
    Whole { api_version: Value, kind: Value, metadata: Metadata, spec: Unparsed, status: Option<Status> }
    Metadata {
        name: Value, namespace: Value, generation: Value, creation_timestamp: Value, deletion_timestamp: Value,
        labels: Value, finalizers: Value, managed_fields: Unparsed
    }
    Spec { job: Option<JobSpec>, deployment_name: Value, service_account: Value, flink_version: Value, template: Value }
    JobSpec { state: Value }
    Status { error: Value, observed_generation: Value, job_manager_deployment_status: Value, job_status: JobStatus,
        reconciliation_status: Reconciliation, conditions: Value,
        state: Value, failures: Unparsed, trigger_timestamp: Value,
        blue_green_state: Value, last_reconciled_spec: Value, last_reconciled_timestamp: Value,
        abort_timestamp: Value, deployment_ready_timestamp: Value
    }
    JobStatus { state: Value, update_time: Value }
    Reconciliation {
        state: Value, success: Value, error: Value, reconciliation_timestamp: Value,
        last_reconciled_spec: Value, last_stable_spec: Value
    }
    Head { api_version: Value, kind: Value, metadata: Value }
}

impl Whole {
    /// Looks only at the parts that can hold such a field, which saves a second pass over the whole object.
    fn unreadable_field(&self, kind: FlinkKind) -> Option<String> {
        let parts: [(&[&str], _); 3] = [
            (&["spec"], self.spec.as_ref()),
            (&["metadata", "managedFields"], self.metadata.managed_fields.as_ref()),
            (&["status", "failures"], self.status.as_ref().and_then(|status| status.failures.as_ref())),
        ];
        parts.into_iter().find_map(|(path, json)| unreadable_field_under(kind, path, json?.get()))
    }
}

/// `lastReconciledSpec`: from 1.1 an envelope with the generation, before that the bare spec.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded<'a> {
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    resource_metadata: Value,
}

impl Resource {
    /// `None` for anything but a Flink resource.
    pub fn read(object: &RawObject) -> Option<Self> {
        let identify = |api_version: &Value, kind: &Value, namespace: &Value, name: &Value| {
            let ours = api_version.as_str().is_none_or(|version| version.starts_with(GROUP_PREFIX));
            let kind = FlinkKind::named(kind.as_str().unwrap_or(object.listed_as)).filter(|_| ours)?;
            Some(Self { kind, namespace: label(namespace), name: label(name), ..Self::default() })
        };
        let Ok(whole) = object.parse::<Whole>() else {
            let Head { api_version, kind, metadata } = object.parse().ok()?;
            return Some(Self {
                unreadable: true,
                ..identify(&api_version, &kind, &metadata["namespace"], &metadata["name"])?
            });
        };
        let Whole { api_version, kind, metadata, spec, status } = &whole;
        let mut identified = identify(api_version, kind, &metadata.namespace, &metadata.name)?;
        identified.stops_operator = whole.unreadable_field(identified.kind).map(Into::into);
        let Ok(spec) = serde_json::from_str::<Spec>(spec.as_deref().map_or("{}", RawValue::get)) else {
            return Some(Self { unreadable: true, ..identified });
        };
        let mut resource = Self {
            canary: identified.stops_operator.is_none()
                && label(&metadata.labels["flink.apache.org/canary"]).eq_ignore_ascii_case("true"),
            generation: number(&metadata.generation),
            created: time(&metadata.creation_timestamp),
            deleted: (!metadata.deletion_timestamp.is_null())
                .then(|| time(&metadata.deletion_timestamp).unwrap_or(Millis::MAX)),
            has_finalizer: metadata.finalizers.get(0).is_some(),
            old_flink: matches!(spec.flink_version.as_str(), Some("v1_13" | "v1_14")),
            cluster: spec.deployment_name.as_str().map(Into::into),
            wish: spec.job.as_ref().map_or(&spec.template["spec"]["job"]["state"], |job| &job.state).into(),
            ..identified
        };
        if let Some(status) = status {
            resource.read_status(&spec, status);
        }
        Some(resource)
    }

    /// For an object that [`Self::read`] passes over although it is in the operator's API group.
    pub fn unknown_kind(object: &RawObject) -> Option<String> {
        let Head { api_version, kind, .. } = object.parse().ok()?;
        api_version.as_str()?.starts_with(GROUP_PREFIX).then(|| label(&kind))
    }

    fn read_status(&mut self, spec: &Spec, status: &Status) {
        let Status { reconciliation_status: reconciliation, job_status, .. } = status;
        self.manager = Manager::from(&status.job_manager_deployment_status);
        self.session = self.kind == FlinkKind::Deployment && self.manager != Manager::Absent && spec.job.is_none();
        // A session cluster carries a job state that means nothing.
        self.job = if self.session { Job::Absent } else { Job::from(&job_status.state) };
        self.rollout =
            if reconciliation.success == true { Rollout::Deployed } else { Rollout::from(&reconciliation.state) };
        self.stage =
            Stage::from(if self.kind == FlinkKind::Snapshot { &status.state } else { &status.blue_green_state });
        let failures = status.failures.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
        self.retries = failures.as_ref().and_then(number).unwrap_or_default();

        let error =
            [&status.error, &reconciliation.error].into_iter().map(embedded).find(|error| !error.trim().is_empty());
        let account =
            spec.service_account.as_str().map(|name| format!("system:serviceaccount:{}:{name}", self.namespace));
        self.failure = error.map(|error| Failure::read(&error, account.as_deref()));
        let stated = (self.manager, self.job, self.rollout, self.stage) != Default::default();
        self.has_status = stated || self.failure.is_some() || !status.observed_generation.is_null();

        let stamps =
            [&reconciliation.reconciliation_timestamp, &status.trigger_timestamp, &status.last_reconciled_timestamp];
        self.applied = stamps.into_iter().find_map(time);
        let mut conditions = status.conditions.as_array().into_iter().flatten();
        let stopped = conditions.find(|condition| condition["type"] == "Running" && condition["status"] != "True");
        // The operator writes RECONCILING without moving updateTime.
        let updated = time(&job_status.update_time).filter(|_| !matches!(self.job, Job::Reconciling | Job::Absent));
        self.changed = stopped.and_then(|condition| time(&condition["lastTransitionTime"])).or(updated);
        self.abort_at = time(&status.abort_timestamp).filter(|_| time(&status.deployment_ready_timestamp).is_none());

        if self.kind == FlinkKind::BlueGreen {
            let recorded: Value = serde_json::from_str(&embedded(&status.last_reconciled_spec)).unwrap_or_default();
            let recorded = &recorded.get("spec").unwrap_or(&recorded)["template"]["spec"];
            (self.observed, self.lag) = (true, recorded.is_object() && differs(&spec.template["spec"], recorded));
        } else {
            self.read_recorded_spec(status);
        }
    }

    fn read_recorded_spec(&mut self, status: &Status) {
        let reconciliation = &status.reconciliation_status;
        let (last, stable) =
            (embedded(&reconciliation.last_reconciled_spec), embedded(&reconciliation.last_stable_spec));
        let open = |text| {
            let Recorded { spec, resource_metadata } = serde_json::from_str(text).unwrap_or_default();
            (spec.map_or(text, |spec| spec.get()), resource_metadata)
        };
        let (spec, recorded) = open(&last);
        let observed = number(&status.observed_generation).or(number(&recorded["metadata"]["generation"]));
        self.observed = observed.is_some();
        self.lag = self.generation.zip(observed).is_some_and(|(generation, observed)| generation > observed);
        // In 0.1, that is all that shows a refused edit.
        self.lag |= reconciliation.success == false && self.failure.is_some();
        if !last.is_empty() {
            let job = serde_json::from_str::<Spec>(spec).ok().and_then(|spec| spec.job);
            let suspended = job.is_some_and(|job| Wish::from(&job.state) == Wish::Suspended);
            self.applied_wish = if suspended { Wish::Suspended } else { Wish::Running };
            self.stable = last == stable || spec == open(&stable).0;
        }
    }
}

/// JSON that is usually held in a string, but in 0.1 or an edited file may be written out.
fn embedded(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

fn label(value: &Value) -> String {
    one_line(&embedded(value), 253)
}

fn number(value: &Value) -> Option<i64> {
    // Also as text, and as `2.0` from a tool that has only floats.
    value.as_i64().or_else(|| embedded(value).trim_end_matches(".0").parse().ok())
}

/// The operator writes milliseconds or RFC 3339, and the year 1970 for "not set".
fn time(value: &Value) -> Option<Millis> {
    number(value).or_else(|| parse_time(value.as_str()?).ok()).filter(|millis| *millis > 0)
}

/// The recorded spec has defaults filled in, so of what only it holds, only Flink's own settings count as removed.
fn differs(wanted: &Value, recorded: &Value) -> bool {
    fn flatten(path: &str, value: &Value, leaves: &mut BTreeMap<String, String>) {
        match value {
            Value::Null => {}
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| flatten(&format!("{path}.{key}"), field, leaves));
            }
            Value::Array(items) => {
                items.iter().zip(0..).for_each(|(item, at)| flatten(&format!("{path}.{at}"), item, leaves));
            }
            leaf => {
                let text = embedded(leaf);
                leaves
                    .insert(path.into(), text.parse::<f64>().map_or_else(|_| text.into(), |number| number.to_string()));
            }
        }
    }
    let [wanted, recorded] = [wanted, recorded].map(|spec| {
        let mut leaves = BTreeMap::new();
        flatten("", spec, &mut leaves);
        leaves
    });
    wanted.iter().any(|(path, value)| recorded.get(path) != Some(value))
        || recorded.keys().any(|path| path.starts_with(".flinkConfiguration.") && !wanted.contains_key(path))
}
