//! Reduces an object of any operator version, 0.1 to 1.15, to the facts that the rules read.

mod spec;
mod states;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use self::spec::{checkpoint_timeout_seconds, template_differs};
pub(super) use self::{
    spec::flink_setting,
    states::{
        BlueGreenState, DesiredJobState, JobManagerStatus, JobState, ReconciliationState, SnapshotState, UpgradeMode,
    },
};
use super::{
    failure::{Failure, FailureKind},
    runtime::{self, JobRuntime},
};
use crate::{
    input::{RawObject, nullable},
    operators::flink::{FlinkKind, kind::CANARY_LABEL, unreadable::unreadable_field_under},
    text::one_line,
    workloads::time::{Millis, parse_time},
};

const GROUP_PREFIX: &str = "flink.apache.org/";

/// The facts about one object, of any of the four kinds, that the rules read.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not a state")]
pub struct FlinkResource {
    pub kind: FlinkKind,
    pub namespace: String,
    pub name: String,
    /// A canary is never deployed, and is not judged. One that the operator cannot read does not count as a canary.
    pub canary: bool,
    /// Its `spec` or `status` does not have the shape of its kind.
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
    pub(super) is_session_cluster: bool,
    /// A session job's FlinkDeployment.
    pub(super) session_cluster: Option<String>,
    /// The job state that the current spec asks for.
    pub(super) desired: DesiredJobState,
    pub(super) upgrade_mode: UpgradeMode,
    /// The status records a savepoint that was triggered and has not ended.
    pub(super) savepoint_triggered: bool,
    /// How long Flink lets a savepoint take. It is read only while a new spec waits.
    pub(super) checkpoint_timeout_seconds: u32,
    /// What the last reconciled spec asked for; absent if none was ever recorded.
    pub(super) reconciled_desired: DesiredJobState,
    /// The operator has recorded which generation its status is about.
    pub(super) has_observed_generation: bool,
    /// The operator has not yet reconciled the current spec.
    pub(super) spec_pending: bool,
    /// The last reconciled spec has run.
    pub(super) stable: bool,
    pub(super) job_manager: JobManagerStatus,
    pub(super) job: JobState,
    pub(super) reconciliation: ReconciliationState,
    pub(super) snapshot: SnapshotState,
    pub(super) blue_green: BlueGreenState,
    /// How often a snapshot has failed.
    pub(super) retries: i64,
    /// Its error, unless the rest of the status shows that this has healed.
    pub(super) failure: Option<Failure>,
    /// When the last spec was applied, or the snapshot triggered.
    pub(super) applied_at: Option<Millis>,
    /// When the job last stopped running or changed its state.
    pub(super) state_changed_at: Option<Millis>,
    /// When a blue/green transition that is not yet ready should be given up.
    pub(super) abort_at: Option<Millis>,
    pub(super) runtime: JobRuntime,
    /// See [`ObjectJson::stamp`]. It is empty if the object is malformed.
    pub(super) stamp: Box<str>,
}

/// Declares the parts that we parse. Leaves are untyped, so that no odd value makes the object unreadable.
macro_rules! json_structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        #[allow(clippy::struct_field_names, reason = "the names are the operator's")]
        struct $name { $(#[serde(deserialize_with = "nullable")] $field: $type),* }
    )*};
}

type Unparsed = Option<Box<RawValue>>;

json_structs! {
    ObjectJson { api_version: Value, kind: Value, metadata: MetadataJson, spec: Unparsed, status: Option<StatusJson> }
    MetadataJson {
        name: Value, namespace: Value, generation: Value, creation_timestamp: Value, deletion_timestamp: Value,
        labels: Value, finalizers: Value, managed_fields: Unparsed
    }
    SpecJson {
        job: Option<JobSpecJson>, deployment_name: Value, service_account: Value, flink_version: Value, template: Value
    }
    JobSpecJson { state: Value, upgrade_mode: Value }
    StatusJson { error: Value, observed_generation: Value, job_manager_deployment_status: Value,
        job_status: JobStatusJson,
        reconciliation_status: ReconciliationJson, conditions: Value,
        state: Value, failures: Unparsed, trigger_timestamp: Value,
        blue_green_state: Value, last_reconciled_spec: Value, last_reconciled_timestamp: Value,
        abort_timestamp: Value, deployment_ready_timestamp: Value
    }
    JobStatusJson { state: Value, update_time: Value, job_id: Value, savepoint_info: SavepointInfoJson }
    SavepointInfoJson { trigger_id: Value }
    ReconciliationJson {
        state: Value, success: Value, error: Value, reconciliation_timestamp: Value,
        last_reconciled_spec: Value, last_stable_spec: Value
    }
    IdentityJson { api_version: Value, kind: Value, metadata: Value }
}

impl ObjectJson {
    /// Finds a field that the operator cannot deserialize.
    /// Looks only at the parts that can hold such a field, which saves a second pass over the whole object.
    fn unreadable_field(&self, kind: FlinkKind) -> Option<String> {
        let parts: [(&[&str], _); 3] = [
            (&["spec"], self.spec.as_ref()),
            (&["metadata", "managedFields"], self.metadata.managed_fields.as_ref()),
            (&["status", "failures"], self.status.as_ref().and_then(|status| status.failures.as_ref())),
        ];
        parts.into_iter().find_map(|(path, json)| unreadable_field_under(kind, path, json?.get()))
    }

    /// The one definition of the stamp, such as `4/4/RUNNING/READY/`. The scripts under `deploy/gitops` must agree.
    fn stamp(&self) -> Box<str> {
        let absent = StatusJson::default();
        let status = self.status.as_ref().unwrap_or(&absent);
        let fields = [
            &self.metadata.generation,
            &status.observed_generation,
            &status.job_status.state,
            &status.job_manager_deployment_status,
            &status.blue_green_state,
        ];
        one_line(&fields.map(json_text).join("/"), 200).into()
    }

    /// The checkpoint timeout of the new spec or of the one that runs, whichever is longer, in seconds.
    fn longest_checkpoint_timeout(&self, status: &StatusJson) -> u32 {
        let specs = [
            self.spec.as_deref().map_or("", RawValue::get).into(),
            json_text(&status.reconciliation_status.last_reconciled_spec),
            json_text(&status.last_reconciled_spec),
        ];
        let timeouts = specs.iter().filter_map(|text| serde_json::from_str::<Value>(text).ok()).map(|json| {
            let spec = json.get("spec").unwrap_or(&json);
            checkpoint_timeout_seconds(spec.pointer("/template/spec").unwrap_or(spec))
        });
        timeouts.max().unwrap_or_default()
    }
}

/// `lastReconciledSpec`: from 1.1 an envelope with the generation, before that the bare spec.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RecordedSpec<'a> {
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    resource_metadata: Value,
}

impl FlinkResource {
    /// Reads an object, or returns `None` if it is not a Flink resource. Of a malformed one, only the identity is read.
    pub fn read(object: &RawObject) -> Option<Self> {
        let identify = |api_version: &Value, kind: &Value, namespace: &Value, name: &Value| {
            if api_version.as_str().is_some_and(|version| !version.starts_with(GROUP_PREFIX)) {
                return None;
            }
            let kind = FlinkKind::named(kind.as_str().unwrap_or(object.listed_as))?;
            Some(Self { kind, namespace: printable(namespace), name: printable(name), ..Self::default() })
        };
        let Ok(parsed) = object.parse::<ObjectJson>() else {
            let IdentityJson { api_version, kind, metadata } = object.parse().ok()?;
            return Some(Self {
                unreadable: true,
                ..identify(&api_version, &kind, &metadata["namespace"], &metadata["name"])?
            });
        };
        let ObjectJson { api_version, kind, metadata, spec, status } = &parsed;
        let mut identified = identify(api_version, kind, &metadata.namespace, &metadata.name)?;
        identified.stamp = parsed.stamp();
        identified.stops_operator = parsed.unreadable_field(identified.kind).map(Into::into);
        let Ok(spec) = serde_json::from_str::<SpecJson>(spec.as_deref().map_or("{}", RawValue::get)) else {
            return Some(Self { unreadable: true, ..identified });
        };
        let mut resource = Self {
            canary: identified.stops_operator.is_none()
                && printable(&metadata.labels[CANARY_LABEL]).eq_ignore_ascii_case("true"),
            generation: number(&metadata.generation),
            created: time(&metadata.creation_timestamp),
            deleted: (!metadata.deletion_timestamp.is_null())
                .then(|| time(&metadata.deletion_timestamp).unwrap_or(Millis::MAX)),
            has_finalizer: metadata.finalizers.get(0).is_some(),
            old_flink: matches!(spec.flink_version.as_str(), Some("v1_13" | "v1_14")),
            session_cluster: spec.deployment_name.as_str().map(Into::into),
            desired: spec.job.as_ref().map_or(&spec.template["spec"]["job"]["state"], |job| &job.state).into(),
            upgrade_mode: spec.job.as_ref().map(|job| (&job.upgrade_mode).into()).unwrap_or_default(),
            ..identified
        };
        if let Some(status) = status {
            resource.read_status(&spec, status);
            resource.runtime = JobRuntime {
                job_id: runtime::job_id(&status.job_status.job_id),
                rest_port: runtime::rest_port(parsed.spec.as_deref().map_or("", RawValue::get)),
                running_since: time(&status.job_status.update_time).filter(|_| resource.job == JobState::Running),
            };
            if resource.spec_pending {
                resource.checkpoint_timeout_seconds = parsed.longest_checkpoint_timeout(status);
            }
        }
        Some(resource)
    }

    /// The kind of an object that [`Self::read`] skips although it is in the operator's API group.
    pub fn unknown_kind(object: &RawObject) -> Option<String> {
        let IdentityJson { api_version, kind, .. } = object.parse().ok()?;
        api_version.as_str()?.starts_with(GROUP_PREFIX).then(|| printable(&kind))
    }

    fn read_status(&mut self, spec: &SpecJson, status: &StatusJson) {
        let StatusJson { reconciliation_status: reconciliation, job_status, .. } = status;
        self.job_manager = JobManagerStatus::from(&status.job_manager_deployment_status);
        self.is_session_cluster =
            self.kind == FlinkKind::Deployment && self.job_manager != JobManagerStatus::Absent && spec.job.is_none();
        // A session cluster carries a job state that means nothing.
        self.job = if self.is_session_cluster { JobState::Absent } else { JobState::from(&job_status.state) };
        self.reconciliation = if reconciliation.success == true {
            ReconciliationState::Deployed
        } else {
            ReconciliationState::from(&reconciliation.state)
        };
        if self.kind == FlinkKind::Snapshot {
            self.snapshot = SnapshotState::from(&status.state);
        } else {
            self.blue_green = BlueGreenState::from(&status.blue_green_state);
        }
        let failures = status.failures.as_ref().and_then(|json| serde_json::from_str(json.get()).ok());
        self.retries = failures.as_ref().and_then(number).unwrap_or_default();

        let error =
            [&status.error, &reconciliation.error].into_iter().map(json_text).find(|error| !error.trim().is_empty());
        let account =
            spec.service_account.as_str().map(|name| format!("system:serviceaccount:{}:{name}", self.namespace));
        self.failure = error.map(|error| Failure::read(&error, account.as_deref()));
        let has_state = self.job_manager != JobManagerStatus::Absent
            || self.job != JobState::Absent
            || self.reconciliation != ReconciliationState::Absent
            || self.snapshot != SnapshotState::Absent
            || self.blue_green != BlueGreenState::Absent;
        self.has_status = has_state || self.failure.is_some() || !status.observed_generation.is_null();
        if self.has_error_healed() {
            self.failure = None;
        }
        self.savepoint_triggered = !json_text(&job_status.savepoint_info.trigger_id).is_empty();

        let timestamps =
            [&reconciliation.reconciliation_timestamp, &status.trigger_timestamp, &status.last_reconciled_timestamp];
        self.applied_at = timestamps.into_iter().find_map(time);
        let mut conditions = status.conditions.as_array().into_iter().flatten();
        let stopped = conditions.find(|condition| condition["type"] == "Running" && condition["status"] != "True");
        // The operator writes RECONCILING without moving updateTime.
        let updated = match self.job {
            JobState::Reconciling | JobState::Absent => None,
            _ => time(&job_status.update_time),
        };
        self.state_changed_at = stopped.and_then(|condition| time(&condition["lastTransitionTime"])).or(updated);
        if time(&status.deployment_ready_timestamp).is_none() {
            self.abort_at = time(&status.abort_timestamp);
        }

        if self.kind == FlinkKind::BlueGreen {
            let recorded: Value = serde_json::from_str(&json_text(&status.last_reconciled_spec)).unwrap_or_default();
            let recorded = &recorded.get("spec").unwrap_or(&recorded)["template"]["spec"];
            self.has_observed_generation = true;
            self.spec_pending = recorded.is_object() && template_differs(&spec.template["spec"], recorded);
        } else {
            self.read_recorded_spec(status);
        }
    }

    /// Whether the states contradict the error. The operator clears one only once the spec has run,
    /// and a session job's only when it next deploys it.
    fn has_error_healed(&self) -> bool {
        use JobManagerStatus::{Deploying, NotReady, Ready};
        use JobState::{Created, Failing, Initializing, Restarting, Running};
        match self.failure.as_ref().map(|failure| failure.kind) {
            Some(FailureKind::FlinkVolume) => matches!(self.job_manager, Ready | NotReady | Deploying),
            // A JobManager in a crash loop is DEPLOYING between two crashes.
            Some(FailureKind::JobManagerDown) => matches!(self.job_manager, Ready | NotReady),
            Some(FailureKind::JobMissing) => {
                matches!(self.job, Initializing | Created | Running | Failing | Restarting)
            }
            _ => false,
        }
    }

    /// Compares the current spec with the last reconciled one and the last stable one.
    fn read_recorded_spec(&mut self, status: &StatusJson) {
        let reconciliation = &status.reconciliation_status;
        let last = json_text(&reconciliation.last_reconciled_spec);
        let stable = json_text(&reconciliation.last_stable_spec);
        let split_envelope = |text| {
            let RecordedSpec { spec, resource_metadata } = serde_json::from_str(text).unwrap_or_default();
            (spec.map_or(text, |spec| spec.get()), resource_metadata)
        };
        let (spec, recorded) = split_envelope(&last);
        let observed = number(&status.observed_generation).or(number(&recorded["metadata"]["generation"]));
        self.has_observed_generation = observed.is_some();
        self.spec_pending = self.generation.zip(observed).is_some_and(|(generation, observed)| generation > observed);
        // In 0.1, nothing else shows that an edit was refused.
        self.spec_pending |= reconciliation.success == false && self.failure.is_some();
        if !last.is_empty() {
            let job = serde_json::from_str::<SpecJson>(spec).ok().and_then(|spec| spec.job);
            let suspended = job.is_some_and(|job| DesiredJobState::from(&job.state) == DesiredJobState::Suspended);
            self.reconciled_desired = if suspended { DesiredJobState::Suspended } else { DesiredJobState::Running };
            self.stable = last == stable || spec == split_envelope(&stable).0;
        }
    }
}

/// The text of a field that usually holds JSON in a string. In 0.1 or an edited file it may be plain JSON.
fn json_text(value: &Value) -> std::borrow::Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

/// A value as one line that is safe to print, and no longer than a Kubernetes name.
fn printable(value: &Value) -> String {
    one_line(&json_text(value), 253)
}

fn number(value: &Value) -> Option<i64> {
    // Also as text, and as `2.0` from a tool that has only floats.
    value.as_i64().or_else(|| json_text(value).trim_end_matches(".0").parse().ok())
}

/// Reads a timestamp. The operator writes milliseconds or RFC 3339, and the year 1970 for "not set".
fn time(value: &Value) -> Option<Millis> {
    number(value).or_else(|| parse_time(value.as_str()?).ok()).filter(|millis| *millis > 0)
}
