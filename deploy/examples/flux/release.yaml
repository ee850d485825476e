# The Flink operator with the sidecar. Set the repository's URL, the image and your values.
# Flux's post-renderer takes no components, so these patches repeat deploy/kustomize, whose comments explain them.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: flink-operator
  namespace: flink-system
spec:
  interval: 1h
  url: https://charts.example.com/flink-kubernetes-operator-1.15.0
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: flink-kubernetes-operator
  namespace: flink-system
spec:
  interval: 10m
  chart:
    spec:
      chart: flink-kubernetes-operator
      # Change PROBE_OPERATOR_VERSION below with it.
      version: 1.15.0
      sourceRef: {kind: HelmRepository, name: flink-operator}
  upgrade:
    # By default Flux upgrades no CRD, and a newer operator may not start without its new ones.
    crds: CreateReplace
  postRenderers:
    - kustomize:
        images:
          - {name: operator-probe, newName: registry.example.com/operator-probe, newTag: 0.1.0}
        patches:
          - target: {kind: Deployment}
            patch: |
              - {op: test, path: /spec/template/spec/containers/0/name, value: flink-kubernetes-operator}
              - op: add
                path: /spec/template/spec/containers/-
                value:
                  name: probe
                  image: operator-probe
                  args: [serve]
                  env:
                    - {name: PROBE_OPERATOR_CONFIG, value: /opt/flink/conf}
                    - {name: PROBE_WORKLOADS, value: "true"}
                    - {name: PROBE_OPERATOR_VERSION, value: 1.15.0}
                  volumeMounts:
                    - {name: flink-operator-config-volume, mountPath: /opt/flink/conf, readOnly: true}
                  ports:
                    - {name: probe, containerPort: 8086}
                  startupProbe:
                    exec: {command: [/probe, status, --probe, startupz]}
                    periodSeconds: 5
                    timeoutSeconds: 5
                    failureThreshold: 1000000000 # Never: a restart grants no permission.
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
                    limits: {memory: 128Mi}
                  securityContext:
                    runAsNonRoot: true
                    readOnlyRootFilesystem: true
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                    seccompProfile: {type: RuntimeDefault}
                  terminationMessagePolicy: FallbackToLogsOnError
          # The webhook runs in this pod and fails closed. Without this, an unready pod would refuse every tenant's writes.
          - target: {kind: Service, name: flink-operator-webhook-service}
            patch: |
              - {op: add, path: /spec/publishNotReadyAddresses, value: true}

          ## publish: writes verdicts to the Flink resources, for deploy/gitops to read. To turn it on, uncomment:
          # - target: {kind: Deployment}
          #   patch: |
          #     - {op: add, path: /spec/template/spec/containers/-1/env/-, value: {name: PROBE_PUBLISH, value: "true"}}

          ## restart: sends the operator's liveness probe through the sidecar. Read docs/install.md first, then uncomment:
          # - target: {kind: Deployment}
          #   patch: |
          #     - op: add
          #       path: /spec/template/spec/containers/0/livenessProbe
          #       value:
          #         httpGet: {path: /livez/operator, port: 8086}
          #         periodSeconds: 4
          #         timeoutSeconds: 3
          #         failureThreshold: 4
          #         initialDelaySeconds: 30
