# Tells Karmada whether a FlinkDeployment should stay in its cluster. It replaces only the built-in health script.
#
# "Healthy" here means "do not move it", so a broken job is healthy if moving it would not help or could lose its state.
# The other Flink kinds have no script on purpose: Karmada then never moves them.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: operator-probe-flinkdeployment
spec:
  target:
    apiVersion: flink.apache.org/v1beta1
    kind: FlinkDeployment
  customizations:
    healthInterpretation:
      luaScript: |
        -- The value at a path, or nil if any step is missing.
        local function get(value, ...)
          for _, key in ipairs({...}) do
            if type(value) ~= "table" then return nil end
            value = value[key]
          end
          return value
        end

        -- The same as text, which is empty if it is missing.
        local function text(...)
          local value = get(...)
          if value == nil then return "" end
          return tostring(value)
        end

        local function contains(whole, part)
          return string.find(whole, part, 1, true) ~= nil
        end

        local function annotation(obj, name)
          return text(obj, "metadata", "annotations", "operator-probe/" .. name)
        end

        -- The sidecar's verdict holds only while the object still has the stamp that was judged.
        local function stamp(obj)
          return table.concat({
            text(obj, "metadata", "generation"),
            text(obj, "status", "observedGeneration"),
            text(obj, "status", "jobStatus", "state"),
            text(obj, "status", "jobManagerDeploymentStatus"),
            text(obj, "status", "blueGreenState"),
          }, "/")
        end

        -- The operator keeps a stable spec from the first time that the job runs, or is suspended.
        local function hasStableSpec(obj)
          return text(obj, "status", "reconciliationStatus", "lastStableSpec") ~= ""
        end

        -- What no verdict and no opt-in may move.
        local function mustStay(obj)
          local observed = text(obj, "status", "observedGeneration")
          local reconciliation = text(obj, "status", "reconciliationStatus", "state")
          -- A session cluster would leave its jobs behind.
          local isSessionCluster = type(get(obj, "spec", "job")) ~= "table"
          local isCanary = text(obj, "metadata", "labels", "flink.apache.org/canary") == "true"
          local isDeleted = text(obj, "metadata", "deletionTimestamp") ~= ""
          local jobState = text(obj, "spec", "job", "state")
          local isSuspended = jobState ~= "" and jobState ~= "running"
          -- Until the operator takes up an edit, the spec does not describe the job. That includes its upgradeMode.
          local hasWaitingEdit = observed ~= "" and observed ~= text(obj, "metadata", "generation")
          -- A first deployment is UPGRADING too, but has no stable spec.
          local isUpgrading = hasStableSpec(obj) and (reconciliation == "UPGRADING" or reconciliation == "ROLLING_BACK")
          return isSessionCluster or isCanary or isDeleted or isSuspended or hasWaitingEdit or isUpgrading
        end

        -- A savepoint or checkpoint to restore from. Another cluster may not find it.
        local function hasSnapshot(obj)
          local job = get(obj, "status", "jobStatus")
          return text(obj, "spec", "job", "initialSavepointPath") ~= ""
            or text(job, "upgradeSavepointPath") ~= ""
            or get(job, "savepointInfo", "lastSavepoint") ~= nil
            or get(job, "checkpointInfo", "lastCheckpoint") ~= nil
        end

        -- A job can run between two looks of the operator, so any sign that its JobManager was up counts as a run.
        -- So does DEPLOYING: if the operator stops then, the status stays as it is while the job starts.
        local function hasNeverRun(obj)
          local deployed = text(obj, "status", "reconciliationStatus", "lastReconciledSpec")
          local jobManager = text(obj, "status", "jobManagerDeploymentStatus")
          local state = text(obj, "status", "jobStatus", "state")
          return not hasStableSpec(obj)
            and (deployed == "" or contains(deployed, '"firstDeployment":true'))
            and text(obj, "status", "jobStatus", "startTime") == ""
            and (state == "" or state == "RECONCILING")
            and (jobManager == "" or jobManager == "MISSING" or jobManager == "ERROR")
        end

        -- Whether a key at any depth of a Flink configuration is about keeping state.
        local function configuresState(config)
          if type(config) ~= "table" then return false end
          for key, value in pairs(config) do
            for _, word in ipairs({"checkpoint", "savepoint", "high-availability", "state-recovery"}) do
              if contains(tostring(key), word) then return true end
            end
            if configuresState(value) then return true end
          end
          return false
        end

        -- An upgradeMode that was left out defaults to stateless, but does not say that the state may go.
        -- The recorded specs can only disprove it: the operator records every first deployment as stateless.
        local function isStateless(obj)
          local reconciliation = get(obj, "status", "reconciliationStatus")
          local recorded = text(reconciliation, "lastReconciledSpec") .. text(reconciliation, "lastStableSpec")
          return text(obj, "spec", "job", "upgradeMode") == "stateless"
            and not contains(recorded, '"upgradeMode":"savepoint"')
            and not contains(recorded, '"upgradeMode":"last-state"')
            and not configuresState(get(obj, "spec", "flinkConfiguration"))
        end

        -- Karmada deletes what it moves, and the operator then deletes the job's HA data. The new copy starts empty, or
        -- from the spec's initialSavepointPath, however old. The annotation is the owner's consent to that.
        local function mayBeDeleted(obj)
          if annotation(obj, "failover-discards-state") == "true" then return true end
          return not hasSnapshot(obj) and (hasNeverRun(obj) or isStateless(obj))
        end

        -- Whether another cluster might do better.
        local function wouldMovingHelp(obj)
          local judged, word = annotation(obj, "judged"), annotation(obj, "karmada")
          if judged == stamp(obj) and (word == "true" or word == "false") then return word == "false" end

          -- There is no current verdict. Move only a job that has not come up.
          local state = text(obj, "status", "jobStatus", "state")
          if state ~= "" and state ~= "RECONCILING" and state ~= "INITIALIZING" and state ~= "CREATED" then
            return false
          end
          if text(obj, "status", "error") == "" then return true end
          -- Only the sidecar can tell whose fault an error is. Keep its last word on this generation, because one
          -- healthy answer would restart the toleration each time that the status changes.
          return word == "false" and string.match(judged, "^%d+") == text(obj, "metadata", "generation")
        end

        function InterpretHealth(obj)
          return mustStay(obj) or not mayBeDeleted(obj) or not wouldMovingHelp(obj)
        end
