# Shows the operator's Deployment as Degraded when a pod with the sidecar stays unready.
# The key covers every Deployment. All others get the same status and message as without it.
# This is the patch of the kustomize component. values.yaml has the same for Helm.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.apps_Deployment: |
    -- How long the operator may be unavailable. Leave time for its pod to move to another node.
    local UNAVAILABLE_SECONDS = 300

    local os = require("os")
    local spec = obj.spec or {}
    local status = obj.status or {}

    local function condition(name)
      for _, found in ipairs(status.conditions or {}) do
        if found.type == name then return found end
      end
      return {}
    end

    -- Whether the pod's readiness depends on the sidecar.
    local function hasSidecar()
      local pod = spec.template and spec.template.spec or {}
      for _, container in ipairs(pod.containers or {}) do
        local exec = container.readinessProbe and container.readinessProbe.exec
        local command = exec and exec.command or {}
        if command[1] == "/probe" and command[2] == "status" then return true end
      end
      return false
    end

    -- A rollout has a deadline of its own, and may be the fix, so only the time after one counts.
    local function staysUnavailable()
      local available = condition("Available")
      -- Argo CD formats a given time in its local zone, so start from the UTC clock's reading.
      local limit = os.date("%Y-%m-%dT%H:%M:%SZ", os.time(os.date("!*t")) - UNAVAILABLE_SECONDS)
      return condition("Progressing").reason == "NewReplicaSetAvailable"
        and available.status == "False" and (available.lastTransitionTime or limit) < limit
    end

    local function waiting(reason)
      return {status = "Progressing", message = "Waiting for rollout to finish: " .. reason}
    end

    -- The rest gives the answers of Argo CD's own check, with one addition.
    -- It is written out because in Argo CD 3.3 to 3.5, a script that returns nil does not reach that check.
    local updated = status.updatedReplicas or 0
    local old = (status.replicas or 0) - updated
    local available = status.availableReplicas or 0
    if spec.paused then
      return {status = "Suspended", message = "Deployment is paused"}
    elseif (obj.metadata.generation or 0) > (status.observedGeneration or 0) then
      return waiting("observed deployment generation less than desired generation")
    elseif condition("Progressing").reason == "ProgressDeadlineExceeded" then
      local message = 'Deployment "' .. obj.metadata.name .. '" exceeded its progress deadline'
      return {status = "Degraded", message = message}
    elseif updated < (spec.replicas or 0) then
      return waiting(updated .. " out of " .. spec.replicas .. " new replicas have been updated...")
    elseif old > 0 then
      return waiting(old .. " old replicas are pending termination...")
    elseif available < updated then
      -- The addition.
      if hasSidecar() and staysUnavailable() then
        return {status = "Degraded", message = "A pod of the operator stays unready; its Events say why"}
      end
      return waiting(available .. " of " .. updated .. " updated replicas are available...")
    end
    return {status = "Healthy"}
