# The sidecar writes its verdicts into the resources' annotations, for Argo CD, Flux and Karmada. List it after `sidecar`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/-1/name, value: probe}
      - {op: add, path: /spec/template/spec/containers/-1/env/-, value: {name: PROBE_PUBLISH, value: "true"}}
