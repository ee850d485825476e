# If the webhook is on, run this first, or an unready pod will refuse every tenant's writes:
#
#   kubectl -n flink-system patch service flink-operator-webhook-service -p '{"spec":{"publishNotReadyAddresses":true}}'
#
# Values for the Flink operator's chart, 1.12 or later, where a post-renderer is not an option.
# Older charts ignore them. Set the image here, or with --set 'operatorPod.sidecarContainers[0].image=...'.
# This is the container of deploy/kustomize/container, where the reasons are; a test holds the two equal.
operatorPod:
  sidecarContainers:
    - name: probe
      image: operator-probe
      args: [serve]
      env:
        - {name: PROBE_OPERATOR_CONFIG, value: /opt/flink/conf}
        - {name: PROBE_WORKLOADS, value: "true"}
      volumeMounts:
        - {name: flink-operator-config-volume, mountPath: /opt/flink/conf, readOnly: true}
      ports:
        - {name: probe, containerPort: 8086}
      startupProbe:
        exec: {command: [/probe, status, --probe, startupz]}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 1000000000
      readinessProbe:
        exec: {command: [/probe, status, --probe, readyz]}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 2
      livenessProbe:
        httpGet: {path: /livez/self, port: probe}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 3
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      terminationMessagePolicy: FallbackToLogsOnError
