//! What to do about each verdict. Where a step changes the job, it says what happens to the job's state.

use super::resource::{FlinkResource, JobManagerStatus, JobState};
use crate::{
    operators::flink::FlinkKind,
    spec::names::object_name,
    workloads::{Judgement, time::Millis},
};

const NO_FINALIZERS: &str = r#"{"metadata":{"finalizers":null}}"#;

/// Builds the commands for one resource.
struct Commands<'a> {
    resource: &'a FlinkResource,
    /// `kubectl -n NAMESPACE`
    kubectl: String,
    namespace: &'a str,
    /// `PLURAL/NAME`
    object: String,
    /// The name of its Flink cluster.
    cluster: &'a str,
}

pub fn next_step(resource: &FlinkResource, judgement: &Judgement, now: Millis) -> Option<String> {
    if judgement.verdict.is_good() && judgement.rule != "finished-for-good" {
        return None;
    }
    // A name from a file may be any text, and these commands get pasted into a shell.
    let or_placeholder = |name, placeholder| if object_name(name).is_ok() { name } else { placeholder };
    let namespace = or_placeholder(&resource.namespace, "NAMESPACE");
    let commands = Commands {
        resource,
        kubectl: format!("kubectl -n {namespace}"),
        namespace,
        object: format!("{}/{}", resource.kind.plural(), or_placeholder(&resource.name, "NAME")),
        cluster: resource.cluster_name().unwrap_or("NAME"),
    };
    // A blue/green deployment mostly fails because its child does, but an edit of the child would be undone.
    let is_about_itself = resource.deleted.is_some()
        || resource.stops_operator.is_some()
        || matches!(judgement.rule, "template-ignored" | "transition-stuck");
    if resource.kind == FlinkKind::BlueGreen && judgement.verdict.is_bad() && !is_about_itself {
        let name = or_placeholder(&resource.name, "NAME");
        return Some(format!(
            "see its FlinkDeployment, {name}-blue or {name}-green, with `probe workloads -n {namespace} --explain`, \
             and make any edit in this resource's template"
        ));
    }
    Some(commands.for_rule(judgement, now))
}

impl Commands<'_> {
    fn for_rule(&self, judgement: &Judgement, now: Millis) -> String {
        let Self { kubectl, namespace, object, cluster, .. } = self;
        let log = format!("`{kubectl} logs deploy/{cluster} -c flink-main-container`");
        let pods = format!("`{kubectl} describe pods -l app={cluster}`");
        match judgement.rule {
            "state-lost" | "no-checkpoint" | "upgrade-blocked" | "finished-for-good" => self.restore(now),
            "edit-blocked" => self.unblock(now),
            "deletion-stuck" | "cleanup-failed" => self.finish_deletion(),
            "namespace-terminating" => format!(
                "take {namespace} off the chart's watchNamespaces, or the operator cannot start again. Then let this \
                 resource go: {}. No savepoint is taken, and any HA ConfigMaps go with the namespace. Checkpoints and \
                 savepoints stay, unless they are on one of its volumes",
                self.patch(NO_FINALIZERS)
            ),
            "taking-savepoint" => "wait. Do not restart the operator or delete the job meanwhile".into(),
            "stops-operator" | "invalid-first-spec" | "invalid-edit" | "flink-too-old" | "refused" | "rolled-back" => {
                "correct the spec, and apply it again".into()
            }
            "account-refused" => format!(
                "grant it, with the job's ServiceAccount for ACCOUNT: `probe gen-rbac --profile flink-job \
                 --service-account ACCOUNT -n {namespace} | kubectl apply -f -`"
            ),
            "out-of-memory" => {
                "raise that container's memory in the spec. Flink gives most of it to the JVM, so if native code takes \
                 it, also raise taskmanager.memory.jvm-overhead.fraction and .max, or the same for jobmanager"
                    .into()
            }
            "image-pull" => format!("check the image's name, its pull secret and the registry: {pods}"),
            "unschedulable" => {
                format!("free or add nodes, or lower the job's requests. The scheduler says why: {pods}")
            }
            "over-quota" => format!("raise the quota or lower the job's requests: `{kubectl} describe resourcequotas`"),
            "no-slots" | "no-taskmanager" => {
                format!("look for a quota or a policy that refuses its TaskManagers: {log}, and {pods}")
            }
            "restart-loop" | "job-failed" => format!("fix what the root exception names. The whole trace is in {log}"),
            "checkpoints-fail" | "checkpoints-late" => format!(
                "check its checkpoint storage and its back pressure: {log}. Do not restart or upgrade it first: \
                 it would go back to its last completed checkpoint"
            ),
            "jobmanager-unreachable" => format!(
                "let the operator's pod reach the Service {cluster}-rest: `{kubectl} get networkpolicies`. The job \
                 itself may be running well, so do not restart it"
            ),
            "not-observed" => format!(
                "the job may be running well, so do not restart it yet. Read {log}. If all is well there, see whether \
                 the operator works (`probe doctor`) and may reach the Service {cluster}-rest \
                 (`{kubectl} get networkpolicies`)"
            ),
            "no-jobmanager"
            | "spec-ignored"
            | "never-seen"
            | "snapshot-never-seen"
            | "template-ignored"
            | "transition-stuck" => "see whether the operator works: `probe doctor`".into(),
            "jobmanager-error" | "container-fails" => {
                format!("see why its pod does not run: {pods}. After a crash, read {log} with --previous")
            }
            _ if judgement.verdict.is_bad() => format!("read its Events: `{kubectl} describe {object}`"),
            _ => format!("wait, or follow it: `probe workloads -n {namespace} {object} --wait 10m`"),
        }
    }

    fn patch(&self, change: &str) -> String {
        format!("`{} patch {} --type merge -p '{change}'`", self.kubectl, self.object)
    }

    /// Any new value of the nonce has the operator deploy afresh from `initialSavepointPath`.
    fn restore(&self, now: Millis) -> String {
        let change = format!(
            r#"{{"spec":{{"job":{{"initialSavepointPath":"PATH","savepointRedeployNonce":{}}}}}}}"#,
            now / 1000
        );
        format!(
            "find the newest savepoint or retained checkpoint (a folder with a _metadata file) in the job's storage, and \
             put its URL for PATH in {}. The job then starts from that state: its HA data is deleted, and all that it \
             did since is done again. Make the same edit in Git if a tool syncs it. If the job never ran, it has no state: \
             delete the resource and apply it again",
            self.patch(&change)
        )
    }

    /// A last-state upgrade needs HA data, or else a JobManager through which the operator can cancel the job.
    fn unblock(&self, now: Millis) -> String {
        let last_state = format!(
            "apply the edit from the last completed checkpoint: {}. The job keeps its state up to that checkpoint, and \
             does the rest again. Once it runs, set upgradeMode back to savepoint",
            self.patch(r#"{"spec":{"job":{"upgradeMode":"last-state"}}}"#)
        );
        let resource = self.resource;
        let can_be_cancelled = resource.job != JobState::Reconciling
            && matches!(resource.job_manager, JobManagerStatus::Ready | JobManagerStatus::Absent);
        if can_be_cancelled {
            format!("{last_state}. With no HA, this takes operator 1.10 or later")
        } else {
            format!("if the job has HA, {last_state}. If it has none, {}", self.restore(now))
        }
    }

    fn finish_deletion(&self) -> String {
        let first = if self.resource.is_session_cluster {
            format!("delete or cancel the jobs that still run on it (`{} get flinksessionjobs`)", self.kubectl)
        } else if self.resource.kind == FlinkKind::Snapshot {
            "the operator deletes a savepoint through its job, so resume that job if it is only suspended".into()
        } else {
            format!("fix what its Events name (`{} describe {}`), and run `probe doctor`", self.kubectl, self.object)
        };
        format!("{first}. As a last resort, {}", self.remove_finalizer())
    }

    fn remove_finalizer(&self) -> String {
        let effect = match self.resource.kind {
            FlinkKind::Snapshot => "the savepoint's files stay in storage",
            FlinkKind::SessionJob => {
                "the job is not cancelled, and runs on in its session cluster with no savepoint taken"
            }
            FlinkKind::Deployment | FlinkKind::BlueGreen => {
                "its pods go with no savepoint. Checkpoints and any HA ConfigMaps stay, and a new job of this name may \
                 resume from those"
            }
        };
        format!("{} skips the operator's clean-up: {effect}", self.patch(NO_FINALIZERS))
    }
}
