# Argo CD has no post-renderer, so kustomize renders the chart. Point an Application at this folder,
# and set `kustomize.buildOptions: --enable-helm` in the ConfigMap argocd-cm.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
helmCharts:
  - name: flink-kubernetes-operator
    repo: https://charts.example.com/flink-kubernetes-operator-1.15.0
    releaseName: flink-kubernetes-operator
    namespace: flink-system
    includeCRDs: true
    valuesInline:
      watchNamespaces: [team-a, team-b]
components:
  - ../../kustomize/sidecar
images:
  - {name: operator-probe, newName: registry.example.com/operator-probe, newTag: 0.1.0}
