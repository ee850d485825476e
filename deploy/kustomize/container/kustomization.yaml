# The sidecar for any operator, added to each Deployment as its last container. Other components patch it at index -1.
# `probe inject` and deploy/helm/values.yaml take the container from here.
# It is no init container, so the operator never waits for its image or its startup probe.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/-
        value:
          name: probe
          image: operator-probe
          # Settings go in `env`, where `kubectl exec ... -- /probe` sees them too.
          args: [serve]
          env: []
          volumeMounts: []
          ports:
            - {name: probe, containerPort: 8086}
          # The kubelet copies an exec probe's output into the pod's Events. It hides an HTTP probe's.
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
          # Enough for 500 namespaces. A CPU limit would only make the probes late.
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
