# Needs the Prometheus Operator's CRDs. Apply with `kubectl apply -k deploy/monitoring`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The operator's namespace. For several, apply this once and list them in pod-monitor.yaml.
namespace: flink-system
labels:
  - pairs:
      app.kubernetes.io/name: operator-probe
      # kube-prometheus-stack ignores monitors and rules that lack the name of its own Helm release.
      release: kube-prometheus-stack
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: operator-probe-dashboard
    files: [operator-probe.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
