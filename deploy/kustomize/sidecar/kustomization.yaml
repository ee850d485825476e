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
      # deploy/helm/post-render and docs/install.md replace these two variables by their position.
      - op: add
        path: /spec/template/spec/containers/-1/env/-
        value: {name: PROBE_WORKLOADS, value: "true"}
      - op: add
        path: /spec/template/spec/containers/-1/volumeMounts/-
        value: {name: flink-operator-config-volume, mountPath: /opt/flink/conf, readOnly: true}
  # The webhook runs in this pod and fails closed. Without this, an unready pod would refuse every tenant's writes.
  - target: {kind: Service, name: flink-operator-webhook-service}
    patch: |
      - {op: add, path: /spec/publishNotReadyAddresses, value: true}
