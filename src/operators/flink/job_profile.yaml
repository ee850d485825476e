# What the ServiceAccount of a Flink job needs in the job's namespace. In standalone mode without HA, it needs nothing.
operator: {serviceAccount: flink}

jobFeatures:
  native: jobs in native mode
  kubernetes-ha: jobs with Kubernetes HA
  kubernetes-ha-taskmanager: the TaskManagers of jobs with Kubernetes HA

requirements:
  - verbs: [create, list, watch, delete]
    resources: [pods]
    usedBy: [native]
    why: &taskmanagers in native mode, the JobManager runs its own TaskManagers
    without: &nopods the JobManager crashes, or the job gets no TaskManager
  - verbs: [get]
    resources: [deployments.apps]
    usedBy: [native]
    why: *taskmanagers
    without: *nopods
  - verbs: [list, watch]
    resources: [configmaps]
    level: optional
    usedBy: [kubernetes-ha, kubernetes-ha-taskmanager]
    why: &ha Kubernetes HA keeps the leader and the checkpoints' locations there
    without: &noleader those jobs never start, and running ones stop
  - verbs: [get, create, update, patch, delete]
    resources: [configmaps]
    level: optional
    usedBy: [kubernetes-ha]
    why: *ha
    without: *noleader

  # Never a finding: no review can tell whether it is enforced.
  - verbs: [update]
    resources: [deployments.apps/finalizers]
    level: extra
    why: sets owner references where OwnerReferencesPermissionEnforcement is on, as in OpenShift
    without: the job gets no TaskManager there
