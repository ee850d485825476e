# Findings reach the log, /metrics and `probe status`, but leave the pod Ready. List it after `sidecar`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/-1/name, value: probe}
      - {op: remove, path: /spec/template/spec/containers/-1/startupProbe}
      - {op: remove, path: /spec/template/spec/containers/-1/readinessProbe}
