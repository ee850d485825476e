# Model-labelled cases for the decision table. Each changes a job that was deployed an hour ago and runs.
# `is` gives the rule, the verdict, the cause, and whether Karmada should leave it.
- {is: running Healthy none stay, with: {}}
- {is: running Healthy none stay, with: {status.surprise: 1, status.error: ""}}
- {is: running Healthy none stay, with: {spec.job: null, job=: RECONCILING}}
- {is: running Healthy none stay, with: {status.observedGeneration: null, status.reconciliationStatus: {success: true}}}
- {is: running-after-error Healthy none stay, with: {kind: FlinkSessionJob, jm=: null, status.error: "x.RestClientException: busy"}}
- {is: unreadable Unknown none stay, with: {status: broken}}
- {is: unrecognised Unknown none stay, with: {job=: HIBERNATING}}
- {is: deleting Terminating none stay, with: {metadata.deletionTimestamp: 9m ago}}
- {is: deletion-stuck Degraded unknown stay, with: {metadata.deletionTimestamp: 11m ago, job=: RECONCILING}}

# Objects that the operator cannot read.
- {is: stops-operator Failed user stay, with: {spec.flinkConfiguration: "a: b"}}
- {is: stops-operator Failed user stay, with: {spec.job.parallelism: 2147483648, metadata.deletionTimestamp: 1m ago}}
- {is: stops-operator Failed user stay, with: {kind: FlinkStateSnapshot, status.failures: 2147483648}}
- {is: running Healthy none stay, with: {spec.flinkConfiguration: {a: [b]}, spec.job.parallelism: 2147483647}}

# Specs.
- is: invalid-first-spec Failed user stay
  with: {status: {error: &invalid '{"type":"x.exception.ValidationException","message":"no"}'}}
- {is: invalid-edit Degraded user stay, with: {metadata.generation: 2, status.error: *invalid}}
- {is: error Degraded unknown stay, with: {status.observedGeneration: null, status.reconciliationStatus: {success: false, error: bad}}}
- {is: new-spec Progressing none stay, with: {metadata.generation: 2}}
- {is: new-spec Progressing none stay, with: {metadata.generation: 2.0}}
- {is: new-spec Progressing none move, with: {metadata.generation: 2, job=: FAILED}}
- {is: spec-ignored Degraded operator stay, with: {metadata.generation: 2}, watched: 11}
- is: new-spec Progressing none stay
  with:
    metadata.generation: 3
    status.observedGeneration: null
    rollout.lastReconciledSpec: '{"spec":{},"resource_metadata":{"metadata":{"generation":2}}}'

# Suspension and upgrades.
- {is: suspended Suspended none stay, with: {spec.job.state: suspended, status: null}}
- is: suspended Suspended none stay
  with: {spec.job.state: suspended, job=: FINISHED, jm=: MISSING, rollout.lastReconciledSpec: &off '{"spec":{"job":{"state":"suspended"}}}'}
- {is: changing Progressing none stay, with: {spec.job.state: suspended, status.observedGeneration: null}}
- is: changing Progressing none move
  with: {job=: FINISHED, jm=: MISSING, rollout.state: UPGRADING, rollout.lastReconciledSpec: *off, rollout.reconciliationTimestamp: 1m ago}
- {is: change-stuck Degraded unknown move, with: {job=: FINISHED, rollout.state: UPGRADING, rollout.lastReconciledSpec: *off}}
- {is: changing Progressing none stay, with: {job=: CANCELLING, status.jobStatus.updateTime: 1m ago}}
- {is: change-stuck Degraded unknown move, with: {job=: CANCELED, rollout.lastReconciledSpec: *off}}
- {is: rolled-back Degraded user stay, with: {rollout.state: ROLLED_BACK}}
- {is: rolling-back Degraded unknown move, with: {rollout.state: ROLLING_BACK, job=: RECONCILING}}

# Failures.
- {is: upgrade-blocked Degraded operator stay, with: {status.error: &noaddress "Latest checkpoint not externally addressable, manual recovery required."}}
- {is: finished-for-good Completed none stay, with: {status.error: *noaddress, job=: FINISHED}}
- {is: no-checkpoint Failed user stay, with: {status.error: *noaddress, job=: FAILED}}
- {is: state-lost Failed unknown stay, with: {jm=: MISSING, rollout.state: UPGRADING, status.error: HA metadata not available to restore from last state.}}
- {is: job-failed Failed unknown stay, with: {job=: FAILED}}
- {is: job-failed Failed cluster move, with: {job=: FAILED, status.error: "x.NoResourceAvailableException: no slots"}}
- {is: jobmanager-error Degraded user stay, with: {jm=: ERROR, status.error: CrashLoopBackOff}}
- {is: error Degraded unknown move, with: {job=: RECONCILING, status.error: Job Not Found}}
- {is: finished Completed none stay, with: {job=: FINISHED, jm=: MISSING}}
- {is: jobmanager-gone Degraded unknown move, with: {jm=: MISSING}}
- {is: restart-loop Degraded unknown stay, with: {job=: RESTARTING, status.jobStatus.updateTime: 0m ago}}
- {is: restarting Progressing none stay, with: {job=: FAILING, rollout.reconciliationTimestamp: 2m ago}}

# Lag does not outrank the job's state.
- is: suspended Suspended none stay
  with: {metadata.generation: 2, spec.job.state: suspended, job=: FINISHED, rollout.lastReconciledSpec: *off}
  watched: 11
- is: suspended Suspended none stay
  with: {metadata.generation: 2, spec.job.state: suspended, job=: CANCELED, rollout.state: UPGRADING, rollout.lastReconciledSpec: *off}
- is: new-spec Progressing none move
  with: {metadata.generation: 3, job=: CANCELED, rollout.state: UPGRADING, rollout.lastReconciledSpec: *off}
- {is: changing Progressing none stay, with: {job=: CANCELLING, rollout.state: UPGRADING, status.jobStatus.updateTime: 1m ago}}
- {is: restart-loop Degraded unknown stay, with: {metadata.generation: 2, job=: RESTARTING}}
- {is: jobmanager-gone Degraded unknown move, with: {metadata.generation: 2, jm=: MISSING, job=: RECONCILING}}
- {is: edit-blocked Degraded unknown stay, with: {metadata.generation: 2, spec.job.upgradeMode: savepoint, job=: RESTARTING}}
- {is: edit-blocked Degraded unknown stay, with: {metadata.generation: 2, spec.job.upgradeMode: savepoint, job=: CREATED}}
- is: edit-waiting Progressing none stay
  with: {metadata.generation: 2, spec.job.upgradeMode: savepoint, job=: CREATED, rollout.reconciliationTimestamp: 1m ago}
- {is: savepoint-stuck Degraded unknown stay, with: {metadata.generation: 2, spec.job.upgradeMode: savepoint}, watched: 11}
- {is: taking-savepoint Progressing none stay, with: {metadata.generation: 2, status.jobStatus.savepointInfo.triggerId: a1}}
- is: taking-savepoint Progressing none stay
  with: &slow {metadata.generation: 2, spec.job.upgradeMode: savepoint, spec.flinkConfiguration: {execution.checkpointing.timeout: 30 min}}
  watched: 29
- {is: savepoint-stuck Degraded unknown stay, with: *slow, watched: 31}
- is: taking-savepoint Progressing none stay
  with:
    metadata.generation: 2
    spec.job.upgradeMode: savepoint
    rollout.lastReconciledSpec: '{"spec":{"flinkConfiguration":{"execution":{"checkpointing.timeout":1800000}}}}'
  watched: 29

# Errors that heal.
- is: starting Progressing none move
  with:
    jm=: ERROR
    job=: RECONCILING
    rollout.reconciliationTimestamp: 2m ago
    status.error: &race 'MountVolume.SetUp failed for volume "pod-template-volume" : configmap "pod-template-job" not found'
- {is: jobmanager-error Degraded unknown move, with: {jm=: ERROR, job=: RECONCILING, status.error: *race}}
- {is: starting Progressing none move, with: {jm=: DEPLOYING, job=: RECONCILING, rollout.reconciliationTimestamp: 5m ago, status.error: *race}}
- is: jobmanager-error Degraded user stay
  with:
    jm=: ERROR
    rollout.reconciliationTimestamp: 1m ago
    status.error: 'MountVolume.SetUp failed for volume "hadoop-config-volume" : configmap "mine" not found'
- {is: restart-loop Degraded unknown stay, with: {job=: RESTARTING, status.error: *race}}
- {is: restart-loop Degraded unknown stay, with: {job=: RESTARTING, status.error: "x.RestClientException: busy"}}
- {is: job-failed Failed unknown stay, with: {job=: FAILED, status.error: ImagePullBackOff}}
- {is: error Degraded user stay, with: {jm=: DEPLOYING, job=: RECONCILING, status.error: CrashLoopBackOff}}
- {is: new-spec Progressing none stay, with: {kind: FlinkSessionJob, jm=: null, metadata.generation: 2, status.error: Job Not Found}}

# Clocks.
- {is: starting Progressing none move, with: {job=: CREATED, rollout.lastStableSpec: null, rollout.reconciliationTimestamp: 9m ago}}
- {is: start-stuck Degraded unknown move, with: {job=: RECONCILING, jm=: DEPLOYING, rollout.lastStableSpec: null}}
- {is: starting Progressing none move, with: {job=: RECONCILING}}
- {is: start-stuck Degraded unknown move, with: {job=: RECONCILING}, watched: 11}
- is: start-stuck Degraded unknown move
  with: {job=: RECONCILING, status.conditions: [{type: Running, status: "False", lastTransitionTime: 11m ago}]}
- {is: starting Progressing none move, with: {status: null, metadata.creationTimestamp: 1m ago}}
- {is: flink-too-old Degraded user stay, with: {status: null, metadata.finalizers: [x], spec.flinkVersion: v1_14}}
- {is: never-seen Degraded operator move, with: {status: {}}}

# Session jobs.
- {is: no-cluster Degraded unknown move, with: {kind: FlinkSessionJob, status: null, metadata.finalizers: [x]}}
- is: cluster-down Degraded user stay
  with: &sessionjob {kind: FlinkSessionJob, jm=: null, spec.deploymentName: pool}
  beside: [{metadata.name: pool, spec.job: null, jm=: ERROR, status.error: ErrImagePull}]
- {is: cluster-down Degraded unknown move, with: *sessionjob, beside: [{metadata.name: pool, jm=: MISSING, metadata.deletionTimestamp: 1m ago}]}
- is: cluster-down Degraded unknown move
  with: {kind: FlinkSessionJob, jm=: null, spec.deploymentName: pool, metadata.generation: 2}
  beside: [{metadata.name: pool, spec.job: null, jm=: MISSING}]
- {is: running Healthy none stay, with: *sessionjob, beside: [{metadata.name: pool, spec.job: null}]}

# Snapshots.
- {is: snapshot-taken Completed none stay, with: {kind: &snap FlinkStateSnapshot, status: {state: COMPLETED, failures: 2}}}
- {is: snapshot-failed Failed unknown stay, with: {kind: *snap, status: {state: FAILED, error: timeout}}}
- {is: snapshot-no-target Failed user stay, with: {kind: *snap, status: {state: ABANDONED, error: Secondary resource x was not found}}}
- {is: snapshot-abandoned Failed unknown stay, with: {kind: *snap, status: {state: ABANDONED, error: it is not running}}}
- {is: snapshot-unknown Unknown none stay, with: {kind: *snap, status: {state: PAUSED}}}
- {is: snapshot-retrying Degraded unknown move, with: {kind: *snap, status: {state: TRIGGER_PENDING, failures: 1}}}
- {is: snapshot-never-seen Degraded operator move, with: {kind: *snap, status: null}}
- {is: snapshot-not-begun Degraded unknown move, with: {kind: *snap, status: null, metadata.finalizers: [x]}}
- {is: snapshot-waiting Progressing none move, with: {kind: *snap, status: null, metadata.creationTimestamp: 1m ago}}
- {is: snapshot-stuck Degraded unknown move, with: {kind: *snap, status: {state: IN_PROGRESS, triggerTimestamp: 11m ago}}}
- {is: snapshot-pending Progressing none move, with: {kind: *snap, status: {state: IN_PROGRESS, triggerTimestamp: 2m ago}}}

# Blue/green.
- is: first-colour-failed Failed user stay
  with: {kind: &bg FlinkBlueGreenDeployment, status: {blueGreenState: INITIALIZING_BLUE, jobStatus: {state: FAILING}}}
  beside: [&badblue {metadata.name: job-blue, jm=: ERROR, status.error: ImagePullBackOff}]
- {is: transition-failed Degraded unknown stay, with: {kind: *bg, status.blueGreenState: ACTIVE_GREEN, job=: FAILING}, beside: [{metadata.name: job-green}]}
- is: colour-suspended Suspended none stay
  with: {kind: *bg, spec: {template: {spec: {job: {state: suspended}}}}, status.blueGreenState: INITIALIZING_BLUE, job=: SUSPENDED}
- is: transition-stuck Degraded operator move
  with: {kind: *bg, status: {blueGreenState: TRANSITIONING_TO_GREEN, abortTimestamp: 11m ago, deploymentReadyTimestamp: "1970-01-01T00:00:00Z"}}
- is: transition Progressing none stay
  with: {kind: *bg, status: {blueGreenState: TRANSITIONING_TO_GREEN, abortTimestamp: 11m ago, deploymentReadyTimestamp: 12m ago}}
  beside: [{metadata.name: job-blue}]
- {is: preparation-stuck Degraded unknown move, with: {kind: *bg, status: null}}
- {is: preparing Progressing none stay, with: {kind: *bg, status.blueGreenState: SAVEPOINTING_BLUE, status.lastReconciledTimestamp: 60m ago, status.reconciliationStatus: null}}
- is: new-template Progressing none stay
  with: &edited
    kind: *bg
    spec: {template: {spec: {image: b}}}
    status.blueGreenState: ACTIVE_BLUE
    status.lastReconciledSpec: '{"spec":{"template":{"spec":{"image":"a"}}}}'
- {is: template-ignored Degraded operator stay, with: *edited, watched: 11}
- is: colour-unchecked Healthy none stay
  with: &active
    kind: *bg
    spec: {template: {spec: {image: a, cpu: 1, flinkConfiguration: {a: {b: 2}}}}}
    status.blueGreenState: ACTIVE_BLUE
    status.lastReconciledSpec: '{"spec":{"template":{"spec":{"image":"a","cpu":1.0,"mode":null,"replicas":1,"flinkConfiguration":{"a.b":"2"}}}}}'
- is: colour-unchecked Healthy none stay
  with:
    kind: *bg
    spec: {template: {spec: {podTemplate: {apiVersion: v1, kind: Pod}, jobManager: {podTemplate: {kind: Pod}}}}}
    status.blueGreenState: ACTIVE_BLUE
    status.lastReconciledSpec: '{"spec":{"template":{"spec":{"podTemplate":{}}}}}'
- {is: colour-gone Degraded unknown move, with: *active, complete: true}
- {is: jobmanager-error Degraded user stay, with: *active, beside: [*badblue]}
- {is: colour-unknown Unknown none stay, with: {kind: *bg, status.blueGreenState: ACTIVE_RED}}
