# Health checks for the four Flink kinds. They show the verdicts of `probe serve --publish`.
# This is the patch of the kustomize component. values.yaml has the same for Helm.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.flink.apache.org_FlinkDeployment: &job |
    -- The health of a suspended job. With "Suspended", Argo CD shows it as paused, and it holds a sync wave for ever.
    local SUSPENDED = "Healthy"

    local os = require("os")

    -- The value at a path, or nil if any part of the path is missing.
    local function get(value, ...)
      for _, key in ipairs({...}) do
        if type(value) ~= "table" then return nil end
        value = value[key]
      end
      return value
    end

    local function text(value)
      if value == nil then return "" end
      return tostring(value)
    end

    local function annotation(name)
      return text(get(obj, "metadata", "annotations", "operator-probe/" .. name))
    end

    local generation = text(get(obj, "metadata", "generation"))
    local observed = text(get(obj, "status", "observedGeneration"))
    local job = text(get(obj, "status", "jobStatus", "state"))
    local jobManager = text(get(obj, "status", "jobManagerDeploymentStatus"))
    local blueGreen = text(get(obj, "status", "blueGreenState"))
    local stamp = table.concat({generation, observed, job, jobManager, blueGreen}, "/")

    -- Times in this format compare as text. The upper bound keeps a garbled expiry from lasting for ever.
    local function hasExpired(expires)
      local format = "!%Y-%m-%dT%H:%M:%SZ"
      return expires ~= "" and (expires < os.date(format) or expires > os.date(format, os.time() + 86400))
    end

    -- The sidecar's verdict, or nil if there is none for the object as it is now.
    local function published()
      local known = {Healthy = true, Suspended = true, Progressing = true, Degraded = true, Unknown = true}
      if annotation("judged") == stamp and known[annotation("argocd")] and not hasExpired(annotation("expires")) then
        return annotation("argocd"), annotation("verdict")
      end
      return nil
    end

    -- What the status alone proves. It never quotes `status.error`, which can hold a job's secrets.
    local function fallback()
      local jobSpec = get(obj, "spec", "job") or get(obj, "spec", "template", "spec", "job")
      local reconciliation = get(obj, "status", "reconciliationStatus", "state")
      local isSessionCluster = obj.kind == "FlinkDeployment" and jobSpec == nil
      -- A session cluster's job state means nothing.
      local state = isSessionCluster and "" or job
      local isBroken = state == "FAILED" or jobManager == "ERROR" or (blueGreen ~= "" and state == "FAILING")
        or reconciliation == "ROLLING_BACK" or reconciliation == "ROLLED_BACK"
      -- Old operators and blue/green deployments record no generation, so the status may be of an earlier spec.
      local mayBeOld = observed ~= generation and (observed ~= "" or generation ~= "1")

      if get(jobSpec, "state") == "suspended" then
        local stopped = {[""] = true, FINISHED = true, CANCELED = true, FAILED = true, SUSPENDED = true}
        -- A job that was never deployed is UPGRADING for good.
        local isStopping = reconciliation == "UPGRADING"
          and get(obj, "status", "reconciliationStatus", "lastReconciledSpec")
        -- The operator records no edit to a suspended job, so lag counts only beside a failure.
        local mayBeRefused = observed ~= generation and (isBroken or text(get(obj, "status", "error")) ~= "")
        if (stopped[state] or jobManager == "MISSING") and not (isStopping or mayBeRefused) then
          return "Suspended", ""
        end
        return "Progressing", "the job is not suspended yet"
      end
      if (observed ~= "" and observed ~= generation) or reconciliation == "UPGRADING" then
        return "Progressing", "the operator has not applied the spec"
      end
      -- In a normal start, the JobManager can be in ERROR for two minutes, until Flink's own volumes mount.
      local deployedAt = get(obj, "status", "reconciliationStatus", "reconciliationTimestamp")
      if jobManager == "ERROR" and type(deployedAt) == "number" and os.time() - deployedAt / 1000 < 180 then
        return "Progressing", "the JobManager has not started yet"
      end
      -- An old failure must not fail the sync of the commit that fixes it.
      if isBroken then return mayBeOld and "Progressing" or "Degraded", "the status shows a failure" end

      local isUp = state == "RUNNING" or state == "FINISHED"
      if obj.kind == "FlinkDeployment" then
        local isDeployed = reconciliation == "DEPLOYED"
          or get(obj, "status", "reconciliationStatus", "success") == true
        isUp = isDeployed and (state == "FINISHED" or (jobManager == "READY" and (isUp or isSessionCluster)))
      elseif obj.kind == "FlinkBlueGreenDeployment" then
        isUp = isUp and (blueGreen == "ACTIVE_BLUE" or blueGreen == "ACTIVE_GREEN")
      end
      if isUp then return "Healthy", "the status says that it runs or has finished" end
      return "Progressing", "it is not running"
    end

    local health = {}
    health.status, health.message = published()
    if health.status == nil then
      local status, reason = fallback()
      health = {status = status, message = "No current verdict from operator-probe; " .. reason}
    elseif health.status == "Degraded" then
      -- Without this, Argo CD calls an object Progressing for as long as its deletion is stuck.
      health.deletionMessage = health.message
    end
    if health.status == "Suspended" then
      health = {status = SUSPENDED, message = "The job is suspended, as its spec asks"}
    end
    return health
  resource.customizations.health.flink.apache.org_FlinkSessionJob: *job
  resource.customizations.health.flink.apache.org_FlinkBlueGreenDeployment: *job
  # The sidecar never annotates a snapshot, since a write can fail it.
  resource.customizations.health.flink.apache.org_FlinkStateSnapshot: |
    -- A deletion that takes longer than this is stuck.
    local DELETION_SECONDS = 600

    local os = require("os")

    -- Argo CD formats a given time in its local zone, so start from the UTC clock's reading.
    local limit = os.date("%Y-%m-%dT%H:%M:%SZ", os.time(os.date("!*t")) - DELETION_SECONDS)
    local deleted = obj.metadata and obj.metadata.deletionTimestamp
    if type(deleted) == "string" and deleted < limit then
      local message = "Its deletion does not finish"
      return {status = "Degraded", message = message, deletionMessage = message}
    end

    local state = type(obj.status) == "table" and obj.status.state
    if state == "COMPLETED" then return {status = "Healthy", message = "The snapshot was taken"} end
    if state == "FAILED" then return {status = "Degraded", message = "The snapshot failed"} end
    if state == "ABANDONED" then return {status = "Degraded", message = "The snapshot was abandoned"} end
    return {status = "Progressing", message = "The snapshot has not been taken yet"}
