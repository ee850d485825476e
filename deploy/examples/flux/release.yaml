# Flux's post-renderer takes patches but no components, so the container comes from deploy/helm/values.yaml (chart 1.12+):
#
#   kubectl -n flink-system create configmap operator-probe-values --from-file deploy/helm/values.yaml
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
      sourceRef: {kind: HelmRepository, name: flink-operator}
  valuesFrom:
    - {kind: ConfigMap, name: operator-probe-values}
  postRenderers:
    - kustomize:
        images:
          - {name: operator-probe, newName: registry.example.com/operator-probe, newTag: 0.1.0}
        patches:
          - target: {kind: Service, name: flink-operator-webhook-service}
            patch: |
              - {op: add, path: /spec/publishNotReadyAddresses, value: true}
