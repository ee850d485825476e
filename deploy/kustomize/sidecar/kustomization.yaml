# The sidecar for the output of the Flink operator's Helm chart. Set its image with `images: [{name: operator-probe}]`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../container
patches:
  - target: {kind: Deployment}
    patch: |
      # The chart's values can rename the Deployment, but not this container. Any other Deployment fails the build.
      - {op: test, path: /spec/template/spec/containers/0/name, value: flink-kubernetes-operator}
      - op: add
        path: /spec/template/spec/containers/-1/env/-
        value: {name: PROBE_OPERATOR_CONFIG, value: /opt/flink/conf}
      # docs/install.md replaces this one by its position.
      - op: add
        path: /spec/template/spec/containers/-1/env/-
        value: {name: PROBE_WORKLOADS, value: "true"}
      # The sidecar works out the operator's version from these two, unless you add PROBE_OPERATOR_VERSION.
      - {op: add, path: /spec/template/spec/containers/-1/env/-, value: {name: PROBE_OPERATOR_IMAGE, value: ""}}
      - {op: add, path: /spec/template/spec/containers/-1/env/-, value: {name: PROBE_CHART_VERSION, value: ""}}
      - op: add
        path: /spec/template/spec/containers/-1/volumeMounts/-
        value: {name: flink-operator-config-volume, mountPath: /opt/flink/conf, readOnly: true}
  # The webhook runs in this pod and fails closed. Without this, an unready pod would refuse every tenant's writes.
  - target: {kind: Service, name: flink-operator-webhook-service}
    patch: |
      - {op: add, path: /spec/publishNotReadyAddresses, value: true}
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Deployment}
        fieldPaths: ["spec.template.spec.containers.[name=probe].env.[name=PROBE_OPERATOR_IMAGE].value"]
  - source: {kind: Deployment, fieldPath: "metadata.labels.[app.kubernetes.io/version]"}
    targets:
      - select: {kind: Deployment}
        fieldPaths: ["spec.template.spec.containers.[name=probe].env.[name=PROBE_CHART_VERSION].value"]
