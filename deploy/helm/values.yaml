# If the webhook is on, run this first, or an unready pod will refuse every tenant's writes:
#
#   kubectl -n flink-system patch service flink-operator-webhook-service -p '{"spec":{"publishNotReadyAddresses":true}}'
#
# Values for the Flink operator's chart, 1.12 or later, where a post-renderer is not an option.
# Older charts ignore them. Set the image here, or with --set 'operatorPod.sidecarContainers[0].image=...'.
# Generated from deploy/kustomize/container, where the reasons are, by: UPDATE_VALUES=1 cargo test --test deploy the_values
operatorPod:
  sidecarContainers:
  - args:
    - serve
    env:
    - name: PROBE_OPERATOR_CONFIG
      value: /opt/flink/conf
    - name: PROBE_WORKLOADS
      value: "true"
    image: operator-probe
    livenessProbe:
      failureThreshold: 3
      httpGet:
        path: /livez/self
        port: probe
      periodSeconds: 10
      timeoutSeconds: 5
    name: probe
    ports:
    - containerPort: 8086
      name: probe
    readinessProbe:
      exec:
        command:
        - /probe
        - status
        - --probe
        - readyz
      failureThreshold: 2
      periodSeconds: 10
      timeoutSeconds: 5
    resources:
      limits:
        memory: 128Mi
      requests:
        cpu: 10m
        memory: 32Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      seccompProfile:
        type: RuntimeDefault
    startupProbe:
      exec:
        command:
        - /probe
        - status
        - --probe
        - startupz
      failureThreshold: 1000000000
      periodSeconds: 5
      timeoutSeconds: 5
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /opt/flink/conf
      name: flink-operator-config-volume
      readOnly: true
