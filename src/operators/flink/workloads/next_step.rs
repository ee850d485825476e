//! What to do about each verdict. Where a step changes the job, it says what happens to the job's state.

use super::resource::FlinkResource;
use crate::{
    operators::flink::FlinkKind,
    spec::names::object_name,
    workloads::{Judgement, time::Millis},
};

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
    // Its verdict is its child's, but an edit of the child would be undone.
    if resource.kind == FlinkKind::BlueGreen && resource.deleted.is_none() && judgement.verdict.is_bad() {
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
            "edit-blocked" => self.unblock(),
            "deletion-stuck" | "cleanup-failed" => self.finish_deletion(),
            "namespace-terminating" => format!(
                "take {namespace} off the chart's watchNamespaces, or the operator cannot start again. Then {}",
                self.remove_finalizer()
            ),
            "taking-savepoint" => "wait. Do not restart the operator or delete the job meanwhile".into(),
            "stops-operator" | "invalid-first-spec" | "invalid-edit" | "flink-too-old" | "refused" | "rolled-back" => {
                "correct the spec, and apply it again".into()
            }
            "account-refused" => format!(
                "grant it: `probe gen-rbac --profile flink-job -n {namespace} | kubectl apply -f -`, with \
                 --service-account if it is not `flink`"
            ),
            "out-of-memory" => {
                "raise that container's memory in the spec, or `jvm-overhead` if native code takes it".into()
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
            "no-jobmanager" | "spec-ignored" | "never-seen" | "template-ignored" => {
                "see whether the operator works: `probe doctor`".into()
            }
            "jobmanager-error" | "container-fails" => {
                format!("read the log of its last run, with --previous: {log}, and {pods}")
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
             did since is done again. Make the same edit in Git if a tool syncs it",
            self.patch(&change)
        )
    }

    fn unblock(&self) -> String {
        format!(
            "no savepoint can be taken while the job does not run. To apply the edit from the last completed checkpoint, \
             which keeps the state up to then: {}. That takes HA, or operator 1.10 or later. `stateless` in its place \
             also applies the edit, and drops all state",
            self.patch(r#"{"spec":{"job":{"upgradeMode":"last-state"}}}"#)
        )
    }

    fn finish_deletion(&self) -> String {
        let first = if self.resource.is_session_cluster {
            format!("delete or cancel the jobs that still run on it (`{} get flinksessionjobs`)", self.kubectl)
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
        format!("{} skips the operator's clean-up: {effect}", self.patch(r#"{"metadata":{"finalizers":null}}"#))
    }
}
