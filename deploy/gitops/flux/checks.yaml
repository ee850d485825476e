# Flux's health checks for the four Flink kinds. kustomization.yaml copies them; this object is never applied.
#
# Flux tries `inProgress`, `failed` and `current` in that order, and goes on waiting if none is true. It also waits if an
# expression is an error, as reading `status` is until the operator has written one.
apiVersion: operator-probe/v1
kind: FlinkHealthChecks
metadata:
  name: flink-health-checks
healthCheckExprs:
  # `probe serve --publish` writes Flux's word to `kstatus`, and a stamp of the object that it judged to `judged`.
  # The word counts only while the object still has that stamp. The expressions cannot share code, so each has the stamp.
  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
    inProgress: &inProgress |
      has(metadata.deletionTimestamp) ||
      metadata.?annotations[?'operator-probe/kstatus'].orValue('') in ['InProgress', 'Unknown'] &&
      metadata.?annotations[?'operator-probe/judged'].orValue('') == [
        metadata.?generation, status.?observedGeneration, status.?jobStatus.?state,
        status.?jobManagerDeploymentStatus, status.?blueGreenState
      ].map(field, string(field.orValue(''))).join('/')
    # Failed means that the job failed, or that its error looks like the user's mistake, which is a heuristic.
    # A HelmRelease with remediation is then rolled back or uninstalled.
    failed: &failed |
      metadata.?annotations[?'operator-probe/kstatus'].orValue('') == 'Failed' &&
      metadata.?annotations[?'operator-probe/judged'].orValue('') == [
        metadata.?generation, status.?observedGeneration, status.?jobStatus.?state,
        status.?jobManagerDeploymentStatus, status.?blueGreenState
      ].map(field, string(field.orValue(''))).join('/')
    current: &current |
      metadata.?annotations[?'operator-probe/kstatus'].orValue('') == 'Current' &&
      metadata.?annotations[?'operator-probe/judged'].orValue('') == [
        metadata.?generation, status.?observedGeneration, status.?jobStatus.?state,
        status.?jobManagerDeploymentStatus, status.?blueGreenState
      ].map(field, string(field.orValue(''))).join('/')

      // The rest is the fallback, for an object with no verdict or a stale one. A suspended job is not waited for.
      || spec.?job.?state.orValue('') == 'suspended'
      || spec.?template.?spec.?job.?state.orValue('') == 'suspended'
      // A job that runs or has finished. A session job has no JobManager of its own.
      || has(spec.job) && status.?reconciliationStatus.?state.orValue('') == 'DEPLOYED' && (
        status.?jobStatus.?state.orValue('') == 'RUNNING' && status.?jobManagerDeploymentStatus.orValue('READY') == 'READY'
        || status.?jobStatus.?state.orValue('') == 'FINISHED')
      // A session cluster that is up.
      || !has(spec.job) && status.?reconciliationStatus.?state.orValue('') == 'DEPLOYED' &&
        status.?jobManagerDeploymentStatus.orValue('') == 'READY'
      // A blue/green deployment that runs, and is not changing colour.
      || status.?blueGreenState.orValue('') in ['ACTIVE_BLUE', 'ACTIVE_GREEN'] &&
        status.?jobStatus.?state.orValue('') == 'RUNNING'

  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkSessionJob
    inProgress: *inProgress
    failed: *failed
    current: *current

  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkBlueGreenDeployment
    inProgress: *inProgress
    failed: *failed
    current: *current

  # The sidecar never writes to a snapshot, since that could fail it. Its state says enough.
  - apiVersion: flink.apache.org/v1beta1
    kind: FlinkStateSnapshot
    inProgress: has(metadata.deletionTimestamp)
    failed: status.?state.orValue('') in ['FAILED', 'ABANDONED']
    current: status.?state.orValue('') == 'COMPLETED'
